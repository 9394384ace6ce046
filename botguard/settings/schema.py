"""The whole configuration."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from botguard.model.rules import MAX_SITES
from botguard.model.sources import is_site_name
from botguard.model.text import printable
from botguard.settings.file import DEFAULT_STATE_DIR
from botguard.settings.nginx import Logs, Nginx
from botguard.settings.policy import (
    Alerts,
    Bandwidth,
    Clients,
    Crawlers,
    Credits,
    Limits,
    Pages,
    Rules,
    Site,
)
from botguard.settings.rules import RuleEntry, WrittenRule, numbered
from botguard.settings.services import (
    Aws,
    Heartbeat,
    Lightsail,
    Metrics,
    NetworkOwners,
    Pushover,
    Slack,
    Verify,
)
from botguard.settings.values import Section, SectionWithSecrets, setting


class Settings(Section):
    """botguard's settings. Every key is optional, and shown here with its default or an example."""

    mode: Literal["observe", "enforce"] = setting(
        "observe", '"observe" decides and alerts but changes nothing. "enforce" writes nginx rules.'
    )
    name: str | None = setting(None, "What alerts call this host, if not its hostname.", "blog")
    state_dir: Path = setting(DEFAULT_STATE_DIR, "Where counts, rules and unsent alerts are kept.")
    sites: dict[str, Site] = setting(
        {},
        "By the first server_name of a site. With guard = false it is counted, but no rule meets "
        "it. Its treat is like crawlers.treat, and wins over that.",
        {"docs.example.org": {"guard": False}, "example.org": {"treat": {"seo": "block"}}},
        max_length=MAX_SITES,
    )
    rule: tuple[RuleEntry, ...] = setting(
        (),
        "Your own rules, each usually written as a [[rule]] table, here or in any *.toml in the "
        "folder botguard.d beside this file. Their keys are target and action, as on the command "
        'line, and per_minute, path, site and reason. The target "file:PATH" is a list of '
        "addresses.",
        [{"target": "AS64500", "action": "throttle", "per_minute": 10}],
    )

    logs: Logs = Field(default_factory=Logs)
    pages: Pages = Field(default_factory=Pages)
    limits: Limits = Field(default_factory=Limits)
    rules: Rules = Field(default_factory=Rules)
    clients: Clients = Field(default_factory=Clients)
    crawlers: Crawlers = Field(default_factory=Crawlers)
    verify: Verify = Field(default_factory=Verify)
    owners: NetworkOwners = Field(default_factory=NetworkOwners)
    nginx: Nginx = Field(default_factory=Nginx)
    aws: Aws = Field(default_factory=Aws)
    lightsail: Lightsail = Field(default_factory=Lightsail)
    credits: Credits = Field(default_factory=Credits)
    network: Bandwidth = Field(default_factory=Bandwidth)
    alerts: Alerts = Field(default_factory=Alerts)
    slack: Slack = Field(default_factory=Slack)
    pushover: Pushover = Field(default_factory=Pushover)
    heartbeat: Heartbeat = Field(default_factory=Heartbeat)
    metrics: Metrics = Field(default_factory=Metrics)

    _written: tuple[WrittenRule, ...] | None = None

    @property
    def written(self) -> tuple[WrittenRule, ...]:
        """Every [[rule]]. Once loaded from a file, those of botguard.d are among them."""
        return numbered(self.rule, "the settings") if self._written is None else self._written

    def with_written(self, rules: Iterable[WrittenRule]) -> "Settings":
        settings = self.model_copy()
        settings._written = tuple(rules)
        return settings

    @property
    def with_secrets(self) -> list[SectionWithSecrets]:
        return [section for _, section in self if isinstance(section, SectionWithSecrets)]

    @field_validator("sites", mode="before")
    @classmethod
    def _has_quoted_names(cls, sites: object) -> object:
        """TOML reads [sites.example.org] as a table inside a site called "example"."""
        for name, site in sites.items() if isinstance(sites, dict) else ():
            inner = site.items() if isinstance(site, dict) and "." not in name else ()
            if any(key != "treat" and isinstance(value, dict) for key, value in inner):
                raise ValueError('put a name with dots in quotes, as in [sites."example.org"]')
        return sites

    @field_validator("sites")
    @classmethod
    def _has_server_names(cls, sites: dict[str, Site]) -> dict[str, Site]:
        for name in sites:
            if not is_site_name(name):
                raise ValueError(f'"{printable(name, 80)}" is not a name such as shop.example.org')
        if len(lowered := {name.lower(): site for name, site in sites.items()}) < len(sites):
            raise ValueError("a site is named twice")
        return lowered
