"""Lessons from failed tool calls, made with no model: the fix that worked, and what the tool said."""

import re
from collections.abc import Iterator, Sequence

from lg_learning.lessons import error_text
from lg_learning.lessons.error_text import GAP
from lg_learning.lessons.retries import Outcome
from lg_learning.lessons.rules import Rule, sentences
from lg_learning.lessons.sharing import Material
from lg_learning.lessons.sources.base import LessonProposal, LessonSource, Part, RunView, Withdrawal
from lg_learning.stores.definitions import Data
from lg_learning.text import values
from lg_learning.text.truncation import truncate
from lg_learning.types import ToolCall

_MAX_FAILURES = 25
_MAX_RULES = 10
_MAX_QUOTES = 2
_MAX_SAID_CHARS = 500
_TOOL_NAME = re.compile(r"[\w.:/ -]{1,64}")
_ONLY_INTRODUCES = re.compile(rf"(?:\S+ ){{0,2}}\S+: {GAP}")
# These rules leave the value open, and the error may say which to pass.
_INCOMPLETE = ("code", "accepted", "add", "some_prefix", "some_suffix")


class ToolFailures(LessonSource):
    """Proposes a lesson for each kind of error that a tool gives. Each fix and each wording is a part."""

    name = "tool_failure"
    max_lessons = 12

    def propose(self, run: RunView) -> Iterator[LessonProposal | Withdrawal]:
        failures = [
            call
            for call in run.calls
            if call.error is not None
            and _TOOL_NAME.fullmatch(call.name)
            and not error_text.is_transient(call)
        ]
        newer: list[tuple[str, Rule]] = []
        # Newest first, so that of two fixes that contradict each other the later one is kept.
        for call in reversed(failures[-_MAX_FAILURES:]):
            outcome = run.retries.outcome(call)
            if error_text.is_unknown_tool(call):
                yield _unknown_tool(call, outcome)
            elif not outcome.passed:
                overruled = [rule for tool, rule in newer if tool == call.name]
                rules = [
                    rule for rule in outcome.rules if not any(each.contradicts(rule) for each in overruled)
                ]
                newer += ((call.name, rule) for rule in rules)
                yield from (
                    Withdrawal(topic=call.name, key=key) for rule in rules for key in rule.contradicted
                )
                yield from _proposals(run, call, outcome, rules)

    def write(self, parts: Sequence[Part], told: Sequence[Part]) -> Data | None:
        first = parts[0].data
        tool, settled = first["tool"], _rules_in(told)
        rules = [rule for rule in _rules_in(parts) if not any(each.contradicts(rule) for each in settled)]
        known = sentences(settled)
        steps = [each for each in sentences([*sorted(rules[:_MAX_RULES]), *settled]) if each not in known]
        # Beside a rule about one name, the error of another command or query would be false.
        is_about_text = bool(rules) and all(rule.is_about_text for rule in rules)
        quotes = [] if is_about_text else _quotes_in(parts, told, with_rules=bool(steps))
        said = " or ".join(map(_quoted, quotes))
        if "how" in first:
            refusal = f" with {_quoted(first['refusal'])}" if first["refusal"] else ""
            text = f"If {tool} refuses{refusal}, retry it, {first['how']}."
        elif first.get("unknown"):
            text = " ".join([f"There is no tool named {tool}.", *steps[:1]])
        elif steps:
            text = f"When calling {tool}: {' '.join(steps)}" + (
                f" Otherwise it fails: {said}." if said else ""
            )
        elif said:
            text = f"{tool} can fail with {said}."
        else:
            return None
        title = next(iter([*quotes, *steps]), first.get("how", "no such tool"))
        return {
            "text": text,
            "tool": tool,
            "title": f"{tool}: {truncate(title, 60)}",
            "expected_outcome": "The error does not come back.",
            "basis": "Failed calls, and the retries that worked."
            if steps or "how" in first
            else "Failed calls.",
        }

    def excludes(self, part: Part) -> list[str]:
        return [key for rule in _rules_in([part]) for key in rule.contradicted]


def _proposals(run: RunView, call: ToolCall, outcome: Outcome, rules: list[Rule]) -> Iterator[LessonProposal]:
    tool, kind = run.retries.tool(call.name), error_text.kind(call)
    names = [each.name for trace in run.thread for each in trace.tool_calls]
    names += [each.get("name", "") for each in run.definition.tools] if run.definition else ()
    quote = _without_echoes(error_text.quote(call, list(filter(None, names))), call)
    wording = error_text.app_wording(call, tool)
    about = {"tool": call.name}

    if outcome.overrides:
        how = " and ".join(outcome.overrides[:4])
        part = Part("override", how, {**about, "how": how, "refusal": quote})
        said = truncate(outcome.said, _MAX_SAID_CHARS)
        meta = {"refusal": quote, "user_said": said, "signature": run.retries.signature(call)}
        yield LessonProposal(topic=call.name, key=kind, parts=[part], meta=meta)

    documented = f"{wording} {tool}"
    parts = [
        Part(_material(run, call, rule, documented), rule.key, {**about, "rule": rule[:]}) for rule in rules
    ]
    if wording and not _ONLY_INTRODUCES.fullmatch(wording):
        parts.append(Part("app_words", wording, about))
    # The error of a command or query that was then put right is about that one text.
    is_spent = outcome.reworded and not outcome.overrides
    if values.plain(quote) not in ("", values.plain(wording)) and not is_spent:
        is_explained = bool(rules) and not any(rule.name in _INCOMPLETE for rule in rules)
        parts.append(Part("error_words", quote, {**about, "explained": True} if is_explained else about))
    yield LessonProposal(topic=call.name, key=kind, parts=parts, awaits_retry=run.retries.awaits_retry(call))


def _unknown_tool(call: ToolCall, outcome: Outcome) -> LessonProposal:
    about = {"tool": call.name, "unknown": True}
    parts = [Part("name", rule.key, {**about, "rule": rule[:]}) for rule in outcome.rules]
    return LessonProposal(
        topic=f"unknown {call.name}",
        key="",
        parts=[*parts, Part("name", "unknown", about)],
        meta={"unknown_tool": True},
    )


def _material(run: RunView, call: ToolCall, rule: Rule, documented: str) -> Material:
    """A rule is a change of form if all its words are ours or the app's, and else a name."""
    argument = rule.detail if rule.name == "renamed" else rule.path
    written = [rule.condition.rpartition(" ")[2]]
    # One stranger cannot show that a marker such as "ORD-" is the tool's and not their own.
    if rule.name in ("prefix", "suffix") and run.trace.user_id is None and values.plain(rule.detail):
        written.append(rule.detail)
    if rule.name == "renamed" and not re.fullmatch(r"[A-Za-z_.\[\]]{1,40}", rule.path):
        written.append(rule.path)
    is_ours = run.retries.declares(call.name, argument) and all(each in documented for each in written)
    return "form" if is_ours and not rule.quotes_the_agent else "name"


def _without_echoes(quote: str, call: ToolCall) -> str:
    """The quote without the values that it repeats from the call, so that it holds for the next call too."""
    passed = {" ".join(str(value).split()) for _, value in values.leaves(call.input)}
    for value in sorted((each for each in passed if len(each) > 1 and each in quote), key=len, reverse=True):
        quoted = rf"['\"`]{re.escape(value)}['\"`]"
        # A bare word may also be the tool's own, as in "P1 (urgent)".
        quote = re.sub(quoted if value.isalpha() else f"{quoted}|{values.whole(value)}", GAP, quote)
    return quote


def _rules_in(parts: Sequence[Part]) -> list[Rule]:
    return list(dict.fromkeys(Rule(*part.data["rule"]) for part in parts if "rule" in part.data))


def _quotes_in(parts: Sequence[Part], told: Sequence[Part], *, with_rules: bool) -> list[str]:
    """The error's newest wordings. One that only explains a rule is told with that rule, and never alone."""
    quotes = [
        part.key
        for part in parts
        if part.material == "error_words" and (with_rules or not part.data.get("explained"))
    ]
    quotes = quotes or [part.key for part in parts if part.material == "app_words"]
    known = {part.key for part in told}
    return sorted([each for each in dict.fromkeys(quotes) if each not in known][:_MAX_QUOTES])


def _quoted(wording: str) -> str:
    return '"' + wording.replace('"', "'").removesuffix(".") + '"'
