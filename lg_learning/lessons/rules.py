"""A rule that a retry taught: its words, and which other rules it cannot hold together with."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

TEMPLATES = {
    "case": "write {arg} in {detail}",
    "prefix": 'write {arg} with the prefix "{detail}"',
    "some_prefix": "give {arg} with its prefix",
    "no_prefix": "write {arg} without a prefix",
    "digits_only": "write {arg} as digits only",
    "suffix": 'write {arg} with the suffix "{detail}"',
    "some_suffix": "give {arg} with its suffix",
    "no_suffix": "write {arg} without a suffix",
    "padded": "pad the number in {arg} with leading zeros to {detail} digits",
    "no_zeros": "write {arg} without leading zeros",
    "trimmed": "write {arg} without spaces around it",
    "separator": 'separate the parts of {arg} with "{detail}"',
    "no_separators": "write {arg} without spaces, dashes or other separators",
    "letters_then_digits": 'put "{detail}" between the letters and the digits of {arg}',
    "layout": "lay {arg} out as {detail} (A is a letter, 9 a digit)",
    "time": "write {arg} as {detail}",
    "epoch": "give {arg} as a Unix time in {detail}",
    "swapped": "swap the day and the month in {arg}",
    "bare_number": "write {arg} as a plain number, with no symbol, unit or thousands separator",
    "decimals": "write {arg} with {detail} decimal places",
    "rounded": "pass {arg} as a whole number",
    "unit": "give {arg} {detail}",
    "decimal_mark": 'use "{detail}" as the decimal mark in {arg}',
    "sign": "give {arg} as a {detail} number",
    "type": "pass {arg} as {detail}",
    "joined": 'pass {arg} as one string, joined with "{detail}"',
    "order": "put {arg} in {detail} order",
    "code": "write {arg} as {detail}",
    "accepted": "use the tool's own keywords for {arg} (it has accepted {detail})",
    "add": "include {arg}",
    "drop": "leave out {arg}",
    "renamed": "use the argument {detail}, not {arg}",
    "first": "call {detail} first",
    "looked_up": "get {arg} from {detail} first",
    "instead": "call {detail} instead",
    # In these, `path` is the name that failed inside a command or query.
    "table": "`{arg}` {does} not exist; `{detail}` does",
    "column": "`{arg}` {does} not exist; `{detail}` does",
    "program": "use `{detail}`, not `{arg}`",
    "word": "use `{detail}`, not `{arg}`",
    "no_program": "leave out `{arg}`, which is not installed",
}
# No rule on the left holds together with one on the right. Nor do two details of one rule.
_OPPOSITES = [
    ("prefix some_prefix", "no_prefix digits_only"),
    ("suffix some_suffix", "no_suffix digits_only bare_number"),
    ("padded", "no_zeros"),
    ("separator letters_then_digits layout", "no_separators digits_only"),
    ("time swapped", "epoch"),
    ("unit", "rounded decimals"),
    ("rounded", "decimals"),
    ("type", "joined"),
    ("add", "drop"),
]
_REPLACEMENTS = ("renamed", "table", "column", "program", "word")
_ADDITIVE = ("accepted", "first", "looked_up")

_MARKER = re.compile(r"[A-Z]{1,4}[-_:#/]?|[a-z]{1,4}[-_:]|[^\w\s]{1,2}|\.[A-Za-z]{2,4}|https?://")
_IN_SQL = ("table", "column")
_IN_TEXT = (*_IN_SQL, "program", "word", "no_program")
_NAMING = (*_IN_TEXT, *_ADDITIVE, "instead", "add", "drop")
_MAX_KEYWORDS = 8


class Rule(NamedTuple):
    """What a retry changed.

    Attributes:
        path: The argument, such as `flights[].date`.
        name: A key of `TEMPLATES`.
        detail: What fills the template in.
        condition: When the rule holds, such as "when path is /charges". Empty if always.
    """

    path: str
    name: str
    detail: str = ""
    condition: str = ""

    @property
    def quotes_the_agent(self) -> bool:
        """Whether it holds a word that the agent wrote, other than a marker such as "#" or "ORD-"."""
        return self.name in _NAMING or (
            self.name in ("prefix", "suffix") and not _MARKER.fullmatch(self.detail)
        )

    @property
    def is_about_text(self) -> bool:
        """Whether it is about a name inside a command or query, and not about an argument."""
        return self.name in _IN_TEXT

    @property
    def key(self) -> str:
        """What the rule is about. A replacement is about the name that it recommends."""
        subject = self.detail if self.name in _REPLACEMENTS else self.path
        return f"{self.name} {subject.casefold() if self.name in _IN_SQL else subject} {self.condition}"

    @property
    def contradicted(self) -> list[str]:
        """The keys under which every other rule is wrong, now that this one has worked."""
        if self.name in _REPLACEMENTS:
            return [self._replace(detail=self.path).key]
        names = [] if self.name in _ADDITIVE else [self.name]
        for sides in _OPPOSITES:
            left, right = map(str.split, sides)
            names += right if self.name in left else left if self.name in right else ()
        return [self._replace(name=name).key for name in names]

    def contradicts(self, other: "Rule") -> bool:
        return self != other and other.key in self.contradicted


def sentences(rules: Iterable[Rule]) -> list[str]:
    """The rules in words. Keywords for one argument share a sentence, as do wrong guesses at one SQL name."""
    groups: dict[Rule | str, list[Rule]] = defaultdict(list)
    for rule in rules:
        groups[rule.key if rule.name in (*_IN_SQL, "accepted") else rule].append(rule)
    spelled_out = {(group[0].path, f"some_{group[0].name}") for group in groups.values()}
    found = []
    for group in groups.values():
        rule = group[0]
        if (rule.path, rule.name) not in spelled_out:
            paths = sorted({each.path.removesuffix("[]") or "the input" for each in group})
            keywords = sorted(each.detail for each in group)[:_MAX_KEYWORDS]
            text = TEMPLATES[rule.name].format(
                arg="`, `".join(paths),
                does="do" if len(paths) > 1 else "does",
                detail=", ".join(keywords) if rule.name == "accepted" else rule.detail,
            )
            text = f"{rule.condition}, {text}" if rule.condition else text
            found.append(f"{text[0].upper()}{text[1:]}.")
    return found
