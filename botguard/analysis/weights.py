"""A request's load packed into one integer, so that one addition sums all its figures.

Updating a table of these needs no Python loop, which is the quickest way found.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat
from operator import add

from botguard.analysis.pages import Pattern
from botguard.report.analysis import Load

# Where each figure starts. Bytes come first, so that a size needs no shifting.
_REQUESTS, _PAGES, _ASSETS, _BY_BOTS, _REFUSED, _TIMED, _MICROSECONDS = range(90, 331, 40)
_COUNT = 2**40 - 1
_ASSET, _PAGE = ((1 << _REQUESTS) + (1 << figure) for figure in (_ASSETS, _PAGES))
_BOTS_ASSET, _BOTS_PAGE = (weight + (1 << _BY_BOTS) for weight in (_ASSET, _PAGE))


def weigh(
    sizes: Sequence[int],
    pages: Sequence[Pattern],
    corrections: Mapping[int, Pattern],
    bots: Sequence[str],
    refused: Sequence[bool],
    seconds: Sequence[float | None],
) -> list[int]:
    """`pages` go by the URL. `refused` and `seconds` are empty where there is none."""
    weights = [
        size + ((_BOTS_PAGE if page else _BOTS_ASSET) if bot else (_PAGE if page else _ASSET))
        for size, page, bot in zip(sizes, pages, bots, strict=True)
    ]
    for index, page in corrections.items():
        weights[index] += (1 if page else -1) << _PAGES
    for index in compress(range(len(refused)), refused):
        weights[index] += 1 << _REFUSED
    if seconds.count(None) == len(seconds):
        return weights
    timed = {
        spent: 0 if spent is None else (1 << _TIMED) + (round(spent * 1e6) << _MICROSECONDS)
        for spent in set(seconds)
    }
    return list(map(add, weights, map(timed.__getitem__, seconds)))


def add_to(table: dict[str, int], keys: Sequence[str], weights: Iterable[int]) -> None:
    # The maps are lazy, so a key that repeats sees the sum that was just stored.
    table.update(zip(keys, map(add, map(table.get, keys, repeat(0)), weights), strict=True))


def load_of(weight: int) -> Load:
    return Load(
        requests=weight >> _REQUESTS & _COUNT,
        pages=weight >> _PAGES & _COUNT,
        assets=weight >> _ASSETS & _COUNT,
        by_bots=weight >> _BY_BOTS & _COUNT,
        refused=weight >> _REFUSED & _COUNT,
        timed=weight >> _TIMED & _COUNT,
        bytes=bytes_of(weight),
        seconds=(weight >> _MICROSECONDS) / 1e6,
    )


def rank_of(weight: int) -> int:
    """Orders by pages, then requests, then bytes."""
    return weight & (1 << _ASSETS) - 1


def bytes_of(weight: int) -> int:
    return weight % (1 << _REQUESTS)


def seconds_of(weight: int, usual: float) -> float:
    """A page with no time counts like the others here, or else as `usual`."""
    timed = weight >> _TIMED & _COUNT
    each = (weight >> _MICROSECONDS) / 1e6 / timed if timed else usual
    return (weight >> _PAGES & _COUNT) * each
