"""Pushover, by one POST for each message."""

import json
from binascii import crc32
from urllib.parse import urlencode

from botguard.alerts.delivery import (
    Failure,
    Message,
    as_text,
    request,
    why_unreachable,
    without_secrets,
)
from botguard.model.effects import Alert

_PRIORITIES = {"info": -1, "warning": 0, "critical": 2}
# Pushover stops after 50 repeats or three hours, whichever is first.
_REPEAT_SECONDS, _EXPIRE_SECONDS = 240, 10_800
_LEAST_WAIT = 5  # Pushover's own rule, after a 5xx or no answer


class Pushover:
    name = "pushover"

    def __init__(self, api_url: str, token: str, user: str, host_name: str) -> None:
        self._api_url = api_url.rstrip("/")
        self._token = token
        self._user = user
        self._host_name = host_name

    def send(self, message: Message) -> Failure | None:
        # Hosts may share one application, and must not cancel each other's pages.
        tag = f"botguard-{crc32(ascii((self._host_name, message.incident)).encode()):08x}"
        if not isinstance(message, Alert):
            return self._post(f"receipts/cancel_by_tag/{tag}", {})
        fields = {
            "user": self._user,
            "title": as_text(message.title, 250),
            "message": as_text(message.text.strip() or message.title, 1024),
            "timestamp": int(message.time),
            "priority": _PRIORITIES[message.severity],
        }
        if message.severity == "critical":
            fields |= {"retry": _REPEAT_SECONDS, "expire": _EXPIRE_SECONDS, "tags": tag}
        return self._post("messages", fields)

    def _post(self, endpoint: str, fields: dict[str, object]) -> Failure | None:
        form = urlencode({"token": self._token, **fields}).encode()
        try:
            with request(f"{self._api_url}/1/{endpoint}.json", form) as reply:
                status, body = reply.status, reply.read(65_536)
        except Exception as error:
            return Failure(why_unreachable(error), _LEAST_WAIT)
        try:
            answer = dict(json.loads(body))
        except (ValueError, TypeError):
            answer = {}
        if status == 200 and answer.get("status") == 1:
            return None
        reasons = without_secrets(str(answer.get("errors", "")), (self._token, self._user))
        problem = f"HTTP {status} {reasons.strip('[]')}".strip()
        # Pushover blocks an address that repeats a request it has refused.
        if status == 429:
            return Failure(f"{problem}: the account's monthly quota is used up", None, True)
        if 400 <= status < 500:
            return Failure(f"{problem}. Check pushover.token and pushover.user", None, True)
        return Failure(problem, _LEAST_WAIT)
