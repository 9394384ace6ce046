"""AWS: the instance, each permission in the policy, and the network driver's counters."""

from collections.abc import Iterator

import psutil

from botguard.host import ec2, nic, troubles
from botguard.host.errors import AwsError
from botguard.host.identity import Identity, identify, looks_like_ec2
from botguard.host.instance import (
    may_have_credits,
    since_start,
    with_learned_figures,
    with_overrides,
)
from botguard.host.watch import metrics_of
from botguard.install.doctor.finding import Finding, ok
from botguard.model.events import CreditPoint, Trouble
from botguard.model.instances import INSTANCE_TYPES, InstanceType
from botguard.model.text import DAY, duration
from botguard.settings.schema import Settings


def check_aws(settings: Settings, now: float) -> Iterator[Finding]:
    if not settings.aws.enabled:
        yield Finding("note", "aws.enabled is false, so pressure comes from local CPU time.")
        if settings.credits.buy_dollars_per_day:
            yield Finding("failed", "Without AWS no credits can be bought.", "Remove aws.enabled.")
        return
    try:
        identity = identify(settings)
    except AwsError as error:
        yield Finding("note" if error.cause == "not-ec2" else "failed", error.problem, error.fix)
        return
    kind = with_overrides(identity.instance_type, settings)
    what = f"{kind.name}, on Lightsail" if identity.lightsail else kind.name
    yield ok(f"This is {identity.instance_id} ({what}) in {identity.region}.")
    if identity.lightsail and not may_have_credits(kind):
        yield ok("This plan has no burst capacity to run out of.")
        return
    metrics = metrics_of(settings, identity)
    try:
        points = metrics.credits(now - DAY, now)
        allowed = f"{metrics.permission} is allowed."
        if may_have_credits(kind):
            yield _balance(allowed, points, identity, now)
        else:
            yield ok(f"{allowed} This type has no CPU credits.")
        news = troubles.of_type(with_learned_figures(kind, since_start(points, identity)))
        yield from (_finding(each) for each in news if isinstance(each, Trouble))
    except AwsError as error:
        yield Finding("failed", error.problem, error.fix)
        if error.cause != "denied":
            return  # EC2 would fail in the same way
    if settings.credits.buy_dollars_per_day:
        yield _buying(settings, identity, kind)
    if identity.lightsail:
        return
    if may_have_credits(kind):
        yield _mode(settings, identity)
    if identity.instance_type:
        yield _bandwidth(settings, identity, kind)


def _finding(trouble: Trouble) -> Finding:
    return Finding("failed" if trouble.lasting else "note", f"{trouble.title}.", trouble.text)


def _balance(allowed: str, points: list[CreditPoint], identity: Identity, now: float) -> Finding:
    if trouble := troubles.of_balance(identity, points[-1] if points else None, now):
        return _finding(trouble)
    if not points:
        return ok(f"{allowed} The instance is too new to have a balance.")
    age = duration(now - points[-1].time)
    return ok(f"{allowed} The balance was {points[-1].balance:,.0f}, {age} ago.")


def _mode(settings: Settings, identity: Identity) -> Finding:
    given = settings.aws.credit_mode
    try:
        mode = ec2.credit_mode(settings.aws, identity)
    except AwsError as error:
        if given:
            return Finding("note", f"{error.problem} It is not needed, as aws.credit_mode is set.")
        return Finding("failed", error.problem, f"{error.fix} Or set aws.credit_mode.")
    if given and mode and given != mode:
        summary = f"The instance is in {mode} mode, but aws.credit_mode says {given}."
        return Finding("failed", summary, "Remove aws.credit_mode, and botguard will ask.")
    return ok(
        f"ec2:DescribeInstanceCreditSpecifications is allowed. The mode is {mode or 'unknown'}."
    )


def _buying(settings: Settings, identity: Identity, kind: InstanceType) -> Finding:
    if identity.lightsail or not may_have_credits(kind):
        summary = "This instance has no unlimited mode, so no credits can be bought."
        return Finding("warning", summary, "Remove credits.buy_dollars_per_day.")
    if kind.surplus_price is None:
        summary = "The price of this type's credits is not known, so none will be bought."
        return Finding("failed", summary, "Set credits.surplus_price.")
    try:
        ec2.credit_mode(settings.aws, identity)
        ec2.set_credit_mode(settings.aws, identity, "unlimited", dry_run=True)
    except AwsError as error:
        return Finding("failed", f"{error.problem} No credits can be bought.", error.fix)
    return ok(f"ec2:{ec2.SWITCH} is allowed, by a dry run.")


def _bandwidth(settings: Settings, identity: Identity, kind: InstanceType) -> Finding:
    try:
        ec2.baseline_mbps(settings.aws, identity)
    except AwsError as error:
        if kind.baseline_mbps or kind.name in INSTANCE_TYPES:
            return Finding("note", f"{error.problem} It is not needed for this type.")
        return Finding("failed", error.problem, f"{error.fix} Or set network.baseline_mbps.")
    return ok("ec2:DescribeInstanceTypes is allowed.")


def check_network(settings: Settings) -> Iterator[Finding]:
    interface = settings.network.interface or nic.default_interface()
    known = psutil.net_io_counters(pernic=True)
    choose = f"Set network.interface to one of: {', '.join(sorted(known))}."
    if interface is None:
        yield Finding("warning", "There is no default route, so no traffic is measured.", choose)
    elif interface not in known:
        yield Finding("failed", f"There is no interface {interface}.", choose)
    elif counters := nic.allowances(interface):
        raised = [f"{name} {n:,}" for name, n in counters.items() if n and "exceeded" in name]
        so_far = f"Since boot: {', '.join(raised)}." if raised else "None has been exceeded."
        yield ok(f"{interface} has ENA's allowance counters. {so_far}")
    elif looks_like_ec2():
        yield Finding(
            "warning",
            f"{interface} has no ENA allowance counters, so shaping by AWS cannot be confirmed.",
            "They need ENA driver 2.2.10 or later, which a t2 cannot have. If the default route "
            f"is a tunnel or a container's: {choose}",
        )
    else:
        yield ok(f"Traffic is measured on {interface}. Off EC2 there are no ENA counters.")
