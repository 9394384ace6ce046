"""botguard refusals"""

import time
from ipaddress import ip_network
from pathlib import Path

import click

from botguard.cli.options import config_option, json_option, settings_or_last_good, show
from botguard.cli.period import parsed, period_options, read_period
from botguard.model.addresses import NetworkSet, client_of
from botguard.model.history import REFUSAL_DAYS
from botguard.model.references import Reference
from botguard.model.text import DAY, printable
from botguard.report.refusals import RulesByNumber, refusals_json, refusals_report
from botguard.store.history.reader import past_rules
from botguard.store.history.refusals import read_refusals


@click.command()
@click.argument("reference", required=False)
@period_options()
@click.option("--client", metavar="ADDRESS", help="Only this address, or network.")
@click.option("--site", default="", metavar="NAME", help="Only this server_name.")
@click.option("--top", type=click.IntRange(1), default=20, metavar="N", help="Rows. [default: 20]")
@json_option
@config_option
def refusals(
    reference: str | None,
    since: str | None,
    until: str | None,
    timezone: str,
    client: str | None,
    site: str,
    top: int,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """Show who was refused or had to wait, by which rule, and how to let them in.

    REFERENCE is the one on the page that a visitor saw. Addresses are kept for 7 days.

    \b
    Examples:
      sudo botguard refusals 482913-007612-3f9a
      sudo botguard refusals --since 14:00 --until 14:10 --tz local
      sudo botguard refusals --client 203.0.113.7
    """
    start, end, zone = read_period(since, until, timezone)
    wanted = Reference.parse(reference) if reference else None
    if reference and not wanted:
        hint = "expected one such as 482913-007612-3f9a. For an address, use --client"
        raise click.BadParameter(hint, param_hint="REFERENCE")
    network = parsed("--client", lambda: _network(client.strip())) if client else None
    state_dir, now = settings_or_last_good(config_path).state_dir, time.time()
    start = max(start, now - REFUSAL_DAYS * DAY)
    kept = read_refusals(state_dir, start, end, printable(site.strip().lower()))
    rules = RulesByNumber(past_rules(state_dir, now))
    found = rules.by_reference(wanted, kept, now) if wanted else list(map(rules.explain, kept))
    if network is not None:
        found = [each for each in found if each.refusal.client in network]
    show(lambda: refusals_report(found, zone, top), data=refusals_json(found) if as_json else None)


def _network(text: str) -> NetworkSet:
    """An IPv6 address stands for its /64, within which a visitor's keeps changing."""
    return NetworkSet([client_of(text) or str(ip_network(text, strict=False))])
