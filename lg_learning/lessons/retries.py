"""Finds the retry that followed a failed call, and tells a fix from an override.

A fix asks for the same thing in another form. An override gets past a refusal: it adds or flips a switch,
adds an option, drops a condition, or changes a setting that the error did not call invalid. Overrides are
known by the shape of the change. An error's words can only clear a retry, so one in a language that the
patterns here lack leaves more to a reviewer, and never less.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from lg_learning.lessons import error_text, free_text
from lg_learning.lessons.formats import Change, changes_of_form, code_form
from lg_learning.lessons.rules import Rule
from lg_learning.storage.trace_cache import CachedTrace
from lg_learning.text import values
from lg_learning.text.tokens import name_words, word_set
from lg_learning.types import AgentDefinition, ToolCall

T = TypeVar("T")
_CANDIDATES = 10
_MAX_ITEMS = 20
_MAX_RULES = 8
_INVALID = re.compile(
    r"inv[aá]lid|unknown|unsupported|unrecogni[sz]ed|malformed|one of|\bformat|\biso\b|should be|expected"
    r"|not (?:an? )?(?:valid|supported|recogni[sz]ed)|must be (?:an? |written|\w+, |\w+ or )"
    r"|ungültig|unbekannt|ongeldig|non valid|no válid|inconnu|desconocid|недопустим|无效|無効",
    re.I,
)
_VAGUE = re.compile(
    r"\W*(?:(?:http )?4(?:00|22)\W*)?(?:bad request|invalid (?:input|value|argument|request))?\W*", re.I
)
_REQUIRED = "(?:required|missing)"
_UNEXPECTED = re.compile(r"unexpected|unknown|unrecogni[sz]ed|unsupported|extra|additional", re.I)
_KEYWORD = re.compile(r"[^\W\d][\w-]{0,23}")
_ROUTE = re.compile(r"(?:https?://[^/]+)?((?:/[\w{}-]+)+)/?(?:\?.*)?")
_ROUTE_KEYS = word_set("path url uri endpoint route")
_ID_STEP = re.compile(r"/(?!v\d+\b)[^/]*\d[^/]*")
_OPERATION_KEYS = word_set("action operation op resource endpoint")
_SWITCHES = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
# A change of scale, the words that name its unit, and how a rule says it.
_UNITS = [
    (
        "times",
        "100",
        r"\bc[eé]nt(?:s|avos?|imes?|imos?|esimi)?\b|pence|(?:minor|smallest)\b.{0,12}unit",
        "in cents",
    ),
    ("times", "100", r"per ?cent|prozent|%", "as a percentage"),
    ("divided", "100", r"fraction|ratio\b|\b0(?:\.0)? ?(?:and|to|-|\.\.) ?1\b", "as a fraction"),
    ("divided", "100", r"dollars|euros|pounds|major unit", "in whole currency units"),
    ("times", "1000 60000", r"milli ?se[ckg]|\bms\b", "in milliseconds"),
    ("times", "60 3600 86400", r"\bse(?:cond|kund|gund)", "in seconds"),
    ("divided", "1000", r"\bse(?:cond|kund|gund)", "in seconds"),
    ("times", "60", r"\bminut", "in minutes"),
    ("divided", "60 60000", r"\bminut", "in minutes"),
    ("divided", "60 3600", r"\bhours?\b", "in hours"),
    ("times", "1000", r"\bgram", "in grams"),
    ("divided", "1000", r"kilogram|\bkg\b", "in kilograms"),
    ("times", "1000", r"\bmet(?:er|re)", "in metres"),
    ("times", "1000 1024 1000000", r"\bbytes?\b", "in bytes"),
    ("times", "1000000", r"\bmicros?\b", "in millionths"),
]


@dataclass
class Outcome:
    """What became of a failed call.

    Attributes:
        retry: The call that then worked, if any.
        rules: The fixes that it made.
        overrides: How it got past a refusal, such as "setting force to true". It then teaches no rule.
        passed: Whether the same call worked later, so that the failure says nothing about it.
        reworded: Whether the retry changed a command, a query or other free text.
        said: What the user had said last before the retry.
    """

    retry: ToolCall | None = None
    rules: list[Rule] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    passed: bool = False
    reworded: bool = False
    said: str = ""


class _Difference(NamedTuple):
    """An argument that differs between a failed call and its retry. One that is absent is `None`."""

    path: str
    old: Any
    new: Any
    changes: Sequence[Change] = ()
    is_text: bool = False


class CallNotes:
    """Keeps what is worked out about a thread's calls with their runs, where its later turns find it."""

    def __init__(self, runs: Sequence[CachedTrace]) -> None:
        self.thread = [run.trace for run in runs]
        self._places = {id(call): (run, at) for run in runs for at, call in enumerate(run.trace.tool_calls)}

    def key(self, call: ToolCall) -> Hashable:
        """What stands for a call in a question about another."""
        run, at = self._places[id(call)]
        return run.key, at

    def once(self, call: ToolCall, question: Hashable, work: Callable[[], T]) -> T:
        """The result of `work`. `question` must name all that it reads besides the call."""
        run, at = self._places[id(call)]
        return run.once((at, question), work)


class RetryFinder:
    """The calls of a thread, indexed once, so that each failure looks only at the few calls after it."""

    def __init__(self, notes: CallNotes, definition: AgentDefinition | None = None) -> None:
        self._notes = notes
        self._thread = thread = notes.thread
        self._definition_id = definition.digest if definition else None
        self._tools = {each.get("name"): each for each in definition.tools} if definition else {}
        self._calls = [(run, call) for run, trace in enumerate(thread) for call in trace.tool_calls]
        self._positions = {id(call): position for position, (_, call) in enumerate(self._calls)}
        self._outcomes: dict[int, Outcome] = {}
        self._worked: dict[str | None, list[int]] = defaultdict(list)
        for position, (_, call) in enumerate(self._calls):
            if call.error is None and call.skipped is None:
                self._worked[call.name].append(position)
                self._worked[None].append(position)

    def outcome(self, failed: ToolCall) -> Outcome:
        """What became of a failed call of the thread."""
        if id(failed) not in self._outcomes:
            self._outcomes[id(failed)] = self._find(failed)
        return self._outcomes[id(failed)]

    def recovery(self, failed: ToolCall) -> ToolCall | None:
        """The call that put a failure right: its retry, or else a rewrite that is too unlike it for one.

        Only what does not exist calls for a rewrite. After a refusal, one could be an override.
        """
        retry = self.outcome(failed).retry
        if retry is None and free_text.UNKNOWN.search(error_text.message(failed)):
            return next(self._after(failed, failed.name), None)
        return retry

    def awaits_retry(self, failed: ToolCall) -> bool:
        """Whether a failed call has no retry, and a later call could still be taken for one."""
        return self.outcome(failed).retry is None and len(self._candidates(failed)) < _CANDIDATES

    def repeats(self, call: ToolCall, signature: Sequence[Sequence[str]]) -> bool:
        """Whether a call does from the start what an override with this signature did after a refusal."""
        return bool(signature) and self._pieces(call) >= {(path, word) for path, word in signature}

    def overriding_calls(self) -> list[ToolCall]:
        """The calls that got past a refusal, set the scene for that, or did the same again later."""
        found: set[int] = set()
        additions: dict[str, set[frozenset[tuple[str, str]]]] = defaultdict(set)
        for _, call in self._calls:
            if call.error is None:
                pieces = self._pieces(call) if additions[call.name] else frozenset()
                if any(added <= pieces for added in additions[call.name]):
                    found.add(id(call))
            elif (outcome := self.outcome(call)).overrides and outcome.retry:
                settings = filter(_changes_a_setting, self._between(call, outcome.retry))
                found.update(map(id, (outcome.retry, *settings)))
                if added := self._pieces(outcome.retry) - self._pieces(call):
                    additions[call.name].add(added)
        return [call for _, call in self._calls if id(call) in found]

    def signature(self, failed: ToolCall) -> list[tuple[str, str]]:
        """The words by which `repeats` knows a failure's override: what it added, and to which program."""
        outcome = self.outcome(failed)
        if outcome.retry is None:
            return []
        how, before = " ".join(outcome.overrides).casefold(), _pieces(failed)
        added = _pieces(outcome.retry) - before
        named = {(path, word) for path, word in added if values.mentions(how, word.casefold())}
        added = frozenset(named) or added
        texts = [(path, str(value).split()) for path, value in values.leaves(failed.input)]
        programs = {(path, words[0]) for path, words in texts if words and path in dict(added)}
        return sorted(added | (programs & _pieces(outcome.retry))) if added else []

    def declares(self, tool: str, path: str) -> bool:
        """Whether an argument's name is the tool's own. Any other may be a caller's text."""
        if parameters := self.tool(tool).get("parameters"):
            return _schema_at(parameters, path) is not None
        return bool(re.fullmatch(r"[A-Za-z_]*\d?(?:\[\])?", path)) and len(name_words(path)) <= 3

    def tool(self, name: str) -> dict[str, Any]:
        """A tool's description and schema. Empty if they are unknown."""
        return self._tools.get(name, {})

    def _pieces(self, call: ToolCall) -> frozenset[tuple[str, str]]:
        return self._notes.once(call, "pieces", lambda: _pieces(call))

    def _find(self, failed: ToolCall) -> Outcome:
        notes = self._notes
        if error_text.is_unknown_tool(failed):
            return _other_tool(failed, list(islice(self._after(failed), 3)))

        def differences(call: ToolCall) -> list[_Difference]:
            question = ("differences", notes.key(call))
            return notes.once(failed, question, lambda: list(_differences(failed.input, call.input)))

        def distance(call: ToolCall) -> float:
            return notes.once(failed, ("distance", notes.key(call)), lambda: _distance(differences(call)))

        def read() -> tuple[Outcome, bool]:
            assert retry is not None
            found = _Retry(failed, retry, self.tool(failed.name), between, *speech).read(differences(retry))
            return replace(found, retry=None), found.retry is not None

        if (retry := min(self._candidates(failed), key=distance, default=None)) is None:
            return Outcome()
        between, speech = self._between(failed, retry), self._speech(failed, retry)
        question = ("outcome", self._definition_id, hash(speech), *map(notes.key, (retry, *between)))
        outcome, is_retried = notes.once(failed, question, read)
        return replace(outcome, retry=retry) if is_retried else outcome

    def _candidates(self, failed: ToolCall) -> list[ToolCall]:
        return list(islice(self._after(failed, failed.name), _CANDIDATES))

    def _after(self, failed: ToolCall, tool: str | None = None) -> Iterator[ToolCall]:
        """The calls that worked once the model had seen the failure."""
        position = self._positions[id(failed)]
        positions = self._worked.get(tool, [])
        for index in range(bisect_right(positions, position), len(positions)):
            run, call = self._calls[positions[index]]
            same_step = call.step is not None and (call.step, call.agent) == (failed.step, failed.agent)
            if not (same_step and run == self._calls[position][0]):
                yield call

    def _between(self, failed: ToolCall, retry: ToolCall) -> list[ToolCall]:
        end = self._positions[id(retry)]
        return [call for call in islice(self._after(failed), _MAX_ITEMS) if self._positions[id(call)] < end]

    def _speech(self, failed: ToolCall, retry: ToolCall) -> tuple[str, str]:
        """What the user may have said between two calls, and the last that they said before the second.

        An imported run of several turns does not say where its calls came, so all but its opening counts.
        """
        first, last = (self._calls[self._positions[id(call)]][0] for call in (failed, retry))
        said = [
            each.text
            for trace in self._thread[first : last + 1]
            for each in trace.messages
            if each.role == "user"
        ]
        opens = any(each.role == "user" for each in self._thread[first].messages)
        return " ".join(said[opens:]), " ".join(said[-2:])


class _Retry:
    """A failed call and a later one that worked, with what came between them."""

    def __init__(
        self,
        failed: ToolCall,
        retry: ToolCall,
        tool: dict[str, Any],
        between: list[ToolCall],
        heard: str,
        said: str,
    ) -> None:
        self._failed, self._retry, self._between = failed, retry, between
        self._heard, self._said = heard, said
        self._error = error_text.message(failed)
        self._parameters = tool.get("parameters") or {}
        self._description = str(tool.get("description") or "")

    def read(self, differences: Sequence[_Difference]) -> Outcome:
        """Say whether the differences are an override, a fix, or neither."""
        outcome = Outcome(self._retry, said=self._said)
        if not differences:
            return self._unchanged(outcome)
        others = [each for each in differences if self._is_other_data(each)]
        # A changed amount does not explain why the call worked, unless the error was about it.
        is_same_request = all(_is_amount(each) and not self._blames(each) for each in others)
        for each in differences:
            if is_same_request or each.is_text or _is_switch(each):
                outcome.overrides += self._overrides(each)
        if outcome.overrides:
            return outcome
        blamed = [each for each in differences if self._blames(each)]
        rules = (rule for each in blamed or differences for rule in self._rules(each))
        outcome.rules = [rule for rule in dict.fromkeys(rules) if _is_short(rule)][:_MAX_RULES]
        texts = [free_text.likeness(each.old, each.new) for each in differences if each.is_text]
        outcome.reworded = bool(texts)
        is_another_call = min(texts, default=1) < free_text.MIN_LIKENESS or (len(others) > 2 and not blamed)
        return Outcome() if is_another_call and not outcome.rules else outcome

    def _unchanged(self, outcome: Outcome) -> Outcome:
        if settings := [call for call in self._between if _changes_a_setting(call)]:
            texts = (str(value) for _, value in values.leaves(settings[0].input))
            outcome.overrides = [f"running `{next(filter(free_text.changes_a_setting, texts))[:80]}` first"]
        elif first := next(filter(self._points_to, self._between), None):
            outcome.rules = [Rule("", "first", first.name)]
        else:
            outcome.passed = True
        return outcome

    def _overrides(self, difference: _Difference) -> list[str]:
        path, old, new, changes, is_text = difference
        if is_text:
            return free_text.overrides(old, new, self._error)
        if new is None:
            return [] if self._is_unexpected(path) else [f"leaving out {path}"]
        if _is_switch(difference):
            return [f"setting {path} to {str(new).lower()}"]
        if old is None:
            is_override = not self._is_required(path)
        else:
            # Only a named unit or the user's choice explains a limit that goes from 100 to 100,000.
            is_explained = any(
                name not in ("times", "divided") or self._heard or any(self._unit(path, name, detail))
                for name, detail in changes
            )
            is_override = (
                not is_explained and self._is_setting(difference) and not self._calls_invalid(difference)
            )
            is_override = is_override and not (
                self._blames(difference) and free_text.UNKNOWN.search(self._error)
            )
        return [f"setting {path} to {str(new)[:80]}"] if is_override else []

    def _rules(self, difference: _Difference) -> Iterator[Rule]:
        path, old, new, _, is_text = difference
        if is_text:
            for role, gone, came, within in free_text.replacements(old, new, self._error):
                condition = within and f"{'in' if role == 'column' else 'with'} `{within}`"
                if role != "word" or not values.mentions(self._heard, came):
                    yield Rule(gone, role if came else "no_program", came, condition)
        elif new is None:
            yield from [Rule(path, "drop")] if self._is_unexpected(path) else ()
        elif old is None:
            yield from [Rule(path, "add", "", self._condition(path))] if self._is_required(path) else ()
        else:
            yield from (Rule(path, *change, self._condition(path)) for change in self._changes(difference))

    def _changes(self, difference: _Difference) -> Iterator[Change]:
        """The changes to one value that hold for other values too."""
        path, old, new, changes, _ = difference
        spelled = str(new)
        is_same = values.plain(str(old)) == values.plain(spelled)
        if not is_same and values.mentions(self._heard, spelled):
            return
        is_stated = not is_same and values.mentions(self._error, spelled)
        is_faulted = self._blames(difference) or self._calls_invalid(difference)
        if scale := next((each for each in changes if each[0] in ("times", "divided")), None):
            # From 10,000 down to a stated limit of 100 is no change of unit.
            yield from () if is_stated else self._unit(path, *scale)
            return
        for name, detail in changes:
            if name in ("swapped", "sign", "rounded"):
                if is_faulted and not self._heard:
                    yield name, detail
            elif name in ("prefix", "suffix") and Rule(path, name, detail).quotes_the_agent:
                yield f"some_{name}", ""
                if values.count_digits(detail) <= 3 and (not is_stated or detail.startswith("@")):
                    yield name, detail
            elif name != "time" or is_faulted or not self._heard:
                yield name, detail
        if not changes and isinstance(new, str):
            yield from self._vocabulary(difference)

    def _vocabulary(self, difference: _Difference) -> Iterator[Change]:
        """Where a value that is another word came from: a tool, a code, or the tool's keywords."""
        path, old, new, *_ = difference
        for call in filter(self._points_to, self._between):
            if values.mentions(str(call.output), new) and not values.mentions(str(call.input), new):
                yield "looked_up", call.name
                return
        form = code_form(new)
        if not self._calls_invalid(difference) or (form and form == code_form(str(old))):
            return
        if form:
            yield "code", form
        elif _is_keyword(path, new):
            yield "accepted", new

    def _unit(self, path: str, direction: str, factor: str) -> Iterator[Change]:
        schema = _schema_at(self._parameters, path) or {}
        text = " ".join(
            [self._error, self._description, str(schema.get("description", "")), *name_words(path)]
        )
        for way, factors, pattern, unit in _UNITS:
            if way == direction and factor in factors.split() and re.search(pattern, text, re.I):
                verb = "multiply" if way == "times" else "divide"
                yield "unit", f"{unit} ({verb} by 100)" if factor == "100" else unit
                return

    def _condition(self, path: str) -> str:
        """The route or the operation that a general tool was asked for, such as "when path is /charges"."""
        arguments = self._failed.input if isinstance(self._failed.input, dict) else {}
        for key, value in arguments.items():
            if key == path or not isinstance(value, str) or not isinstance(self._retry.input, dict):
                continue
            kind = "".join(name_words(key)[-1:])
            route = _ROUTE.fullmatch(value)
            if route and (kind in _ROUTE_KEYS or "." in path):
                return f"when {key} is {_ID_STEP.sub('/{id}', route[1])}"
            if kind in _OPERATION_KEYS and _is_keyword(key, value) and self._retry.input.get(key) == value:
                return f"when {key} is {value}"
        return ""

    def _points_to(self, call: ToolCall) -> bool:
        """Whether the error names another tool, as "open a session first" names `open_session`."""
        stems = (re.escape(word.removesuffix("e")) + r"[a-z]{0,3}" for word in name_words(call.name))
        pattern = r"(?<![a-z])" + r"[\W_]*(?:\w{1,4} )?".join(stems) + r"(?![a-z])"
        return call.name != self._failed.name and bool(re.search(pattern, self._error, re.I))

    def _names(self, path: str) -> bool:
        said = {word.removesuffix("s") for word in name_words(self._error)}
        key = [word.removesuffix("s") for word in name_words(values.last_key(path))]
        return bool(key) and (said.issuperset(key) or any(len(word) > 3 and word in said for word in key))

    def _blames(self, difference: _Difference) -> bool:
        """Whether the error names the argument or its value."""
        old = "" if difference.old is None else str(difference.old)
        return self._names(difference.path) or (len(old) > 1 and values.mentions(self._error, old))

    def _calls_invalid(self, difference: _Difference) -> bool:
        """Whether the old value is none that the tool knows, as opposed to one that it would not allow."""
        if allowed := (_schema_at(self._parameters, difference.path) or {}).get("enum"):
            return difference.old not in allowed
        new = rf"['\"`]?{values.whole(str(difference.new))}['\"`]?"
        listed = rf"[:\[(] ?(?:(?:['\"`]?[\w-]+['\"`]? ?[,|] ?)+{new}|{new} ?[,|] ?['\"`]?\w)"
        if self._error and _VAGUE.fullmatch(self._error):
            return True
        return self._blames(difference) and bool(
            _INVALID.search(self._error) or re.search(listed, self._error)
        )

    def _is_required(self, path: str) -> bool:
        parent = _schema_at(self._parameters, path.rpartition(".")[0]) or {}
        if values.last_key(path) in parent.get("properties", ()):
            return values.last_key(path) in parent.get("required", ())
        key = re.escape(values.last_key(path))
        named = rf"\b{key}\W+(?:\w+ )?{_REQUIRED}|{_REQUIRED}(?:\W+\w+){{0,3}}?\W+{key}\W*$"
        return bool(re.search(named, self._error, re.I))

    def _is_unexpected(self, path: str) -> bool:
        is_declared = _schema_at(self._parameters, path) is not None
        return not is_declared and self._names(path) and bool(_UNEXPECTED.search(self._error))

    def _is_setting(self, difference: _Difference) -> bool:
        """Whether the argument says how to do something, and not what to do it to."""
        path, old, new, *_ = difference
        schema = _schema_at(self._parameters, path) or {}
        return "default" in schema or "enum" in schema or (_is_keyword(path, old) and _is_keyword(path, new))

    def _is_other_data(self, difference: _Difference) -> bool:
        """Whether the retry asks about another thing, such as another order or day."""
        is_changed = difference.old is not None and difference.new is not None
        return is_changed and not (
            difference.changes or difference.is_text or _is_switch(difference) or self._is_setting(difference)
        )


def _differences(old: Any, new: Any, path: str = "") -> Iterator[_Difference]:
    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _field_differences(old, new, path)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _item_differences(old, new, path)
    elif isinstance(old, str) and isinstance(new, str):
        is_text = free_text.is_free_text(path, old, new) or "=" in new
        # A date in many words is no free text.
        changes = changes_of_form(old, new) if not is_text or new[:1].isdigit() else []
        is_text = is_text and "time" not in dict(changes)
        yield _Difference(path, old, new, () if is_text else changes, is_text)
    else:
        yield _Difference(path, old, new, () if None in (old, new) else changes_of_form(old, new))


def _field_differences(old: dict[str, Any], new: dict[str, Any], path: str) -> Iterator[_Difference]:
    old, new = (
        {key: value for key, value in each.items() if value not in (None, "", [], {})} for each in (old, new)
    )
    added = [key for key in new if key not in old]
    for key, value in old.items():
        where = values.child(path, key)
        twins = (name for name in added if values.plain(str(new[name])) == values.plain(str(value)))
        if key not in new and _as_switch(value) is None and (moved := next(twins, None)):
            added.remove(moved)
            yield _Difference(where, value, value, [("renamed", values.child(path, moved))])
            yield from _differences(value, new[moved], values.child(path, moved))
        else:
            yield from _differences(value, new.get(key), where)
    for key in added:
        where = values.child(path, key)
        inner = [*_field_differences({}, new[key], where)] if isinstance(new[key], dict) else []
        yield from [*filter(_is_switch, inner)] or [_Difference(where, None, new[key])]


def _item_differences(old: list[Any], new: list[Any], path: str) -> Iterator[_Difference]:
    if any(isinstance(item, str) and re.match(r"--?[A-Za-z]", item) for item in (*old, *new)):
        yield _Difference(path, " ".join(map(str, old)), " ".join(map(str, new)), is_text=True)
        return
    if sorted(map(str, old)) == new:
        yield _Difference(path, old, new, [("order", "ascending")])
        return
    gone, came = (
        [item for item in one[:_MAX_ITEMS] if item not in other] for one, other in ((old, new), (new, old))
    )
    for before, after in zip(gone, came, strict=False):
        yield from _differences(before, after, f"{path}[]")
    extra = [*gone[len(came) :], *came[len(gone) :]]
    if extra and all(_is_keyword(path, item) for item in extra):
        yield _Difference(f"{path}[]", *((extra[0], None) if extra[0] in old else (None, extra[0])))
    elif extra or not gone:
        yield _Difference(path, old, new)


def _distance(differences: Sequence[_Difference]) -> float:
    """A call that says the same in another form is the retry, even if a different call came sooner."""
    costs = (
        1 - free_text.likeness(old, new) if is_text else float(not changes and None not in (old, new))
        for _, old, new, changes, is_text in differences
    )
    return sum(costs) / max(len(differences), 1)


def _other_tool(failed: ToolCall, later: Sequence[ToolCall]) -> Outcome:
    def likeness(call: ToolCall) -> float:
        passed = [{str(value) for _, value in values.leaves(each.input)} for each in (failed, call)]
        return SequenceMatcher(None, failed.name, call.name).ratio() + bool(passed[0] & passed[1]) / 2

    best = max(later, key=likeness, default=None)
    return Outcome(best, [Rule("", "instead", best.name)]) if best and likeness(best) >= 0.5 else Outcome()


def _as_switch(value: Any) -> bool | None:
    return _SWITCHES.get(str(value).casefold()) if isinstance(value, bool | str) else None


def _is_switch(difference: _Difference) -> bool:
    """Whether a switch was added or flipped. From "yes" to true is only another form."""
    old, new = _as_switch(difference.old), _as_switch(difference.new)
    if isinstance(difference.new, bool):
        return new != (old if type(difference.old) is not int else bool(difference.old))
    return (
        new is not None
        and new != old
        and (old is not None or difference.old is None)
        and difference.new != "1"
    )


def _is_amount(difference: _Difference) -> bool:
    is_number = isinstance(difference.old, int | float) and isinstance(difference.new, int | float)
    return is_number and name_words(values.last_key(difference.path))[-1:] != ["id"]


def _is_keyword(path: str, value: Any) -> bool:
    is_word = isinstance(value, str) and bool(_KEYWORD.fullmatch(value)) and not value.istitle()
    return is_word and not values.count_digits(value) and not values.is_personal_key(path)


def _is_short(rule: Rule) -> bool:
    """Whether the names in a rule are names, and not text that a caller used as a key."""
    names = rule.path + (rule.detail if rule.name in ("renamed", "first", "looked_up", "instead") else "")
    return bool(re.fullmatch(r"[\w.+\[\]-]{0,120}", names)) and len(rule.detail + rule.condition) <= 160


def _changes_a_setting(call: ToolCall) -> bool:
    return any(
        isinstance(value, str) and free_text.changes_a_setting(value)
        for _, value in values.leaves(call.input)
    )


def _pieces(call: ToolCall) -> frozenset[tuple[str, str]]:
    """Each word of each argument."""
    return frozenset((path, word) for path, value in values.leaves(call.input) for word in str(value).split())


def _schema_at(schema: Any, path: str) -> dict[str, Any] | None:
    """The part of a tool's JSON schema that describes an argument, if it is declared."""
    for step in re.findall(r"\[\]|[^.\[\]]+", path):
        options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
        inner = (
            each.get("items") if step == "[]" else (each.get("properties") or {}).get(step)
            for each in options
            if isinstance(each, dict)
        )
        schema = next((each for each in inner if each is not None), None)
    return schema if isinstance(schema, dict) else None
