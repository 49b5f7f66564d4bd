"""Reads dates: the API's arguments, the times in imported logs, and the periods that a query names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from dateutil import parser, tz
from dateutil.relativedelta import relativedelta

from lg_learning.errors import InvalidInputError
from lg_learning.runtime import clock
from lg_learning.text.tokens import MONTHS

DateOrder = Literal["dmy", "mdy", "ymd"]
Period = tuple[datetime, datetime]

# Times in logs.
_NUMBER = re.compile(r"\d{9,}(\.\d+)?")
_NUMERIC_DATE = re.compile(r"(?<![\d:.+/-])(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?![\d:])")
# dateutil reads "GMT+2" as POSIX does, west of Greenwich. JavaScript adds the zone's name in brackets.
_ZONE_NOISE = re.compile(r"(GMT|UTC) ?(?=[+-]\d)| \([^)]*\)$")
_HOURS_EAST = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_HOURS_EAST |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 2))  # noqa: DTZ001
_NANOSECOND_DIGITS = 19
_EARLIEST = datetime(1980, 1, 1, tzinfo=UTC)

# Periods in queries.
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, 1)}
MONTH_NAME = "|".join([*MONTHS, "sept", *_MONTH_NUMBERS])
"""A pattern for the English names of months and their abbreviations, in lower case."""
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_DATE_IN_WORDS = re.compile(
    rf"\b(?:(in|of|during|since|last|early|late|mid)[ -])?(?:{_DAY} (?:of )?)?({MONTH_NAME})\b\.?"
    rf"(?: {_DAY}\b)?(?:,? ?(\d{{4}})\b)?"
)
_ISO_DATE = re.compile(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b")
_YEAR = re.compile(r"\b(?:in|of|during|summer|autumn|fall|winter|spring) ((?:19|20)\d\d)\b")
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_RELATIVE = re.compile(
    rf"\b(?:yesterday|last (week|month|year)|(\d\d?|{'|'.join(_COUNTS)}) (day|week|month|year)s? ago)\b"
)
_MAY_NAME_A_PERIOD = re.compile(rf"\d{{4}}|yesterday|last | ago|\b(?:{MONTH_NAME})\b")
_MENTION_DELAY = timedelta(days=7)  # People often mention an event some days after it happened.
_YEARS_BACK = 10
_ONE_DAY = timedelta(days=1)


def parse_time(value: clock.When) -> datetime:
    """Read an API argument: a datetime, a date, ISO 8601 text or epoch seconds. The default zone is UTC."""
    return parse_local_time(value).astimezone(UTC)


def parse_local_time(value: clock.When) -> datetime:
    """As `parse_time`, but the result keeps the UTC offset that it was given with."""
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return clock.from_seconds(value)
        text = value.isoformat() if isinstance(value, date) else str(value)
        return _with_offset(datetime.fromisoformat(text), UTC)
    except (ValueError, TypeError, OverflowError, OSError) as error:
        raise InvalidInputError(f"{value!r} is not a time: give a datetime or ISO 8601 text.") from error


def parse_end(value: clock.When) -> datetime:
    """Read an `until`. A day with no time of day holds through that day, in UTC."""
    moment = parse_time(value)
    with suppress(ValueError, OverflowError):
        if not isinstance(value, int | float):
            return parse_time(date.fromisoformat(str(value)) + _ONE_DAY)
    return moment


def time_zone(name: str) -> ZoneInfo:
    """The zone with this IANA name. Raises `InvalidInputError` if there is none."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise InvalidInputError(f"{name!r} is not a time zone, as Europe/Paris is.") from error


def offset_minutes(moment: datetime) -> int:
    """The minutes by which a time's clock is ahead of UTC."""
    return (moment.utcoffset() or timedelta()) // timedelta(minutes=1)


@dataclass(frozen=True)
class DateReader:
    """Reads times in the formats that logs use. An ambiguous time is refused, never guessed."""

    order: DateOrder | None = None
    zone: tzinfo = UTC
    """The zone of times that do not state one."""

    @classmethod
    def checked(cls, order: DateOrder | None, timezone: str | None) -> Self:
        """A reader for the `date_order` and `timezone` that a user gave, which are validated."""
        if order not in (None, "dmy", "mdy", "ymd"):
            raise InvalidInputError(f"date_order must be dmy, mdy or ymd, not {order!r}.")
        return cls(order, time_zone(timezone) if timezone else UTC)

    def read(self, value: Any) -> datetime:
        """The time with its offset. Raises `InvalidInputError` if unreadable, ambiguous or implausible."""
        try:
            moment = self._parse_value(value.strip() if isinstance(value, str) else value)
            moment = _with_offset(moment, self.zone)
        except InvalidInputError:
            raise
        except (ValueError, TypeError, OverflowError, OSError) as error:
            raise InvalidInputError(
                f"{_shown(value)} is not a time. Write it as 2025-03-04T09:30Z."
            ) from error
        if not _EARLIEST <= moment <= clock.now() + timedelta(days=366):
            raise InvalidInputError(f"The time {_shown(value)} would be in the year {moment.year}.")
        return moment

    def _parse_value(self, value: Any) -> datetime:
        if isinstance(value, datetime):
            return value
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise TypeError
        if isinstance(value, str) and not _NUMBER.fullmatch(value):
            return self._parse_text(value)
        digits = str(int(float(value)))
        if len(digits) in (8, 12, 14) and digits[:2] in ("19", "20"):  # As 20250304, with or without a time.
            return self._parse_text(digits if len(digits) == 8 else f"{digits[:8]}T{digits[8:]}")
        seconds = float(value)
        while abs(seconds) > 1e11:  # Milliseconds, microseconds or nanoseconds.
            seconds /= 1000
        return clock.from_seconds(seconds)

    def _parse_text(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if len(text) > 100 or text.isdecimal():
            raise ValueError
        plain = _NUMERIC_DATE.sub(lambda hit: self._to_iso(text, *hit.groups()), _ZONE_NOISE.sub("", text), 1)
        # A part that the text lacks is filled in from the default, and so differs.
        first, second = (parser.parse(plain, default=each, tzinfos=_zone) for each in _DEFAULTS)
        if first != second:
            raise InvalidInputError(f"The time {_shown(text)} lacks its day, month or year.")
        return first

    def _to_iso(self, text: str, first: str, second: str, last: str) -> str:
        """Rewrite a date such as 01/02/2024 in ISO 8601, if exactly one order of its parts is possible."""
        orders = {"dmy": (last, second, first), "mdy": (last, first, second)}
        orders |= {"ymd": (first, second, last)} if len(last) == 2 else {}
        found = set()
        for order, (year, month, day) in orders.items():
            with suppress(ValueError):
                moment = datetime(
                    int(year) + (2000 if len(year) < 4 else 0), int(month), int(day), tzinfo=UTC
                )
                found |= {moment.date().isoformat()} if self.order in (None, order) else set()
        if len(found) > 1:
            raise InvalidInputError(
                f"The date {_shown(text)} could be {' or '.join(sorted(found))}. Give date_order: dmy or mdy."
            )
        if not found:
            raise InvalidInputError(
                f"{_shown(text)} is not a date{f' in {self.order} order' if self.order else ''}."
            )
        return found.pop()


def span_time(value: Any) -> float | None:
    """A tracer's time in seconds since the epoch. Tracers write UTC, even where they state no zone."""
    if isinstance(value, str) and len(value) == _NANOSECOND_DIGITS and value.isdecimal():
        return int(value) / 1e9  # A fast path for OTLP, whose files hold millions of these.
    return DateReader().read(value).timestamp() if value and value != "0" else None


def _with_offset(moment: datetime, default_zone: tzinfo) -> datetime:
    """The time with a fixed offset. Times in one named zone would be compared by their clocks alone."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=default_zone)
    return aware.astimezone(UTC).astimezone(timezone(aware.utcoffset() or timedelta()))


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is None and name and name not in _HOURS_EAST:
        raise InvalidInputError(f"The time zone {name} is unknown or ambiguous. Write its offset, as +02:00.")
    if offset is None:
        return tz.tzoffset(name, _HOURS_EAST[name] * 3600) if name else None
    return tz.tzoffset(name, offset)


def _shown(value: Any) -> str:
    return repr(value)[:60]


def periods_in(folded: str) -> list[list[Period]]:
    """The periods that a lower-case query refers to, in groups: months or years, days, and relative times."""
    if not _MAY_NAME_A_PERIOD.search(folded):
        return []
    now = clock.now()
    months: list[Period] = []
    days: list[Period] = []
    for year, month, day in _named_dates(folded):
        for each in [year] if year else range(now.year - _YEARS_BACK, now.year + 1):
            with suppress(ValueError, OverflowError):
                start = datetime(each, month, 1, tzinfo=UTC)
                months.append((start, start + relativedelta(months=1) + _MENTION_DELAY))
                if day:
                    start = start.replace(day=day)
                    days.append((start - _ONE_DAY, start + _ONE_DAY + _MENTION_DELAY))
    if not months:
        years = [datetime(int(year), 1, 1, tzinfo=UTC) for year in _YEAR.findall(folded)]
        months = [(start, start + relativedelta(years=1) + _MENTION_DELAY) for start in years]
    return [each for each in (months, days, [*_relative_periods(folded, now)]) if each]


def _named_dates(folded: str) -> Iterator[tuple[int, int, int]]:
    """The year, month and day of each date in the text, with 0 for a part that is not given."""
    for lead, day_before, month, day_after, year in _DATE_IN_WORDS.findall(folded):
        if lead or day_before or day_after or year:  # Alone, "may" and "march" are verbs and "april" a name.
            yield int(year or 0), _MONTH_NUMBERS[month[:3]], int(day_before or day_after or 0)
    for year, month, day in _ISO_DATE.findall(folded):
        yield int(year), int(month), int(day or 0)


def _relative_periods(folded: str, now: datetime) -> Iterator[Period]:
    for last, count, unit in _RELATIVE.findall(folded):
        step = relativedelta(**{f"{last or unit or 'day'}s": 1})  # type: ignore[arg-type]
        middle = now - step * (int(count) if count.isdigit() else _COUNTS.get(count, 1))
        # Wide, since neither the user's time zone nor the day that their week starts on is known.
        margin = (middle + step - middle) * 0.9
        yield middle - margin, middle + margin
