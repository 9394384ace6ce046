"""Run `.venv/bin/python -m benchmarks.closed_loop`, or name some of its parts.

It needs Debian's nginx, php-fpm, chromium and faketime, and exits with 1 if a target is missed.
docs/performance.md says what is real, and what is scaled or stood in.
"""

import argparse
import os
import sys

from benchmarks.closed_loop import phases, share
from benchmarks.closed_loop.host import CAP

# What each measures, and the balance that it starts from.
PARTS = {
    "share": (share.measure, 140),
    "floor": (phases.measure, 39),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), default=[*PARTS])
    parser.add_argument("--speed", type=float, default=15, help="times real time, over 1")
    options = parser.parse_args()
    if options.speed <= 1 or not set(options.parts) <= PARTS.keys():
        parser.error("no such part, or too low a speed")
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="x", AWS_SECRET_ACCESS_KEY="x"
    )
    missed = False
    for name in options.parts:
        measure, balance = PARTS[name]
        print(f"{name}, from a balance of {balance} of {CAP:g}", flush=True)
        for met, figures in measure(options.speed, balance):
            print("met   " if met else "MISSED", figures, flush=True)
            missed |= not met
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
