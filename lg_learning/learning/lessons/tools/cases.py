"""A failure as it is kept, and the lesson that follows from several."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from lg_learning.learning.language.values import digest, mentions, name_words
from lg_learning.learning.lessons.sharing.sightings import Sighting
from lg_learning.learning.lessons.tools import grouping, phrasing
from lg_learning.learning.lessons.tools.error_wording import ErrorWording, Token
from lg_learning.learning.lessons.tools.retries import Rule
from lg_learning.stores.declaration import Data

_MAX_RULES = 10
_PER_VARIANT = 6
_PER_VOTER = 10
_PER_KIND = 80
_GUESSES = ("other", "smaller", "larger", "fewer", "more", "stated", "listed")
_OPPOSITES = {
    "smaller": "larger",
    "larger": "smaller",
    "fewer": "more",
    "more": "fewer",
    "times": "divided",
    "divided": "times",
}


@dataclass
class Case:
    """It holds no argument values, and none of the error's echoes."""

    tool: str
    wording: ErrorWording
    rules: list[Rule]
    subjects: list[str]
    unknown_tool: bool = False
    parameters: Collection[str] = ()
    """The names that the tool declares, if they are known."""

    def to_detail(self) -> dict[str, Any]:
        return {
            "tool": self.tool,
            "unknown_tool": self.unknown_tool,
            "shape": self.wording.shape,
            "variant": digest(self.wording.shape, *sorted(self.rules)),
            "tokens": [tuple(token) for token in self.wording.tokens],
            "paths": self.wording.paths,
            "rules": [tuple(rule) for rule in self.rules],
            "subjects": self.subjects,
            "declared": [name for rule in self.rules for name in rule.arguments if self._is_declared(name)],
        }

    def _is_declared(self, path: str) -> bool:
        """Whether the name is the tool's own, where any other may be a caller's text."""
        name = path.removesuffix("[]")
        return name in self.parameters if self.parameters else "." not in name and len(name_words(name)) <= 3


def wording_of(sighting: Sighting) -> ErrorWording:
    return ErrorWording([Token(*token) for token in sighting.detail["tokens"]], sighting.detail["paths"])


def kind_among(wording: ErrorWording, known: Sequence[Sighting]) -> str | None:
    """The kind that an error belongs to, if one of the tool's sightings is like it."""
    shapes = {each.detail["shape"]: each for each in known}
    if wording.shape in shapes:
        return shapes[wording.shape].kind
    alike = (each for each in list(shapes.values())[:50] if grouping.same_kind(wording, wording_of(each)))
    return next((each.kind for each in alike), None)


def surplus(sample: Sequence[Sighting], needed: int) -> list[Sighting]:
    """The sightings that add nothing to newer ones. No voter can crowd out the others, or a rare rule."""
    extra: list[Sighting] = []
    variants: dict[str, set[str]] = defaultdict(set)
    per_voter: Counter[str] = Counter()
    for each in sample:
        voters = variants[each.detail["variant"]]
        full = len(voters) >= max(_PER_VARIANT, needed) or per_voter.total() >= max(_PER_KIND, needed)
        if each.voter in voters or per_voter[each.voter] >= _PER_VOTER or full:
            extra.append(each)
        else:
            voters.add(each.voter)
            per_voter[each.voter] += 1
    return extra


def lesson(sample: Sequence[Sighting], needed: int, public: str = "") -> Data:
    """The lesson from these sightings. It repeats only what `needed` voters have in common.

    `public` is text that was shared already, which any one voter may repeat.
    """
    first = sample[0].detail
    rules = _agreed_rules(sample, needed, public)
    if first["unknown_tool"]:
        return phrasing.unknown_tool(first["tool"], rules)
    wordings = grouping.common_wordings([(each.voter, wording_of(each)) for each in sample], needed, public)
    return phrasing.lesson(first["tool"], wordings, rules)


def _agreed_rules(sample: Sequence[Sighting], needed: int, public: str) -> list[Rule]:
    support: dict[Rule, set[str]] = defaultdict(set)
    passed: dict[str, set[str]] = defaultdict(set)
    for each in sample:
        rules = [Rule(*rule) for rule in each.detail["rules"]]
        for rule in rules:
            support[rule].add(each.voter)
        for path in (*each.detail["paths"], *(name for rule in rules for name in rule.arguments)):
            passed[path].add(each.voter)
    common = {name for each in sample for name in each.detail["declared"]}
    common |= {path for path, voters in passed.items() if len(voters) >= needed or mentions(public, path)}

    def rivals(rule: Rule) -> int:
        """The most voters behind a rule that cannot hold together with this one."""
        opposite = _OPPOSITES.get(rule.name)
        return max(
            (
                len(voters)
                for other, voters in support.items()
                if other.path == rule.path
                and other != rule
                and (
                    other.name == opposite
                    or (other.name == rule.name and rule.name not in ("accepted", "type"))
                )
            ),
            default=0,
        )

    kept: dict[Rule, None] = {}
    # By support and then by name, so that a lesson's text does not change with each new sighting.
    for rule in sorted(support, key=lambda each: (-min(len(support[each]), 3), each)):
        votes = len(support[rule])
        private = rule.quotes_a_value and votes < needed and not mentions(public, rule.detail)
        if rule.name == "accepted" and votes < 2 and any(each[:2] == (rule.path, "code") for each in support):
            continue  # One code of many, such as an airport's, would be copied as if it were the only one.
        if not common.issuperset(rule.arguments):
            if rule.name == "renamed" and rule.detail in common:
                kept[Rule(rule.detail, "add")] = None
            continue
        alone = votes < 2 and not mentions(public, rule.detail)
        varies = votes <= rivals(rule) or (rule.may_be_personal and (alone or rivals(rule) > 0))
        if rule.name in ("prefix", "suffix") and (varies or private):
            kept[Rule(rule.path, f"some_{rule.name}")] = None
        elif rule.name in _OPPOSITES and votes <= rivals(rule):
            kept[Rule(rule.path, "other")] = None
        elif votes >= rivals(rule) and not private:
            kept[rule] = None
    return [rule for rule in kept if not _is_implied(rule, list(kept))][:_MAX_RULES]


def _is_implied(rule: Rule, rules: Sequence[Rule]) -> bool:
    names = {other.name for other in rules if other.path == rule.path and other != rule}
    if rule.name == "other":
        return bool(names)
    if rule.name in _GUESSES:
        return bool(names - set(_GUESSES)) or (rule.name in ("smaller", "larger") and "stated" in names)
    return rule.name.removeprefix("some_") in names and rule.name.startswith("some_")
