import pytest

from botguard.alerts.channels import configured_channels
from botguard.settings.schema import Settings
from tests.support.channels import FakePushover, FakeSlack


@pytest.fixture(scope="module")
def stand_ins():
    with FakeSlack() as slack, FakePushover() as pushover:
        yield {"slack": slack, "pushover": pushover}


@pytest.fixture
def connect(stand_ins):
    """Gives a stand-in with nothing received yet, and the real channel that posts to it."""

    def connect(name, host="blog", **changes):
        service = stand_ins[name]
        service.messages, service.attempts, service.outage = [], 0, None
        settings = Settings.model_validate({"name": host, name: service.settings | changes})
        return service, configured_channels(settings)[0]

    return connect
