"""Reads the numbers in a text, with their signs, currencies and units."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

import regex
from unicode_rbnf import RbnfEngine

# A unit that is not listed is not compared. "Pound" is both money and weight, so those count as one unit.
_UNITS = {
    "$": r"\$|usd|cad|aud|d[oó]ll?ar\w*|bucks?",
    "€": r"€|eur|euros?|евро",
    "£": r"£|gbp|pounds?|quid|lbs?",
    "¥": r"¥|jpy|cny|yen|yuan|円|元",
    "₹": r"₹|inr|rupees?",
    "%": r"%|per ?cent",
    "°C": r"° ?c|℃|(?:degrees )?celsius",
    "°F": r"° ?f|℉|(?:degrees )?fahrenheit",
    "km": r"kms?|kil[oó]m\w+|км",
    "mi": r"mi|miles?|millas?|meilen?",
    "m": r"m|met(?:er|re|ro)s?",
    "cm": r"cm|centim\w+",
    "mm": r"mm|millim\w+",
    "ft": r"ft|feet",
    "kg": r"kgs?|kilos?|kilogram\w*|кг",
    "g": r"g|gram\w*|г",
    "mg": r"mg|mill?igram\w*|мг",
    "µg": r"[µμ]g|mcg|microgram\w*",
    "l": r"l|lit(?:er|re|ro)s?",
    "ml": r"ml|millilit\w+",
    **{f"{size}B": f"{size}i?b" for size in "KMGT"},
    **{span: f"{span}s?" for span in ("minute", "hour", "day", "week", "month", "year")},
}
_UNIT = "|".join(f"({spelled})" for spelled in _UNITS.values())
_END = r"(?![\p{Latin}\p{Cyrillic}])"
_A_UNIT = regex.compile(rf"(?<![\p{{Latin}}\p{{Cyrillic}}])(?:{_UNIT}|\p{{Sc}}){_END}", regex.IGNORECASE)
_SCALES = {"k": 1e3, "thousand": 1e3, "万": 1e4, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_QUANTITY = regex.compile(
    r"(?P<minus>(?<![^\s(:=\"])[-−](?=[\d\p{Sc}])|\bminus )?(?:(?P<currency>\p{Sc}) ?)?"
    r"(?P<number>\d+(?:[.,]\d+)*)(?P<groups>(?:[ \xa0\u202f]\d{3}(?!\d))*)"
    rf"(?:(?= ?(?P<scale>{'|'.join(_SCALES)}){_END})(?: ?(?!m\b)(?:{'|'.join(_SCALES)}))?)?"
    rf"(?:[ \xa0-]?(?P<unit>(?:{'|'.join(_UNITS.values())}|\p{{Sc}})(?!\d){_END}))?",
    regex.IGNORECASE,
)
_NOTATIONS = {
    (point, mark): regex.compile(rf"\d+(?:(?:[{mark}]\d\d)*[{mark}]\d{{3}})*(?:[{point}]\d+)?")
    for point, mark in [(".", ","), (",", ".")]
}
_MAX_DIGITS = 15  # A float holds no more exactly.


@dataclass(frozen=True)
class Quantity:
    """A number as it stands in a text."""

    text: str
    values: frozenset[float]
    """What it may mean: 1,500 is 1500 or 1.5, and 2k is 2 or 2000."""
    negative: bool
    unit: str | None

    @property
    def is_money(self) -> bool:
        return self.unit is not None and unicodedata.category(self.unit[0]) == "Sc"


def quantities(text: str) -> list[Quantity]:
    """Every number in the text that is written in digits."""
    found = []
    for match in _QUANTITY.finditer(text):
        values = _readings(match["number"])
        if groups := match["groups"].split():  # 10 000 is one number or two.
            values |= _readings("".join([match["number"], *groups])) | set(map(float, groups))
        if scale := match["scale"]:
            values |= {round(value * _SCALES[scale.lower()], 6) for value in values}
        unit = next(iter(units_in(match["currency"] or match["unit"] or "")), None)
        found.append(Quantity(match[0].strip(), frozenset(values), bool(match["minus"]), unit))
    return found


def _readings(number: str) -> set[float]:
    """The values of a number with a decimal point and with a decimal comma, or else those of its parts."""
    found = set()
    for (point, thousands), pattern in _NOTATIONS.items():
        if pattern.fullmatch(number):
            found.add(number.replace(thousands, "").replace(point, "."))
    parts = found or regex.split("[.,]", number)
    return {float(part) if len(part) <= _MAX_DIGITS or "." in part else int(part[:1000]) for part in parts}


def units_in(text: str) -> set[str]:
    """The currencies and units that the text names, each in one spelling."""
    names = list(_UNITS)
    return {names[match.lastindex - 1] if match.lastindex else match[0] for match in _A_UNIT.finditer(text)}


@lru_cache(maxsize=256)
def spellings(number: int) -> frozenset[str]:
    """The number in words, in each language that Unicode has rules for."""
    found: set[str] = set()
    for engine in _engines():
        with suppress(Exception):  # Each language's rules end at some size.
            found.update(engine.format_number(number).text_by_ruleset.values())
    # Danish "to" and Turkish "on" would be found in any English text.
    return frozenset(word for word in found if len(word) > 2 or not word.isascii())


@cache
def _engines() -> list[RbnfEngine]:
    return [RbnfEngine.for_language(language) for language in RbnfEngine.get_supported_languages()]
