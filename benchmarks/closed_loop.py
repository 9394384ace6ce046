"""The whole loop for real: nginx, a backend that burns CPU, a crawler, visitors and the daemon.

Run `.venv/bin/python -m benchmarks.closed_loop` on an otherwise idle machine. It takes up to 15
minutes, as the daemon reviews the host every five. Only CloudWatch is a stand-in: it says once that
a t4g.micro's balance is 140 of 288. It exits with 1 if a target is missed.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from threading import Thread

import psutil

from tests.support.aws import FakeAws
from tests.support.daemon import CLAUDEBOT, Running
from tests.support.nginx import Nginx

PAGE_SECONDS = 0.06
CRAWLER_PER_SECOND, VISITS_PER_SECOND = 5, 1
BALANCE, EARNED, SET_POINT = 140, 12, 0.45 * 288
PHASE = 300
burned: Counter[str] = Counter()


class Backend(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        started = time.thread_time()
        while time.thread_time() - started < PAGE_SECONDS:
            pass
        burned["crawler" if self.headers["User-Agent"] == CLAUDEBOT else "people"] += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments: object) -> None:
        pass


def host_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def phase(nginx: Nginx, random: Random, seconds: float) -> tuple[float, float, Counter[int]]:
    """The crawler's and all other load, in credits an hour; and what the visitors were told."""
    answers: Counter[int] = Counter()

    def visit(address: str) -> None:
        answers[nginx.get("/post/", address=address).status] += 1
        nginx.get("/site.css", address=address, headers={"Referer": f"{nginx.url}/post/"})

    pages, cpu, moment = burned["crawler"], host_cpu_seconds(), time.time()
    end = moment + seconds
    with ThreadPoolExecutor(16) as pool:
        while (moment := moment + random.expovariate(CRAWLER_PER_SECOND + VISITS_PER_SECOND)) < end:
            time.sleep(max(0, moment - time.time()))
            address = f"198.18.{random.randrange(256)}.{random.randrange(1, 255)}"
            if random.uniform(0, CRAWLER_PER_SECOND + VISITS_PER_SECOND) < VISITS_PER_SECOND:
                pool.submit(visit, address)
            else:
                pool.submit(nginx.get, f"/post/{moment}", address=address, agent=CLAUDEBOT)
    crawler = (burned["crawler"] - pages) * PAGE_SECONDS * 60 / seconds
    return crawler, (host_cpu_seconds() - cpu) * 60 / seconds - crawler, answers


def main() -> None:
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="x", AWS_SECRET_ACCESS_KEY="x"
    )
    backend = ThreadingHTTPServer(("127.0.0.1", 0), Backend)
    Thread(target=backend.serve_forever, daemon=True).start()
    site = {
        "location": f"proxy_pass http://127.0.0.1:{backend.server_port};",
        "server": "location = /site.css { try_files /page =404; }",
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Nginx(Path(folder, "nginx"), **site) as nginx,
        FakeAws() as aws,
    ):
        time.sleep(-time.time() % PHASE)  # so that the first review has a whole period to go by
        aws.put_balance([(time.time() - PHASE, BALANCE)])
        daemon = Running(
            Path(folder, "guard"),
            mode="enforce",
            logs={"paths": [str(nginx.access_log)]},
            # Out of the way, so that only the budget acts.
            limits={"crawler_pages_per_hour": 10**6, "crawler_pages_per_day": 10**7},
            nginx=nginx.section,
            aws=aws.settings | {"credit_mode": "standard"},
        ).start()
        try:
            random = Random(1)
            before, _, answers = phase(nginx, random, PHASE - 5)
            answers += phase(nginx, random, 30)[2]  # the review falls here
            after, other, last_answers = phase(nginx, random, PHASE - 30)
            status = daemon.status()
        finally:
            daemon.stop()
    print(daemon.journal)

    learned = status["cpu_seconds_per_page"]
    share = EARNED - other + (status["credits"]["balance"] - SET_POINT) / 24
    answers += last_answers
    targets = {
        f"a page costs {PAGE_SECONDS} CPU s; learned {learned}": (
            status["page_cost_learned"] and abs(learned / PAGE_SECONDS - 1) <= 0.3
        ),
        f"the crawler spent {before:.1f} credits an hour, then {after:.1f}; its share is "
        f"{share:.1f}, with {other:.1f} going elsewhere": abs(after / share - 1) <= 0.3,
        f"visitors were answered {dict(answers)}": set(answers) == {200},
    }
    for target, met in targets.items():
        print("met   " if met else "MISSED", target)
    sys.exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    main()
