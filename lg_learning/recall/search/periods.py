"""The stretches of time that a query names, such as "in May", "3 June 2023" or "last week"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

from lg_learning import clock
from lg_learning.text import MONTHS

Period = tuple[datetime, datetime]

_MONTHS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
_MONTH = "|".join([*MONTHS, *_MONTHS, "sept"])
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_WRITTEN = re.compile(
    rf"\b(?:(in|of|during|since|last|early|late|mid)[ -])?(?:{_DAY} (?:of )?)?({_MONTH})\b\.?"
    rf"(?: {_DAY}\b)?(?:,? ?(\d{{4}})\b)?"
)
_ISO = re.compile(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b")
_YEAR = re.compile(r"\b(?:in|of|during|summer|autumn|fall|winter|spring) ((?:19|20)\d\d)\b")
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_RELATIVE = re.compile(
    rf"\b(?:yesterday|last (week|month|year)|(\d\d?|{'|'.join(_COUNTS)}) (day|week|month|year)s? ago)\b"
)
_HINT = re.compile(rf"\d{{4}}|yesterday|last | ago|\b(?:{_MONTH})\b")
_TOLD_WITHIN = timedelta(days=7)  # People tell of a thing some days after it happened.
_YEARS_BACK = 10
_ONE_DAY = timedelta(days=1)


def named_in(folded: str) -> list[list[Period]]:
    """For each way in which the text narrows the time down, the periods that fit it."""
    if not _HINT.search(folded):
        return []
    now = clock.now()
    months: list[Period] = []
    days: list[Period] = []
    for year, month, day in _dates(folded):
        for each in [year] if year else range(now.year - _YEARS_BACK, now.year + 1):
            with suppress(ValueError, OverflowError):
                start = datetime(each, month, 1, tzinfo=UTC)
                months.append((start, start + relativedelta(months=1) + _TOLD_WITHIN))
                if day:
                    start = start.replace(day=day)
                    days.append((start - _ONE_DAY, start + _ONE_DAY + _TOLD_WITHIN))
    if not months:
        years = [datetime(int(year), 1, 1, tzinfo=UTC) for year in _YEAR.findall(folded)]
        months = [(start, start + relativedelta(years=1) + _TOLD_WITHIN) for start in years]
    return [each for each in (months, days, [*_relative(folded, now)]) if each]


def _dates(folded: str) -> Iterator[tuple[int, int, int]]:
    for lead, day_before, month, day_after, year in _WRITTEN.findall(folded):
        if lead or day_before or day_after or year:  # Alone, "may" and "march" are verbs and "april" a name.
            yield int(year or 0), _MONTHS[month[:3]], int(day_before or day_after or 0)
    for year, month, day in _ISO.findall(folded):
        yield int(year), int(month), int(day or 0)


def _relative(folded: str, now: datetime) -> Iterator[Period]:
    for last, count, unit in _RELATIVE.findall(folded):
        step = relativedelta(**{f"{last or unit or 'day'}s": 1})  # type: ignore[arg-type]
        middle = now - step * (int(count) if count.isdigit() else _COUNTS.get(count, 1))
        # Wide, since neither the user's time zone nor the day that their week starts on is known.
        margin = (middle + step - middle) * 0.9
        yield middle - margin, middle + margin
