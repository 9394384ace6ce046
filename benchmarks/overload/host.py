"""nginx in front of the backend, guarded in one of three ways."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.overload.clients import ASSETS, SITE
from botguard.install import nginx_steps, own_log
from botguard.install.steps import carry_out
from botguard.nginx.instance import Instance
from botguard.settings.schema import Settings
from tests.support.channels import FakeSlack
from tests.support.daemon import Running
from tests.support.nginx import Nginx, wait_until

GUARDS = ("botguard", "none", "limit_req")
# As an owner who knows that the backend serves 20 pages a second would set them.
_ZONES = """limit_req_zone $binary_remote_addr zone=address:10m rate=2r/s;
    limit_req_zone $server_name zone=site:1m rate=18r/s; limit_req_status 429;"""
_LIMITS = "limit_req zone=address burst=10 nodelay; limit_req zone=site burst=20 nodelay;"


class Host:
    def __init__(self, nginx: Nginx, daemon: Running | None, slack: FakeSlack) -> None:
        self.nginx, self.daemon, self._slack = nginx, daemon, slack

    def live_rules(self) -> list[str]:
        rules = self.daemon.status()["rules"] if self.daemon else []
        fields = ("action", "source", "path", "trait", "per_minute")
        return [
            " ".join(str(rule[name]) for name in fields if rule[name])
            for rule in rules
            if rule["live"]
        ]

    def alerts(self) -> list[str]:
        messages = list(self._slack.messages)
        return [
            "\n".join(block["text"]["text"] for block in message["blocks"]) for message in messages
        ]

    def reloads(self) -> int:
        return _notices(self.nginx).read_text().count(": reconfiguring")


@contextmanager
def running_host(folder: Path, location: str, guard: str, ordinary_log: bool) -> Iterator[Host]:
    """`location` passes a request to the backend."""
    with ExitStack() as stack:
        slack = stack.enter_context(FakeSlack())
        nginx = _lay_out(folder / "nginx", location, limited=guard == "limit_req")
        daemon = _set_up(folder, nginx, slack, ordinary_log) if guard == "botguard" else None
        stack.enter_context(nginx)
        if daemon:
            stack.callback(daemon.stop)
            daemon.start(seconds=120)
            wait_until(lambda: "nginx has" in daemon.journal, 120)
        yield Host(nginx, daemon, slack)


def _notices(nginx: Nginx) -> Path:
    return nginx.folder / "logs/notices.log"


def _lay_out(folder: Path, location: str, limited: bool) -> Nginx:
    """An nginx that has never met botguard, with connections enough to fill the backlog."""
    nginx = Nginx(
        folder,
        http=f"error_log {folder}/logs/error.log; {_ZONES if limited else ''}",
        server=f"""server_name {SITE};
        location /theme/ {{ types {{ text/css css; text/javascript js; }} expires 1d; }}""",
        location=f"{_LIMITS if limited else ''} {location}",
    )
    text = nginx.config.read_text()
    for ours in (nginx.rules_file, nginx.server_file):
        text = text.replace(f"include {ours};", "")
    main = f"error_log {_notices(nginx)} notice;\nevents {{ worker_connections 4096; }}"
    nginx.config.write_text(text.replace("events {}", main))
    (nginx.root / "theme").mkdir()
    for asset in ASSETS:
        (nginx.root / asset[1:]).write_text("/**/\n" * 400)
    return nginx


def _set_up(folder: Path, nginx: Nginx, slack: FakeSlack, ordinary_log: bool) -> Running:
    """Setup's steps in nginx. With no systemd here, the daemon applies its own rules."""
    instance = Instance(nginx.settings().nginx)
    daemon = Running(
        folder / "guard",
        mode="enforce",
        logs={} if ordinary_log else {"own": str(own_log.usual_path(instance))},
        limits={},
        nginx=nginx.section,
        slack=slack.settings,
    )
    carry_out(nginx_steps.adding(instance, Settings.model_validate(daemon.sections), edit=True))
    return daemon
