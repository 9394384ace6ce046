"""A client with a cookie jar at the gate and the queue, and cookies of any age."""

import re
import time
from hashlib import sha256
from html import unescape

from botguard.nginx.files import beside
from botguard.nginx.shortlists import _murmur2
from tests.support.nginx import BROWSER, VISITOR


def action_of(response):
    return unescape(re.search(r'<form[^>]* action="([^"]+)"', response.body.decode())[1])


class Visitor:
    """`usual` goes with each request."""

    def __init__(self, nginx, **usual):
        self.nginx, self.usual, self.jar = nginx, usual, {}

    @property
    def cookie(self):
        return {"Cookie": "; ".join(f"{name}={value}" for name, value in self.jar.items())}

    def get(self, target="/", **request):
        request = self.usual | request
        headers = self.cookie | self.usual.get("headers", {}) | request.pop("headers", {})
        response = self.nginx.get(target, headers=headers, **request)
        for line in response.headers.get_all("Set-Cookie", ()):
            name, _, value = line.partition(";")[0].partition("=")
            self.jar[name] = value
        return response

    def post(self, target, **request):
        return self.get(target, method="POST", **request)

    def enter(self, target="/", **request):
        """The answer to the form on the page that it is shown."""
        page = self.get(target, **request)
        assert page.status == 429
        return self.post(action_of(page), **request)


def aged(nginx, kind, age, address=VISITOR, agent=BROWSER, site=""):
    """The jar of a visitor who was given a pass (p), a turn (t) or a stamp (w) that many
    seconds ago. It is forged with the secret, so that no test waits."""
    secret = beside(nginx.rules_file, "secret").read_text()
    head = f"{kind}{int(time.time() - age)}" + "0123456789ab" * (kind != "w")
    network = re.match(r"(\d+\.){3}|(\w+:){1,4}", address)[0]
    bound = f"{head} {network} {site} {site or '127.0.0.1'} {agent}"
    seal = ""
    for part in "123":
        key = sha256(f"{'z' if kind == 'w' else 'p'}{part} {secret}".encode()).hexdigest()
        hashed = _murmur2(f"{key[:16]} {bound} {key[16:32]}".encode())
        seal += f"{min(hashed // (0xFFFFFFFF // 100), 99):02}"
    return (
        {"botguard_wait": f"{head}-{seal}"}
        if kind == "w"
        else {"botguard": f"{head}-nought-{seal}"}
    )
