"""`botguard replay` beside GoAccess, on a dense log and on the demo's sparse one.

Run `.venv/bin/python -m benchmarks.replay`. It needs Debian's goaccess and time packages, and exits
with 1 if the target is missed.
"""

import json
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import sample_log
from benchmarks.analyze import Cost, measure
from botguard.replay.incident import write_incident

TARGET = 50_000  # lines a CPU second
REPLAY = f"{shlex.quote(sys.executable)} -m botguard replay logs --instance-type t4g.micro --json"
GOACCESS = "zcat -f logs/* | goaccess - --log-format=COMBINED --no-progress -o g.json"
LOGS = {
    "dense": lambda folder: sample_log.write(folder / "access.log.gz", 1_000_000),
    "incident": write_incident,
}


def main() -> None:
    met = True
    for name, write in LOGS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "logs").mkdir()
            write(folder / "logs")
            rounds = [(measure(GOACCESS, folder), measure(REPLAY, folder)) for _ in range(3)]
            lines = json.loads((folder / "out").read_text())["lines"]
        peer, ours = (
            Cost(*map(median, zip(*job, strict=True))) for job in zip(*rounds, strict=True)
        )
        speed = lines / ours.cpu_seconds
        met &= speed >= TARGET
        print(
            f"{name}: {lines:,} lines, {speed:,.0f} a CPU second (target {TARGET:,}), "
            f"{ours.cpu_seconds / peer.cpu_seconds:.2f} of GoAccess's CPU, {ours.peak_mib:.0f} MiB"
        )
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
