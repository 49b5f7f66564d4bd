"""Finds the retry that made a failed call work, and the rules that follow from what it changed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from lg_learning.learning.language import values
from lg_learning.learning.language.names import is_ordinary
from lg_learning.learning.language.scrubbing import Scrubber
from lg_learning.learning.lessons import failures
from lg_learning.learning.lessons.tools import formats
from lg_learning.trace import ToolCall, Trace

_CANDIDATES = 10
_MAX_ITEMS = 20
_QUOTING = ("prefix", "suffix", "accepted")
_MARKER = re.compile(r"[A-Z]{1,4}[-_:#/]?|[a-z]{1,4}[-_:]|[^\w\s]{1,2}|\.[a-z]{2,4}|https?://")
_CALLING_CODE = re.compile(r"(?:\+|00)[1-9]\d{0,2}\W?")


class Rule(NamedTuple):
    path: str
    name: str
    detail: str = ""

    @property
    def arguments(self) -> list[str]:
        """The arguments that it names."""
        return list(filter(None, (self.path, self.detail if self.name == "renamed" else "")))

    @property
    def quotes_a_value(self) -> bool:
        """Whether its detail is a piece of a value, and more than a marker such as "#" or "ORD-"."""
        return self.name == "accepted" or (self.name in _QUOTING and not _MARKER.fullmatch(self.detail))

    @property
    def may_be_personal(self) -> bool:
        """Whether it quotes a piece of someone's number or name, which only others can show to be fixed."""
        return self.quotes_a_value and values.is_personal_key(self.path) and not self.detail.startswith("@")


@dataclass
class Outcome:
    rules: list[Rule] = field(default_factory=list)
    retried: bool = False
    passed: bool = False
    """The same call worked later, with nothing done in between."""


class _Difference(NamedTuple):
    path: str
    old: Any
    new: Any
    rules: list[Rule]
    """Empty if it is simply another value."""


def outcome(thread: Sequence[Trace], failed: ToolCall, scrubber: Scrubber) -> Outcome:
    """What became of a failed call, in its run and the later runs of its thread."""
    earlier, later = _around(thread, failed)
    if failures.is_unknown_tool(failed):
        return _other_tool(failed, later)
    retries = [call for call in later if call.name == failed.name][:_CANDIDATES]
    if not retries:
        return Outcome()
    compared = [(retry, list(_differences(failed.input, retry.input, ""))) for retry in retries]
    retry, differences = min(compared, key=lambda each: _distance(each[1]))
    between = [call for call in later[: _index(later, retry)] if call.name != failed.name]
    text = failures.message(failed)
    if not differences:
        first = _prerequisite(text, between, earlier)
        return Outcome([Rule("", "first", first)] if first else [], retried=True, passed=not first)
    blamed = [each for each in differences if _is_blamed(each, text)]
    reformatted = [each for each in differences if each.rules]
    if not blamed and not reformatted and len({each.path for each in differences}) > 2:
        return Outcome()  # Another call altogether.
    told = [message.text for trace in thread for message in trace.messages if message.role == "user"]
    told += (str(call.output) for call in (*earlier, *between))
    rules: dict[Rule, None] = {}
    for each in blamed or reformatted or differences:
        sources = [] if _was_looked_up(each.old, earlier) else between
        for rule in _explain(each, text, sources, blamed=bool(blamed)):
            if rule.may_be_personal and _is_own(rule, str(each.new), text, " ".join(told)):
                rule = Rule(rule.path, f"some_{rule.name}")
            if _is_general(rule, scrubber):
                rules[rule] = None
    return Outcome(list(rules)[:8], retried=True)


def _around(thread: Sequence[Trace], failed: ToolCall) -> tuple[list[ToolCall], list[ToolCall]]:
    """The calls that worked before the failure, and those that the model made once it had seen it."""
    earlier: list[ToolCall] = []
    later: list[ToolCall] = []
    seen = False
    for trace in thread:
        here = any(call is failed for call in trace.tool_calls)
        for call in trace.tool_calls:
            seen = seen or call is failed
            parallel = (
                here and call.step is not None and (call.step, call.agent) == (failed.step, failed.agent)
            )
            if call.error is None and call.skipped is None and not parallel:
                (later if seen else earlier).append(call)
    return earlier, later


def _index(calls: Sequence[ToolCall], wanted: ToolCall) -> int:
    return next(index for index, call in enumerate(calls) if call is wanted)


def _distance(differences: Sequence[_Difference]) -> int:
    """A call that says the same in another form is the retry, even if a different call came sooner."""
    forms = [
        any(rule.name not in ("fewer", "more", "add", "drop") for rule in each.rules) for each in differences
    ]
    return 0 if all(forms) else 1 if any(forms) else 2


def _other_tool(failed: ToolCall, later: Sequence[ToolCall]) -> Outcome:
    def likeness(call: ToolCall) -> float:
        passed = [{str(value) for _, value in values.leaves(each.input)} for each in (failed, call)]
        return SequenceMatcher(None, failed.name, call.name).ratio() + bool(passed[0] & passed[1]) / 2

    best = max(later[:3], key=likeness, default=None)
    return (
        Outcome([Rule("", "instead", best.name)], retried=True)
        if best and likeness(best) >= 0.5
        else Outcome()
    )


def _prerequisite(text: str, between: Sequence[ToolCall], earlier: Sequence[ToolCall]) -> str | None:
    words = set(values.name_words(text))
    named = [
        call for call in between if words & {word for word in values.name_words(call.name) if len(word) > 3}
    ]
    new = [call for call in between if all(call.name != each.name for each in earlier)]
    return next((calls[-1].name for calls in (named, new) if calls), None)


def _differences(old: Any, new: Any, path: str) -> Iterator[_Difference]:
    def found(*changes: formats.Change) -> _Difference:
        return _Difference(path, old, new, [Rule(path, *change) for change in changes])

    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _field_differences(old, new, path)
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield found(("fewer" if len(new) < len(old) else "more", ""))
        elif sorted(map(str, old)) == sorted(map(str, new)):
            yield found(("order", "ascending" if new == sorted(new, key=str) else "another"))
            return
        gone, came = (
            [item for item in one[:_MAX_ITEMS] if item not in other]
            for one, other in ((old, new), (new, old))
        )
        for before, after in zip(gone, came, strict=False):
            yield from _differences(before, after, f"{path}[]")
    elif isinstance(old, list) and isinstance(new, str) and len(old) > 1 and (glue := _glue(old, new)):
        yield found(("joined", glue))
    elif isinstance(old, dict | list) or isinstance(new, dict | list):
        yield found(("type", formats.type_name(new)))
    else:
        yield found(*formats.rewritten(old, new))


def _glue(items: list[Any], joined: str) -> str | None:
    return next((glue for glue in (",", ", ", ";", "|", " ") if glue.join(map(str, items)) == joined), None)


def _field_differences(old: dict[str, Any], new: dict[str, Any], path: str) -> Iterator[_Difference]:
    old, new = ({key: value for key, value in each.items() if value not in (None, "")} for each in (old, new))
    added = [key for key in new if key not in old]
    for key, value in old.items():
        where = values.child(path, key)
        if key in new:
            yield from _differences(value, new[key], where)
        elif moved := next(
            (name for name in added if values.plain(str(new[name])) == values.plain(str(value))), None
        ):
            added.remove(moved)
            yield _Difference(where, value, value, [Rule(where, "renamed", values.child(path, moved))])
            yield from _differences(value, new[moved], values.child(path, moved))
        else:
            yield _Difference(where, value, None, [Rule(where, "drop")])
    for key in added:
        where = values.child(path, key)
        flag = [Rule(where, "set", str(new[key]).lower())] if isinstance(new[key], bool) else []
        yield _Difference(where, None, new[key], flag or [Rule(where, "add")])


def _was_looked_up(value: Any, earlier: Sequence[ToolCall]) -> bool:
    """If the value that failed came from a tool as well, looking it up is not what was missing."""
    return len(str(value or "")) > 2 and any(
        values.mentions(str(call.output), str(value)) for call in earlier
    )


def _is_blamed(difference: _Difference, text: str) -> bool:
    """Whether the error names the argument or its value."""
    said = {word.removesuffix("s") for word in values.name_words(text)}
    key = [word.removesuffix("s") for word in values.name_words(values.last_key(difference.path))]
    if key and (said.issuperset(key) or any(len(word) > 3 and word in said for word in key)):
        return True
    old = str(difference.old)
    kind = [word.removesuffix("s") for word in values.name_words(old) if word.isalpha()]
    return (len(old) > 1 and values.mentions(text, old)) or (len("".join(kind)) > 3 and said.issuperset(kind))


def _explain(
    difference: _Difference, text: str, between: Sequence[ToolCall], *, blamed: bool
) -> Iterator[Rule]:
    path, old, new, rules = difference
    spelled = str(new)
    is_number = isinstance(new, int | float) and not isinstance(new, bool)
    stated = not isinstance(new, bool | None) and values.mentions(text, spelled) and str(old) != spelled
    if stated and is_number and formats.amount(old) != new:
        yield Rule(path, "stated")  # From 10,000 down to a stated limit of 100 is no change of unit.
        return
    if stated:  # The error gave the whole value, so a piece of it is no convention.
        rules = [rule for rule in rules if not rule.quotes_a_value or rule.detail.startswith("@")]
    yield from rules
    if rules and rules[0].name != "add":
        return
    source = next(
        (call for call in between if len(spelled) > 2 and values.mentions(str(call.output), spelled)), None
    )
    if source and not values.mentions(str(source.input), spelled):
        yield Rule(path, "looked_up", source.name)
    elif isinstance(new, bool):
        yield Rule(path, "set", spelled.lower())
    elif stated:
        yield Rule(path, "listed")
    elif is_number:
        if (before := formats.amount(old)) is not None:
            yield Rule(path, "smaller" if new < before else "larger")
    elif isinstance(new, str):
        refused = failures.refuses_value(text) or (blamed and not values.count_digits(str(old)))
        form = formats.code_form(new)
        if refused and form and form != formats.code_form(str(old)):
            yield Rule(path, "code", form)
        is_keyword = re.fullmatch(r"[\w./+-]{1,24}", new) and values.count_digits(new) <= 2
        if refused and is_keyword and not values.is_personal_key(path):
            yield Rule(path, "accepted", new)
        if old is not None:
            yield Rule(path, "other")


def _is_own(affix: Rule, value: str, error: str, told: str) -> bool:
    """Whether the affix is the user's and not the tool's, as an area code is, which neighbours share too.

    `told` is what the user and other tools had said.
    """
    if _CALLING_CODE.fullmatch(affix.detail):
        return False
    if values.count_digits(affix.detail) > 2 and not values.mentions(error, affix.detail):
        return True
    parts = {part for part in values.name_words(affix.detail) if not is_ordinary(part)}
    given = values.plain(value) in values.plain(told) or not parts.isdisjoint(values.name_words(told))
    return bool(parts) and given


def _is_general(rule: Rule, scrubber: Scrubber) -> bool:
    """Whether the rule is free of one user's details, and of names that are really text."""
    names = rule.path + (rule.detail if rule.name in ("renamed", "first", "looked_up", "instead") else "")
    if not re.fullmatch(r"[\w.\[\]-]{0,120}", names) or len(rule.detail) > 64:
        return False
    if rule.name in _QUOTING:
        known = any(span.sure or span.kind != "name" for span in scrubber.spans(rule.detail))
        return not known and values.count_digits(rule.detail) <= 3
    return values.count_digits(rule.path) <= 2
