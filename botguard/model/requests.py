"""One line of an access log."""

from typing import NamedTuple

REFUSALS = frozenset((403, 429, 444))

# What some logs say of a request, as the bits of `Request.marks`.
BACKEND, NO_BACKEND = 1, 2  # it reached one, or it is known not to have
OWN_LOG = 4  # so each of those below is known, whether set or not
RULED = 8  # botguard refused it
HAS_PASS = 16  # from the challenge
NO_HEADERS = 32  # it names a browser, but lacks the headers that one would send
NOT_A_LOAD = 64  # by its headers, it is no browser's loading of a page
REPEATED = 128  # in no log: the same answer had just been sent
REFERENCE_SHIFT = 8  # the bits from here up hold the reference of a refusal


class Request(NamedTuple):
    """Text fields hold what the client sent, with the log's escapes undone.

    They are decoded as UTF-8 with `surrogateescape`, so the exact bytes can be recovered. A field
    that is absent or logged as `-` is the empty string.
    """

    time: float
    address: str
    method: str
    target: str  # path and query
    status: int
    size: int
    referer: str
    agent: str
    user: str = ""
    host: str = ""  # as logged; the engine is given the server block's name here, or nothing
    forwarded: str = ""  # X-Forwarded-For: believed only from a trusted proxy
    seconds: float | None = None  # upstream time where logged, else request time
    marks: int = 0
