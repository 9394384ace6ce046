"""The history: its size and speed when full, and its estimate beside a model's own figure.

Run `.venv/bin/python -m benchmarks.history`. It needs Debian's time package, and exits with 1 if a
target is missed. `--keep FOLDER` leaves the demo's history there, with settings that name it.
"""

import shlex
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import click

from benchmarks.analyze import measure
from botguard.crawlers.directory import CrawlerDirectory
from botguard.model.history import VISITORS, Batch, Entry, InForce, Told, Totals
from botguard.model.rules import Decision
from botguard.model.sources import Source
from botguard.model.status import rule_status
from botguard.model.text import HOUR, MINUTE
from botguard.replay.host import ModelledHost
from botguard.replay.incident import HOST, incident
from botguard.replay.run import Replay
from botguard.settings.schema import Settings
from botguard.store.history import upkeep
from botguard.store.history.reader import read_history
from botguard.store.history.writer import HistoryWriter, Present

MAX_MEGABYTES, MAX_CPU_SECONDS = 50, 0.5
BOTGUARD = f"{shlex.quote(sys.executable)} -m botguard"
SITES = [f"site{number}.example.org" for number in range(10)]


def hostile_hour(hour: int, random: Random) -> tuple[Batch, Present]:
    """More new names than are kept, each as long as it can be, with new rules and an incident."""

    def text(length: int) -> str:
        return random.randbytes(length // 2).hex()

    def totals() -> Totals:
        count = random.randrange(10**6)
        return Totals(
            count, count, count, count**2, count / 7, count, count / 3, count**2, count / 9
        )

    entries = [Entry(hour, random.choice(SITES), "agent", text(80), totals()) for _ in range(120)]
    entries += [Entry(hour, site, VISITORS, VISITORS, totals()) for site in SITES]
    now = hour * HOUR
    rules = [
        Decision(Source("agent", text(500)), "block", "limit", text(300), now, now + HOUR)
        for _ in range(3)
    ]
    in_force = [InForce(rule.source.label(60), rule_status(rule, True)) for rule in rules]
    incidents = [Told(text(20), now, "warning", text(300), text(1000))]
    return Batch(text(16), entries), Present(now, 100, in_force, incidents)


def when_full(folder: Path) -> bool:
    last, random, largest = int(time.time() // HOUR), Random(1), 0
    with closing(HistoryWriter(folder)) as writer:
        for hour in range(last - (upkeep.DAYS + 30) * 24, last + 1):
            batch, present = hostile_hour(hour, random)
            writer.write([batch], present)
            largest = max(largest, sum(f.stat().st_size for f in folder.glob("history.db*")))
    print(f"On disk, most in 14 hostile months: {largest / 1e6:.1f} MB (target {MAX_MEGABYTES})")
    return largest < MAX_MEGABYTES * 1e6


def write_busy_month(folder: Path) -> None:
    """40 crawlers on two sites and ten heavy clients each hour, and a few rules a day."""
    last, random = int(time.time() // HOUR), Random(1)
    totals = Totals(9000, 9000, 100, 10**8, 600, 100, 10, 10**6, 0.01)
    with closing(HistoryWriter(folder)) as writer:
        for hour in range(last - 31 * 24, last + 1):
            clients = [f"198.18.{random.randrange(256)}.{number}" for number in range(10)]
            entries = [Entry(hour, SITES[0], "client", client, totals) for client in clients]
            entries += [
                Entry(hour, site, "crawler", f"Crawler{number}", totals)
                for site in SITES[:2]
                for number in range(40)
            ]
            now = hour * HOUR
            rule = Decision(Source("client", clients[0]), "block", "limit", "Over", now, now + HOUR)
            in_force = [InForce(clients[0], rule_status(rule, True))] * (hour % 4 == 0)
            writer.write([Batch(str(hour), entries)], Present(now, 100, in_force, []))


def time_a_month(folder: Path, kind: str) -> bool:
    met = True
    (folder / "botguard.toml").write_text(f'state_dir = "{folder}"\n')
    month = f"{BOTGUARD} history --config botguard.toml --since 30d"
    commands = {"start-up": f"{month} --help", "JSON": f"{month} --json", "text": month}
    for name, command in commands.items():
        seconds = median(measure(command, folder).cpu_seconds for _ in range(7))
        print(f"A {kind} month, {name}: {seconds:.2f} CPU s (target {MAX_CPU_SECONDS})")
        met &= seconds < MAX_CPU_SECONDS
    return met


class RecordedReplay(Replay):
    """Adds to a history as the daemon does."""

    def __init__(self, writer: HistoryWriter) -> None:
        self.host = ModelledHost(HOST)
        super().__init__(Settings(name="blog"), CrawlerDirectory(), self.host)
        self.engine.keep_totals(after=0)
        self._writer = writer

    def _sample(self) -> None:
        super()._sample()
        engine = self.engine
        batch, credits = engine.take_totals(), engine.status()["credits"]
        batch.id, balance = str(engine.now), credits["balance"] if credits else None
        present = Present(engine.now, balance, engine.rules_in_force(), engine.open_incidents())
        self._writer.write([batch], present)


def the_demo(folder: Path) -> None:
    with closing(HistoryWriter(folder)) as writer:
        replay = RecordedReplay(writer)
        result = replay.run([(r.time, r, b"") for r in day] for day in incident(Random(1)))
    (folder / "botguard.toml").write_text(f'name = "blog"\nstate_dir = "{folder.absolute()}"\n')
    totals = read_history(folder, 0, result.end + HOUR, result.end + HOUR).totals
    modelled = sum(s.unguarded - s.guarded for s in replay.host.stretches) * HOST.cpu_per_page
    print(
        f"The demo: {totals.refused_by_rules:,} refused, of the replay's {result.refused:,}; "
        f"{totals.saved_cpu_seconds / MINUTE:.0f} credits saved, of the model's "
        f"{modelled / MINUTE:.0f}"
    )


@click.command()
@click.option("--keep", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(keep: Path | None) -> None:
    with ExitStack() as stack:
        demo, busy, full = (Path(stack.enter_context(TemporaryDirectory())) for _ in range(3))
        the_demo(keep or demo)
        write_busy_month(busy)
        met = [time_a_month(busy, "busy"), when_full(full), time_a_month(full, "hostile")]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
