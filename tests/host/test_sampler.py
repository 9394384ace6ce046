from types import SimpleNamespace

import psutil
import pytest

from botguard.host import nic
from botguard.host.sampler import LocalSampler
from botguard.model.events import HostSample, OwnAddresses, Processes, Trouble
from botguard.settings.schema import Settings


@pytest.fixture
def cpu(monkeypatch):
    times = SimpleNamespace(user=1, nice=2, system=3, irq=4, softirq=5, steal=70, iowait=800)
    monkeypatch.setattr(psutil, "cpu_times", lambda: times)
    return times


def times_of(kind, sampler, moments, before_each=lambda: None):
    return [
        now
        for now in moments
        for event in (before_each(), *sampler.poll(now))
        if isinstance(event, kind)
    ]


def test_samples_come_every_twenty_seconds_even_after_the_clock_is_set_back():
    moments = [*range(5000, 5045), *range(100, 125)]
    assert times_of(HostSample, LocalSampler(Settings()), moments) == [5000, 5020, 5040, 100, 120]


def test_cpu_time_leaves_out_steal_and_iowait(cpu):
    sample = LocalSampler(Settings(network={"interface": "lo"})).poll(0)[-1]
    assert sample.cpu_seconds == 15
    assert sample.bytes_out <= psutil.net_io_counters(pernic=True)["lo"].bytes_sent


@pytest.mark.parametrize(
    ("cores", "expected"), [(0.01, [20, 320]), (0.5, [20, 80, 140, 200, 260, 320])]
)
def test_processes_are_read_often_only_on_a_busy_host(cpu, cores, expected):
    def work():
        cpu.user += cores

    assert times_of(Processes, LocalSampler(Settings()), range(330), work) == expected


def test_addresses_are_sent_only_when_they_change():
    assert times_of(OwnAddresses, LocalSampler(Settings()), range(0, 700, 20)) == [0]


def test_a_misnamed_interface_is_reported_and_counts_nothing():
    trouble, *_, sample = LocalSampler(Settings(network={"interface": "ens55"})).poll(0)
    assert isinstance(trouble, Trouble)
    assert "ens55" in trouble.text
    assert sample.bytes_out is None


def test_a_change_of_route_is_not_a_burst(monkeypatch):
    routes = iter(["gone0", "lo"])
    monkeypatch.setattr(nic, "default_interface", lambda: next(routes))
    sampler = LocalSampler(Settings())
    events = [event for now in (0, 300, 320) for event in sampler.poll(now)]
    counted = [event.bytes_in is not None for event in events if isinstance(event, HostSample)]
    assert counted == [False, False, True]
