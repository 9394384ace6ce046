"""botguard explain"""

import sys
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import click

from botguard.cli.options import config_option, json_option, settings_or_last_good, show, warn
from botguard.crawlers.directory import CrawlerDirectory
from botguard.crawlers.ranges import RangeFeeds
from botguard.discovery.search import search
from botguard.engine.engine import Engine
from botguard.engine.state.sections import EngineState
from botguard.engine.views.explain import Explainer, Explanation
from botguard.logs.parser import MAX_LINE_BYTES, LogParser
from botguard.model.errors import BotguardError
from botguard.model.events import Tick
from botguard.model.history import PastRule
from botguard.model.requests import REFUSALS, Request
from botguard.model.text import printable
from botguard.owners.source import open_owners
from botguard.report.document import Document, Facts, Verdict
from botguard.report.periods import Dates
from botguard.report.refusals import Found, RulesByNumber, about
from botguard.store.database import FILE_NAME
from botguard.store.history.reader import NoHistoryError, ended_rules, past_rules
from botguard.store.history.refusals import read_refusals
from botguard.store.reader import read_records


@click.command()
@click.argument("subject")
@click.option("--site", default="", metavar="NAME", help="As narrowed to this server_name.")
@json_option
@config_option
def explain(subject: str, site: str, as_json: bool, config_path: Path | None) -> None:
    """Say how something is classified, which rule meets it and why, and which did before.

    SUBJECT is anything that `botguard block` takes, a whole log line, or - to read a line.

    \b
    Examples:
      botguard explain ClaudeBot
      botguard explain 203.0.113.7
      tail -n 1 /var/log/nginx/access.log | botguard explain -
    """
    settings = settings_or_last_good(config_path).required()
    directory = CrawlerDirectory(settings.crawlers.custom)
    try:
        (settings.state_dir / FILE_NAME).stat()
    except FileNotFoundError:
        warn(f"no state in {settings.state_dir}, so this goes by the configuration alone")
        records = {}
    except PermissionError:
        raise BotguardError(f"cannot read {settings.state_dir}. Try again with sudo.") from None
    else:
        records = read_records(settings.state_dir)
    now = time.time()
    state = EngineState.load(records)
    for damage in state.damage:
        if not damage.disposable:
            warn(f"the state is damaged where it holds {damage.holds}, so this may be incomplete")
    state.owners = open_owners(settings)
    engine = Engine(settings, directory, "", state)
    engine.handle(Tick(now))  # a copy: nothing that it decides is kept
    engine.handle(RangeFeeds(settings, directory).cached())
    explainer = engine.explainer(_ended_rules(settings.state_dir, now))

    line = subject.encode("utf-8", "surrogateescape")
    if subject == "-":
        line = sys.stdin.buffer.readline(MAX_LINE_BYTES + 1)
    parser = LogParser(settings.logs.format)
    if request := parser.parse_line(line.strip() + b"\n"):
        if request.host:
            parser.site_of = search(settings.nginx).sites.in_file("")
            request = parser.parse_line(line.strip() + b"\n") or request
        explanation = _explain_request(request, explainer, settings.state_dir, now)
    elif subject == "-" or ('"' in subject and not subject.startswith("agent:")):
        raise BotguardError("that line does not parse. Set format under [logs] to its log_format.")
    else:
        explanation = explainer.target(subject, site)

    report = Document("", [Verdict(explanation["subject"]), Facts(explanation["facts"])])
    show(lambda: report, data=explanation if as_json else None)


def _explain_request(
    request: Request, explainer: Explainer, state_dir: Path, now: float
) -> Explanation:
    """The record knows what the line may not: its site, and the rule that nginx had then."""
    if request.status not in (*REFUSALS, HTTPStatus.SERVICE_UNAVAILABLE):
        return explainer.request(request)
    found = _recorded(request, state_dir, now)
    site = found.refusal.site if found else ""
    explanation = explainer.request(request._replace(host=request.host or site))
    facts = explanation["facts"]
    if found:
        then = about(found, Dates(), one_client=True)
        refused = {"Refused by": then.pop("Rule"), **then}
    elif explanation["rule"]:
        return explanation
    else:
        unknown = f"its status is {request.status}, but botguard has no record of refusing it"
        refused = {"Refused": f"{unknown}. The site may have, or a rule that has ended"}
    if not explanation["rule"]:
        facts = {k: v for k, v in facts.items() if k not in ("Rule", "Reason")}
    explanation["facts"] = refused | facts
    return explanation


def _recorded(request: Request, state_dir: Path, now: float) -> Found | None:
    with suppress(BotguardError):  # `_ended_rules` has said why
        for refusal in read_refusals(state_dir, request.time - 1, request.time + 2):
            is_its_path = printable(request.target).startswith(refusal.path.removesuffix("…"))
            if is_its_path and refusal.client in (request.address, *request.forwarded.split(", ")):
                return RulesByNumber(past_rules(state_dir, now)).explain(refusal)
    return None


def _ended_rules(state_dir: Path, now: float) -> list[PastRule]:
    try:
        return ended_rules(state_dir, now)
    except NoHistoryError:
        return []
    except BotguardError as error:
        warn(f"this leaves out rules that have ended: {error}")
        return []
