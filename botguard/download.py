"""Downloading a file within limits. For a child process: it loads TLS and sets an alarm."""

import signal
from http.client import HTTPException
from typing import IO, Any, NoReturn
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

_SOCKET_SECONDS = 8
_CHUNK_BYTES = 64 * 1024


class _TooSlowError(Exception):
    """Not an OSError, which the socket module would take as its cue to try the next address."""


class _SafeRedirects(HTTPRedirectHandler):
    def redirect_request(self, req: Request, fp: IO[bytes], *arguments: Any) -> Request | None:
        fp.close()  # or urllib reads the redirect's own body into memory, however long it is
        target = urlsplit(arguments[-1])
        if target.scheme != "https" and target[:2] != urlsplit(req.full_url)[:2]:
            raise ValueError("it redirects to an address without HTTPS")
        return super().redirect_request(req, fp, *arguments)


def download(url: str, into: IO[bytes], max_bytes: int, seconds: float) -> None:
    """ValueError says why it did not come whole."""
    # An alarm, because a socket's timeout starts afresh with every byte that trickles in.
    signal.signal(signal.SIGALRM, _give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        _copy(url, into, max_bytes)
    except (OSError, HTTPException, _TooSlowError) as error:
        raise ValueError(str(error) or type(error).__name__) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _copy(url: str, into: IO[bytes], max_bytes: int) -> None:
    request, size = Request(url, headers={"User-Agent": "botguard"}), 0
    with build_opener(_SafeRedirects).open(request, timeout=_SOCKET_SECONDS) as response:
        while chunk := response.read(_CHUNK_BYTES):
            size += into.write(chunk)
            if size > max_bytes:
                raise ValueError(f"it is larger than {max_bytes // 10**6} MB")
        if response.length:
            raise ValueError("it was cut short")


def _give_up(*_: object) -> NoReturn:
    raise _TooSlowError("it took too long")
