"""Telling an outside monitor that the guard is alive and well."""

from botguard.model.errors import BotguardError

TIMEOUT_SECONDS = 10


def ping(url: str) -> None:
    """Blocks. Raises BotguardError, which never holds the URL: that is the secret."""
    # Imported late: a daemon without a heartbeat need not hold these.
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.request import Request, urlopen

    try:
        urlopen(Request(url, headers={"User-Agent": "botguard"}), timeout=TIMEOUT_SECONDS).close()
    except HTTPError as error:
        error.close()
        raise BotguardError(f"the heartbeat URL answered HTTP {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        reason = getattr(cause, "strerror", None) or type(cause).__name__
        raise BotguardError(f"the heartbeat URL cannot be reached ({reason})") from None
