"""The figures of a host that no log holds."""

from collections.abc import Callable
from contextlib import suppress

import click

from botguard.host.instance import describe_type
from botguard.model.errors import BotguardError
from botguard.model.instances import InstanceType
from botguard.model.replay import Figure, HostModel
from botguard.model.status import Status
from botguard.settings.schema import Settings
from botguard.store.reader import read_status

_type = click.option(
    "--instance-type",
    metavar="T",
    help="The host to model, such as t4g.micro. [default: this one, if the daemon has run]",
)
_page = click.option(
    "--cpu-per-page",
    type=click.FloatRange(0, 60),
    metavar="SECONDS",
    help="What a page costs. [default: as learned on this host, else 0.2]",
)
_other = click.option(
    "--background-cpu",
    type=click.FloatRange(0, 100),
    metavar="PERCENT",
    help="All other load, as a share of the instance. [default: as learned on this host, else 0]",
)


def host_options(command: Callable[..., None]) -> Callable[..., None]:
    return _type(_page(_other(command)))


def host_model(
    settings: Settings,
    instance_type: str | None,
    cpu_per_page: float | None,
    background_cpu: float | None,
) -> HostModel | None:
    """As given, else as the daemon learned them, else defaults. None if no type is known."""
    status, own_type = None, None
    with suppress(BotguardError):  # the daemon has not run here, or its state is not ours to read
        status = read_status(settings.state_dir)
        own_type = describe_type(status["instance_type"] or "", settings)
    name = instance_type or settings.aws.instance_type
    try:
        kind = describe_type(name, settings) if name else own_type
    except BotguardError as error:
        raise click.BadParameter(str(error), param_hint="--instance-type") from None
    if kind is None:
        return None
    default = HostModel(kind)
    given: dict[Figure, float | None] = {
        "cpu_per_page": cpu_per_page,
        "background_cpu": background_cpu,
    }
    known = _learned(status, kind, own_type or kind) if status else {}
    values = known | {figure: value for figure, value in given.items() if value is not None}
    return HostModel(
        kind,
        values.get("cpu_per_page", default.cpu_per_page),
        values.get("background_cpu", default.background_percent),
        defaults=tuple(figure for figure in given if figure not in values),
        learned=tuple(figure for figure in known if given[figure] is None),
    )


def _learned(status: Status, kind: InstanceType, own_type: InstanceType) -> dict[Figure, float]:
    learned: dict[Figure, float] = {}
    if status["page_cost_learned"]:
        learned["cpu_per_page"] = status["cpu_seconds_per_page"]
    if (percent := status["background_cpu_percent"]) is not None:
        # The same work is a larger share of a smaller instance.
        learned["background_cpu"] = min(100, percent * own_type.vcpus / kind.vcpus)
    return learned
