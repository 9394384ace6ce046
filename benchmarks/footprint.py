"""What the daemon costs, beside fail2ban on the same log in the same run.

    python -m benchmarks.footprint [burst] [own] [steady] [idle] [sites] [flood] [reload] [year]

Together they take 40 minutes. AWS, Slack, Pushover, DNS and the range feeds are stand-ins on
loopback, so no figure includes the cost of a TLS handshake.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from compileall import compile_dir
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import botguard
from benchmarks import sample_log
from benchmarks.footprint_daemons import Botguard, Fail2ban, Measured, wait_for
from benchmarks.footprint_year import megabytes_by_month
from botguard.crawlers.directory import CrawlerDirectory
from botguard.logs.follow.follower import SPARED_SECONDS
from botguard.model.own_log import Cut, cuts_file, dump_cuts
from tests.support.aws import FakeAws
from tests.support.channels import FakePushover, FakeSlack
from tests.support.daemon import log_lines
from tests.support.dns import FakeDns
from tests.support.feeds import FakeFeeds

Row = tuple[str, str, str, str]  # the measure, botguard, fail2ban, the target
MILLION = 1_000_000
CRAWLER = "Bytespider"  # has no published ranges, and a rule on impostors would raise no alert


class Bench(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(TemporaryDirectory()))
        kinds = (FakeSlack, FakePushover, FakeDns, FakeFeeds, FakeAws)
        self.slack, self.pushover, self.dns, self.feeds, self.aws = (
            self.enter_context(kind()) for kind in kinds
        )
        self.aws.put_balance([(time.time() + 300 * step, 288) for step in range(-576, 6)])
        for number, bot in enumerate(CrawlerDirectory().major):
            self.feeds.publish_for(bot, *(f"45.{number}.{n}.0/27" for n in range(100)))

    def botguard(self, name: str = "botguard", **sections: object) -> Botguard:
        """With both channels and verification on, as `setup` would leave it."""
        verify = {"dns_servers": [self.dns.address], "feed_mirror": self.feeds.url}
        channels = {"slack": self.slack.settings, "pushover": self.pushover.settings}
        guard = Botguard(self.folder / name, verify=verify, **channels, **sections)
        self.enter_context(closing(guard))
        wait_for(lambda: self.feeds.requests and not guard.process.children())
        return guard

    def both(self) -> list[Measured]:
        return [self.botguard(), self.enter_context(closing(Fail2ban(self.folder / "fail2ban")))]


def recent(count: int, seconds: float, distinct: bool = False) -> Iterator[bytes]:
    return map(str.encode, sample_log.lines(count, distinct, time.time() - seconds, seconds))


def microseconds_each(daemons: list[Measured], chunks: Iterator[bytes]) -> list[float]:
    before, lines = [daemon.cpu_seconds() for daemon in daemons], 0
    for chunk in chunks:
        lines += chunk.count(b"\n")
        for daemon in daemons:
            daemon.append(chunk)
    for daemon in daemons:
        daemon.catch_up()
    spent = (daemon.cpu_seconds() - start for daemon, start in zip(daemons, before, strict=True))
    return [seconds / lines * MILLION for seconds in spent]


def burst(bench: Bench) -> Iterator[Row]:
    """In turns, since two busy processes on one core's two threads slow each other."""
    daemons, runs = bench.both(), []
    for _ in range(7):
        lines = b"".join(recent(200_000, 5))
        runs.append([microseconds_each([daemon], iter([lines]))[0] for daemon in daemons])
    ours, theirs = map(median, zip(*runs, strict=True))
    yield "CPU a line in a burst", f"{ours:.1f} µs", f"{theirs:.1f} µs", "under half"


def with_own_log(folder: Path, sites: list[str], files: str) -> Path:
    """As root's step leaves it."""
    folder.mkdir(exist_ok=True)
    (own := folder / "botguard.requests").touch()
    cuts_file(own).write_bytes(dump_cuts([Cut(int(time.time()) - 10, tuple(sites), (files,))]))
    return own


def own(bench: Bench, count: int = 200_000) -> Iterator[Row]:
    """nginx writes each request to both logs. The peer is a daemon that has only the ordinary."""
    log = with_own_log(bench.folder / "on", ["blog.example"], "access.log")
    both = {"paths": [str(log.with_name("access.log"))], "own": str(log)}
    on, off, runs = bench.botguard("on", logs=both), bench.botguard("off"), []
    for _ in range(7):
        start = time.time() - 1
        lines = list(sample_log.lines(count, False, start, 1))
        ours = (sample_log.as_own_line(line, start + n / count) for n, line in enumerate(lines))
        ordinary, before = "".join(lines).encode(), on.cpu_seconds()
        with log.open("a") as file:
            file.write("".join(ours))
        on.append(ordinary)
        on.catch_up()
        time.sleep(SPARED_SECONDS + 2)  # until it has also passed over the ordinary log
        spent = (on.cpu_seconds() - before) / count * MILLION
        runs.append(spent / microseconds_each([off], iter([ordinary]))[0])
    yield "A burst with its own log, against one without", f"{median(runs):.2f} times", "", "1.5"


def many_sites(bench: Bench, name: str, count: int, own_log: bool) -> Botguard:
    """Each has a file in nginx's configuration, and a log that has been rotated."""
    folder, sites = bench.folder / name, [f"site{number}.example" for number in range(count)]
    (folder / "sites").mkdir(parents=True)
    for site in sites:
        log = folder / f"{site}.log"
        (folder / "sites" / site).write_text(f"server {{ server_name {site}; access_log {log}; }}")
        for age, suffix in enumerate((".1", "")):
            Path(f"{log}{suffix}").write_bytes(log_lines(time.time() - 60 + age, 3, site))
    (folder / "nginx.conf").write_text(f"events {{}} http {{ include {folder}/sites/*; }}")
    files = {key: str(folder / key) for key in ("rules_file", "server_file", "deny_file")}
    logs = {"own": str(with_own_log(folder, sites, "site*.log"))} if own_log else {}
    return bench.botguard(name, logs=logs, nginx={"config": str(folder / "nginx.conf"), **files})


def sites(bench: Bench, count: int = 200, seconds: int = 180) -> Iterator[Row]:
    daemons = [many_sites(bench, f"own-{on}", count, on) for on in (True, False)]
    time.sleep(90)  # until the rotated files are let go
    assert [len(daemon.guard.status()["logs"]) for daemon in daemons] == [1, count]
    before = [daemon.cpu_seconds() for daemon in daemons]
    time.sleep(seconds)
    cpu = [f"{(d.cpu_seconds() - b) / seconds:.3%}" for d, b in zip(daemons, before, strict=True)]
    yield f"Idle CPU with {count} sites", cpu[0], "", "0.3%"
    yield "The same without its own log", cpu[1], "", "0.3%"


def steady(bench: Bench, seconds: int = 180) -> Iterator[Row]:
    def ten_times_a_second() -> Iterator[bytes]:
        lines = sample_log.lines(100 * seconds, False, start := time.time(), seconds)
        for tenth in range(1, 10 * seconds + 1):
            time.sleep(max(0, start + tenth / 10 - time.time()))
            yield "".join(islice(lines, 10)).encode()

    ours, theirs = microseconds_each(bench.both(), ten_times_a_second())
    yield "CPU a line at 100 lines a second", f"{ours:.0f} µs", f"{theirs:.0f} µs", "three quarters"


def idle(bench: Bench, seconds: int = 300) -> Iterator[Row]:
    """After an alert has gone to both channels, and for one whole cycle of CloudWatch."""
    plain, peer = bench.both()
    with_aws = bench.botguard("with-aws", aws=bench.aws.settings)
    daemons = (plain, with_aws, peer)
    for daemon in daemons:
        daemon.append(log_lines(time.time(), 1100, CRAWLER))
    wait_for(lambda: len(bench.slack.saying(CRAWLER)) == len(bench.pushover.saying(CRAWLER)) == 2)
    time.sleep(20)
    before = [daemon.cpu_seconds() for daemon in daemons]
    time.sleep(seconds)
    cpu = [f"{(d.cpu_seconds() - b) / seconds:.3%}" for d, b in zip(daemons, before, strict=True)]
    memory = [f"{daemon.mebibytes():.1f} MiB" for daemon in daemons]
    yield "Idle CPU, of a core", cpu[0], cpu[2], "0.1%"
    yield "Idle CPU with AWS", cpu[1], "", "0.1%"
    yield "Idle memory", memory[0], memory[2], "45 MiB"
    yield "Idle memory with AWS", memory[1], "", "70 MiB"


def flood(bench: Bench, millions: int = 10) -> Iterator[Row]:
    guard = bench.botguard()
    guard.append(log_lines(time.time(), 1100, CRAWLER))
    wait_for(lambda: bench.slack.messages and bench.pushover.messages)
    resting, lines = guard.mebibytes(), recent(millions * MILLION, 3000, distinct=True)
    for done in range(1, millions + 1):
        guard.log.rename(f"{guard.log}.1")  # which frees the disk of the last million but one
        for _ in range(10):
            guard.append(b"".join(islice(lines, MILLION // 10)))
        guard.catch_up()
        if done in (1, millions):
            more = f"+{guard.mebibytes('VmHWM') - resting:.1f} MiB"
            yield f"Peak memory over {done} million distinct", more, "", "+20 MiB"


def reload(bench: Bench, times: int = 8) -> Iterator[Row]:
    """With every table full."""
    guard, sizes = bench.botguard(), []
    for done in range(1, times + 1):
        guard.append(b"".join(recent(60_000, 300, distinct=True)))
        guard.catch_up()
        sizes.append(guard.mebibytes())
        guard.process.send_signal(signal.SIGHUP)
        wait_for(lambda done=done: guard.guard.journal.count("Took the new settings") == done)
    yield f"Memory after {times - 1} reloads", f"{sizes[-1] - sizes[0]:+.1f} MiB", "", "+5 MiB"


def year(bench: Bench) -> Iterator[Row]:
    sizes = megabytes_by_month(bench.folder / "year")
    yield "State on disk, most in the first month", f"{sizes[0]:.1f} MB", "", ""
    yield "State on disk, most in a year", f"{max(sizes):.1f} MB", "", "50 MB"


def main(names: list[str]) -> None:
    parts = {part.__name__: part for part in (burst, own, steady, idle, sites, flood, reload, year)}
    if not parts.keys() >= set(names):
        sys.exit(__doc__)
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test"
    )
    compile_dir(Path(botguard.__file__).parent, quiet=1)  # as it is once installed
    print("| | botguard | fail2ban | Target |\n|---|---|---|---|")
    for name in names or parts:
        with Bench() as bench:
            for row in parts[name](bench):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
