"""Local hours and days, numbered from 1970, and how they are written."""

from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from botguard.model.text import DAY, HOUR, MONTHS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).toordinal()


def local_hour(time: float, zone: tzinfo) -> int:
    """The hour that is lived twice when the clocks go back has one number."""
    moment = datetime.fromtimestamp(time, zone)
    return (moment.toordinal() - _EPOCH) * 24 + moment.hour


def hour_start(hour: int, zone: tzinfo) -> float:
    return datetime.fromtimestamp(max(hour, 0) * HOUR, UTC).replace(tzinfo=zone).timestamp()


def iso_day(day: int) -> str:
    return datetime.fromtimestamp(day * DAY, UTC).date().isoformat()


class Dates(NamedTuple):
    """They carry their year only in a report that covers enough time to need it."""

    zone: tzinfo = UTC
    seconds: float = 0  # that the report covers

    @property
    def with_year(self) -> bool:
        return self.seconds > 300 * DAY

    def day(self, day: int) -> str:
        date = datetime.fromtimestamp(day * DAY, UTC)
        name = f"{date.day} {MONTHS[date.month - 1]}"
        return f"{name} {date.year}" if self.with_year else name

    def hour(self, hour: int) -> str:
        return f"{self.day(hour // 24)} {hour % 24:02}:00"

    def day_at(self, time: float) -> str:
        return self.day(local_hour(time, self.zone) // 24)

    def moment(self, time: float) -> str:
        return f"{self.day_at(time)} {datetime.fromtimestamp(time, self.zone):%H:%M}"

    def between(self, first: float, last: float) -> str:
        """In full, with the years and the zone."""
        moment = self._replace(seconds=float("inf")).moment
        return f"{moment(first)} to {moment(last)} {self.zone}"
