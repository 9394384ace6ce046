"""Run `.venv/bin/python -m benchmarks.overload`, or name some of its cases.

They run side by side. It exits with 1 if a target is missed. docs/performance.md has the method.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.overload.cases import CASES, overall
from benchmarks.overload.clients import FLOOD_URLS
from benchmarks.overload.host import GUARDS
from benchmarks.overload.run import BY_HAND_AT, JUDGED_FROM, measure

_VERDICTS = {True: "met", False: "MISSED", None: ""}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="|".join(CASES))
    add("--guard", choices=GUARDS, default="botguard")
    add("--urls", choices=FLOOD_URLS, default="usual", help="the visitors', or the flood's own")
    add("--ordinary-log", action="store_true", help="leave botguard's own log off")
    add("--seconds", type=int, default=120, help="judge those who come this long into the trouble")
    add("--seed", type=int, default=1)
    add(
        "--by-hand",
        action="append",
        default=[],
        metavar="COMMAND",
        help=f"give botguard this at {BY_HAND_AT} s, such as 'challenge /product/** --force'",
    )
    add("--wordpress", action="store_true", help="real php-fpm, MariaDB and WordPress")
    add("--verbose", action="store_true", help="also a timeline, the journal and the alerts")
    options = parser.parse_args()
    possible = [name for name, case in CASES.items() if not (options.wordpress and case.fault)]
    options.cases = options.cases or possible
    if not set(options.cases) <= set(possible):
        parser.error(f"the cases are {', '.join(possible)}")
    if options.seconds <= JUDGED_FROM:
        parser.error(f"--seconds must be over {JUDGED_FROM}")
    if options.guard != "botguard" and (options.by_hand or options.ordinary_log):
        parser.error("--by-hand and --ordinary-log need botguard as the guard")
    return options


def main() -> None:
    options = read_options()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["PATH"] += ":/usr/sbin"
    # WordPress uses real CPU, so its cases take turns.
    with ProcessPoolExecutor(1 if options.wordpress else len(options.cases)) as pool:
        results = pool.map(partial(measure, options=options), map(CASES.get, options.cases))
        results = dict(zip(options.cases, results, strict=True))
    if options.verbose:
        for name, result in results.items():
            print(f"== {name}", *result.story, "", sep="\n")
    missed = False
    print(f"{'Case':9} {'Target':38} {'':6} Measured, with {options.guard}")
    for name, result in results.items():
        case = CASES[name]
        targets = case.for_visitors + (case.for_botguard if options.guard == "botguard" else ())
        for judge in (*targets, overall):
            row = judge(result)
            print(f"{name:9} {row.target:38} {_VERDICTS[row.met]:6} {row.measured}")
            missed |= row.met is False
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
