"""What in the operator's configuration changes how the rules are written."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from botguard.model.rules import Rule
from botguard.nginx.headers import Headers, headers_of
from botguard.nginx.own_limits import OwnLimits
from botguard.nginx.own_log import NO_LOG, OwnLog
from botguard.nginx.second_hop import peer_variable, second_hops
from botguard.nginx.site import Site


class Layout(NamedTuple):
    shedding: tuple[str, ...] = ()  # the `Server.regex` of each at which no rate can be exact
    exact: bool = True  # whether there is any other
    at_backends: tuple[str, ...] = ()  # those where the rate does not take in static files
    stray_include: bool = False  # the limits file must stay empty
    # Whether the http block may have these directives of botguard's.
    sets_status: bool = True
    sets_log_level: bool = True
    sets_hash_size: bool = True
    caught: tuple[str, ...] = ("429",)  # the statuses that botguard has an error_page for
    headers: Mapping[Headers, Sequence[str]] = {}  # each with the servers that send it
    regex_names: bool = False  # whether any server_name may set $1
    second_hops: tuple[tuple[str, str], ...] = ()
    peer: str = "$remote_addr"  # the address at the other end of the connection
    log: OwnLog = NO_LOG

    def sheds(self, rule: Rule) -> bool:
        return bool(self.shedding or (self.at_backends and not rule.pages_only))

    @classmethod
    def of(cls, site: Site, log: OwnLog = NO_LOG) -> Self:
        limits = OwnLimits(site)
        shedding = {obstacle.server.regex for obstacle in limits.obstacles}
        return cls(
            shedding=tuple(sorted(shedding)),
            exact=not shedding or any(s.guarded and s.regex not in shedding for s in site.servers),
            at_backends=tuple(server.regex for server in limits.at_backends),
            stray_include=bool(limits.stray_includes),
            sets_status=limits.leaves_free("limit_req_status"),
            sets_log_level=limits.leaves_free("limit_req_log_level"),
            sets_hash_size=not site.unread and not site.find("variables_hash_max_size"),
            caught=tuple(limits.caught),
            headers=headers_of(site),
            regex_names=any(name[:1] == "~" for each in site.servers for name in each.names),
            second_hops=tuple(sorted(second_hops(site))),
            peer=peer_variable(site),
            log=log,
        )
