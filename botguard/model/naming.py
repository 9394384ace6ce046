"""What the operator means by the target of a rule, in a command or in the settings."""

import re
from collections.abc import Iterable
from ipaddress import ip_network
from typing import cast

from botguard.model.addresses import client_of
from botguard.model.bots import CATEGORIES, Directory
from botguard.model.errors import BotguardError
from botguard.model.sources import TRAITS, Source, Trait
from botguard.model.text import did_you_mean, printable

# As `Source.id` writes it.
_NARROWED = re.compile(
    rf"(.*?)(?: on (/\S*))?(?: at (\S+))?(?: \(({'|'.join(TRAITS)})\))?", re.DOTALL
)
LIST = "file:"
_DIGEST = re.compile(r"agent:[0-9a-f]{8}\b")


def source_named(
    target: str, directory: Directory, site: str = "", path: str = "", agents: Iterable[str] = ()
) -> Source:
    """BotguardError if it is nothing that a rule could name. A digest is sought among `agents`."""
    target, trait = target.strip(), ""
    parts = _NARROWED.fullmatch(target) if len(target) < 600 else None
    if parts and (_DIGEST.match(target) or not target.startswith("agent:")):
        target, path, site, trait = parts[1], path or parts[2], site or parts[3], parts[4]
    source = _agent(target, agents) if target.startswith("agent:") else _whole(target, directory)
    if path and source.kind == "swarm":
        raise BotguardError("The target is a path pattern already, so it takes no other path.")
    try:
        return source._replace(
            site=(site or "").lower(), path=path or "", trait=cast(Trait, trait or "")
        ).check()
    except ValueError as error:
        raise BotguardError(f"No rule can name that: {printable(str(error), 250)}.") from None


def _whole(target: str, directory: Directory) -> Source:
    if target.startswith("/"):
        return Source("swarm", target)
    if target.startswith(LIST):
        return Source("list", target.removeprefix(LIST))
    if re.fullmatch(r"AS\d+", target, re.IGNORECASE | re.ASCII):
        return Source("owner", target.upper())
    if client := client_of(target.strip("[]")):
        return Source("client", client)
    if target.lower() in CATEGORIES:
        return Source("category", target.lower())
    if bot := directory.find(target):
        return Source("crawler", bot.name)
    try:
        network = ip_network(target, strict=False)
    except ValueError:
        hint = did_you_mean(target, (*CATEGORIES, *(bot.name for bot in directory.major)))
        raise BotguardError(
            f'"{printable(target, 80)}" is not a known crawler, an address or a network.'
            + (hint or " Name any other user agent as agent:TEXT, or add it to crawlers.custom.")
        ) from None
    if network.prefixlen == (32 if network.version == 4 else 64):
        return Source("client", client_of(str(network.network_address)) or "")
    return Source("network", str(network))


def _agent(target: str, agents: Iterable[str]) -> Source:
    """Alerts give a digest, so that a stranger's text is never pasted into a shell."""
    if not _DIGEST.fullmatch(target):
        return Source("agent", target.removeprefix("agent:"))
    for source in (Source("agent", agent) for agent in agents):
        if source.id == target:
            return source
    raise BotguardError(f"No user agent seen lately has the digest {target}. Give agent:TEXT.")
