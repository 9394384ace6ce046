"""Real failures of the system, which need no root to arrange."""

import os
import resource
from contextlib import contextmanager

NOBODY = 65534


@contextmanager
def full_disk(above=0, pid=0):
    """The kernel refuses that process (by default, this one) any write past this size of file."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (above, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


def without_privilege():
    """The start of a command line under which file modes bind, even for root."""
    dropped = "-dac_override,-dac_read_search"
    return ["setpriv", f"--bounding-set={dropped}"] if os.geteuid() == 0 else []
