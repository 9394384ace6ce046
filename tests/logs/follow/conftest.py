import pytest

from tests.support.rotation import RotatingLog, Tally


@pytest.fixture
def log(tmp_path):
    return RotatingLog(tmp_path)


@pytest.fixture
def follow():
    tallies = []

    def follow(*patterns):
        tallies.append(Tally(*patterns))
        tallies[-1].catch_up()
        return tallies[-1]

    yield follow
    for tally in tallies:
        tally.kill()
