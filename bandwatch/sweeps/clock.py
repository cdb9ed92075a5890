"""The time of each row of a CSV log, from a date spelt as the logger or a spreadsheet spelt it."""

import contextlib
import re
from datetime import UTC, date, datetime, timedelta

import numpy as np

from bandwatch.arrays import Array

YEARS = range(1970, 2200)
_MAX_DISORDER_S = 60  # among the rows of a log whose clock has not been set back
_DATE_FORMATS = ["%Y%m%d", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"] + [
    form.replace("Y", year)
    for year in "yY"
    for form in (
        *("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
        *("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    )
]


def read_date(text: str) -> set[date]:
    """Every day that `text` can mean: none, one, or two for the likes of 01/02/2024."""
    days = set()
    if re.fullmatch(r"\d{5}", text := text.strip(' "\t')):  # a spreadsheet's count of days
        days.add(date(1899, 12, 30) + timedelta(int(text)))
    for form in _DATE_FORMATS:
        with contextlib.suppress(ValueError):
            days.add(datetime.strptime(text, form).date())
    return {day for day in days if day.year in YEARS}


class Clock:
    """Where day and month cannot be told apart, intervals are still right but `dated` is false."""

    def __init__(self) -> None:
        self.dated = True
        self._days: set[date] = set()
        self._day = date.min
        self._latest_s = -np.inf

    def turn_to(self, days: set[date]) -> None:
        """Move on to the day that the next rows carry, given all that its spelling can mean."""
        if not self._days:
            self._day, self.dated = min(days), len(days) == 1
        elif self.dated:
            self._day = min(days, key=lambda day: abs(day - self._day))
        else:
            self._day += min((new - old for new in days for old in self._days), key=abs)
        self._days = days

    def unix_s(self, second_of_day: Array, is_utc: bool) -> Array:
        """Local stamps are taken to be in this machine's time zone.

        In the hour that autumn repeats, they mean its second pass once they have stepped back.
        """
        midnight = datetime.combine(self._day, datetime.min.time(), UTC if is_utc else None)
        hours, of_row = np.unique(second_of_day // 3600, return_inverse=True)
        starts = [midnight + timedelta(hours=hour) for hour in hours.tolist()]
        starts_s = [[start.replace(fold=fold).timestamp() for start in starts] for fold in (0, 1)]
        first_s, second_s = np.take(starts_s, of_row, axis=1) + second_of_day % 3600
        latest_s = np.maximum(np.maximum.accumulate(first_s), self._latest_s)
        is_back = (first_s < second_s) & (first_s < latest_s - _MAX_DISORDER_S)
        has_stepped = np.logical_or.accumulate(is_back)
        times_s: Array = np.where(has_stepped, np.fmax(first_s, second_s), first_s)
        self._latest_s = times_s[-1]
        return times_s
