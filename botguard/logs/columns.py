"""A block's requests, field by field. A column is converted only if someone asks for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, repeat

from botguard.logs.escapes import unescape
from botguard.logs.marks import read_marks
from botguard.logs.sites import SiteOf
from botguard.logs.times import total_seconds, trailing_seconds
from botguard.model.requests import Request

_SCHEME_AND_HOST = re.compile(r"^[A-Za-z][\w+.-]*://[^/?]*/?")
_IPV4_MAPPED = ("::ffff:", "::FFFF:")


class Columns:
    def __init__(self, logged: Mapping[str, Sequence[str]], times: list[float], escaped: bool):
        self._logged = logged
        self._escaped = escaped
        self.times = times

    def where(self, keep: Sequence[object]) -> "Columns":
        if all(keep):
            return self
        logged = {field: list(compress(values, keep)) for field, values in self._logged.items()}
        return Columns(logged, list(compress(self.times, keep)), self._escaped)

    def as_logged(self, field: str) -> Sequence[str]:
        return self._logged.get(field) or [""] * len(self.times)

    def text(self, field: str) -> Sequence[str]:
        values = self.as_logged(field)
        if "-" in values:
            values = ["" if value == "-" else value for value in values]
        if self._escaped and "\\" in "".join(values):
            values = [unescape(value) if "\\" in value else value for value in values]
        return values

    def numbers(self, field: str) -> list[int]:
        try:
            return list(map(int, self.as_logged(field)))
        except ValueError:
            return [int(value) if value >= "0" else 0 for value in self.as_logged(field)]

    def addresses(self) -> Sequence[str]:
        if "address" not in self._logged:  # the last hop is the one that the operator's proxy saw
            return [hops[-100:].rpartition(",")[2].strip() for hops in self.text("forwarded")]
        values = self.text("address")
        if "::f" not in "".join(values).lower():
            return values
        return [v[7:] if v.startswith(_IPV4_MAPPED) and "." in v else v for v in values]

    def targets(self) -> Sequence[str]:
        targets = self.text("target")
        if " " in "".join(targets):  # nginx takes any number of spaces around it
            targets = [target.strip(" ") for target in targets]
        if max(targets, default="") >= "0":  # nginx serves `GET http://host/path` as `/path`
            targets = [t if t < "0" else _SCHEME_AND_HOST.sub("/", t, 1) for t in targets]
        if not any(self._logged.get("query", ())):
            return targets
        return [
            f"{target}?{query}" if query and "?" not in target else target
            for target, query in zip(targets, self.text("query"), strict=True)
        ]

    def seconds(self) -> list[float | None]:
        """Upstream time where logged, else request time."""
        seconds: list[float | None] = [None] * len(self.times)
        for field, read in (
            ("upstream_time", total_seconds),
            ("request_time", total_seconds),
            ("tail", trailing_seconds),
        ):
            if any(texts := self._logged.get(field, ())):
                known = {text: read(text) for text in set(texts)}
                pairs = zip(seconds, texts, strict=True)
                seconds = [known[text] if found is None else found for found, text in pairs]
        return seconds

    def hosts(self, site_of: SiteOf | None) -> Sequence[str]:
        """As logged, unless `site_of` is there to turn each into a server block's name."""
        if "site" not in self._logged and "host" not in self._logged:
            return [site_of("", "") if site_of else ""] * len(self.times)
        pairs = list(zip(self.text("site"), self.text("host"), strict=True))
        known = {pair: site_of(*pair) if site_of else pair[1] or pair[0] for pair in set(pairs)}
        return list(map(known.__getitem__, pairs))

    def requests(self, site_of: SiteOf | None = None) -> list[Request]:
        rows: Iterator[tuple[object, ...]] = zip(
            self.times,
            self.addresses(),
            self.text("method"),
            self.targets(),
            self.numbers("status"),
            self.numbers("size"),
            *map(self.text, ("referer", "agent", "user")),
            self.hosts(site_of),
            self.text("forwarded"),
            self.seconds(),
            read_marks(self._logged, len(self.times)),
            strict=True,
        )
        # Three times as fast as calling Request, whose constructor is written in Python.
        return list(map(tuple.__new__, repeat(Request), rows))
