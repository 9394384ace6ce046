"""What in the operator's configuration changes how the rules are written."""

from typing import NamedTuple, Self

from botguard.nginx.own_limits import OwnLimits
from botguard.nginx.own_log import NO_LOG, OwnLog
from botguard.nginx.second_hop import peer_variable, second_hops
from botguard.nginx.site import Site


class Layout(NamedTuple):
    shedding: tuple[str, ...] = ()  # each $server_name at which no rate can be exact
    exact: bool = True  # whether there is any other
    stray_include: bool = False  # the limits file must stay empty
    # Whether the http block may have these directives of botguard's.
    sets_status: bool = True
    sets_log_level: bool = True
    second_hops: tuple[tuple[str, str], ...] = ()
    peer: str = "$remote_addr"  # the address at the other end of the connection
    log: OwnLog = NO_LOG

    @classmethod
    def of(cls, site: Site, log: OwnLog = NO_LOG) -> Self:
        limits = OwnLimits(site)
        shedding = {obstacle.server.name for obstacle in limits.obstacles}
        return cls(
            shedding=tuple(sorted(shedding)),
            exact=not shedding or any(s.guarded and s.name not in shedding for s in site.servers),
            stray_include=limits.stray_include is not None,
            sets_status=limits.leaves_free("limit_req_status"),
            sets_log_level=limits.leaves_free("limit_req_log_level"),
            second_hops=tuple(sorted(second_hops(site))),
            peer=peer_variable(site),
            log=log,
        )
