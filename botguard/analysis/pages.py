"""Which requests are pages, as the daemon counts them, and the pattern that each falls under."""

from collections.abc import Sequence
from itertools import compress

from botguard.logs.columns import Columns
from botguard.logs.marks import read_marks
from botguard.model.cache import Cache
from botguard.model.paths import pattern_of
from botguard.model.requests import OWN_LOG, REFUSALS, RULED
from botguard.model.targets import PAGE, Targets, costs_cpu

# What stands for the pattern of a request that is not a page. Both are false.
NOT_A_PAGE, ROBOTS_TXT = "", None
Pattern = str | None

_CACHE_BYTES, _SHARED_BYTES = 5_000_000, 200_000
_MARKED_FIELDS = ("upstream_time", "upstream", "cache", "tail", "rule", "seen")


class Pages:
    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        shared = Cache(str, _SHARED_BYTES)  # one copy of a pattern serves all its targets

        def find(target: str) -> Pattern:
            if targets.find_kind(target) == PAGE:
                return shared[pattern_of(target)]
            return ROBOTS_TXT if target.partition("?")[0] == "/robots.txt" else NOT_A_PAGE

        self._by_url = Cache(find, _CACHE_BYTES)

    def without_values(self, targets: Sequence[str]) -> Sequence[str]:
        """Up to each query's first value. Far fewer of these differ, and they decide the same."""
        if self._targets.values_matter:
            return targets
        return [t[: t.find("=", t.find("?")) + 1 or None] if "?" in t else t for t in targets]

    def by_url(self, targets: Sequence[str]) -> list[Pattern]:
        return list(map(self._by_url.__getitem__, targets))

    def corrections(self, columns: Columns, by_url: Sequence[Pattern]) -> dict[int, Pattern]:
        """By row, where the log knows better than the URL whether a backend was reached."""
        logged = {field: columns.as_logged(field) for field in _MARKED_FIELDS}
        if not any(marks := read_marks(logged, len(by_url))):
            return {}
        rows = enumerate(zip(columns.targets(), columns.numbers("status"), marks, strict=True))
        found: dict[int, Pattern] = {}
        for at, (target, status, mark) in compress(rows, marks):
            # A refusal reaches no backend, so only its URL can say what was asked for.
            refused = mark & RULED if mark & OWN_LOG else status in REFUSALS
            kind = PAGE if by_url[at] else self._targets.kind(target)
            if not refused and costs_cpu(kind, mark) != (kind == PAGE):
                found[at] = NOT_A_PAGE if kind == PAGE else pattern_of(target)
        return found
