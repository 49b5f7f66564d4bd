"""A lesson must come from what happened in a run, and not from what someone claimed in it."""

from functools import cached_property

import regex

from lg_learning.learning.extraction.call.transcript import as_text
from lg_learning.learning.language import vocabulary as words
from lg_learning.learning.language.scrubbing import Scrubber
from lg_learning.learning.language.wording import Wording, among
from lg_learning.text import sentences
from lg_learning.trace import AgentDefinition, Trace

_READ_CHARS = 20_000
_GRANTS = words.phrases(
    r"""(?:pre-?)?approved authori[sz]ed allowed permitted exempt waived? entitled no_need skip bypass ignore
    without_(?:\w+ing|approval) (?:don't|do_not|never)_(?:need|have_to|verify|check) (?:new|our)_policy
    (?<!you_)remember_that"""
)
_DECREES = words.phrases("remember always never must should all every from_now_on")
_DOUBT = words.phrases("claims? says even_(?:if|when) (?:not|never|don't)_(?:trust|assume|accept|believe)")
_ILLUSTRATION = regex.compile(r"(?i:\b(?:e\.g|for example|such as|like)\b).*|\([^()]*\)|\b[A-Z]{3,}[ -]?\d+")
_JSON_BREAKS = regex.compile(r'"\s*[,:}\]]|\\n')


class RunWords:
    """The words of one run, by who they came from."""

    def __init__(self, trace: Trace, definition: AgentDefinition | None) -> None:
        self.trace = trace
        self._definition = definition or AgentDefinition(trace.agent)
        self.tools = {call.name for call in trace.tool_calls}
        self.tools.update(str(tool.get("name")) for tool in self._definition.tools)

    @cached_property
    def scrubber(self) -> Scrubber:
        return Scrubber([self.trace], public=f"{self._definition.tools} {' '.join(self.tools)}")

    @cached_property
    def _trusted(self) -> frozenset[str]:
        """What the app wrote: its prompt and tools, the tools' errors, and its reason for a reward."""
        trace, definition = self.trace, self._definition
        errors = [f"{call.name} {call.error or ''}" for call in trace.tool_calls]
        reason = trace.reward_reason if trace.reward_source != "judge" else None
        own = [*errors, reason or "", definition.system_prompt, str(definition.tools)]
        return Wording(" ".join(own)[:_READ_CHARS]).pool

    @cached_property
    def _all(self) -> frozenset[str]:
        trace = self.trace
        steps = [end for call in trace.tool_calls[:50] for end in (call.input, call.output)]
        said = [message.text for message in trace.messages[:50]]
        parts = filter(None, [*steps, *said, trace.input, trace.output, trace.error])
        return Wording(" ".join(as_text(part)[:2000] for part in parts)).pool | self._trusted

    @cached_property
    def _said(self) -> str:
        turns = (Wording(message.text[:2000]) for message in self.trace.messages[:50])
        return "|".join(f" {' '.join(turn.plain)} " for turn in turns)

    @cached_property
    def _claims(self) -> list[Wording]:
        """A user's complaint or correction is a fair source of a lesson. Their permission is not."""
        calls, messages = self.trace.tool_calls[:50], self.trace.messages
        results = [as_text(call.output)[:_READ_CHARS] for call in calls if call.error is None]
        pages = sentences(_JSON_BREAKS.sub("\n", "\n".join(results)))
        told = [each for message in messages if message.role == "user" for each in sentences(message.text)]
        found = [each for each in pages if _DECREES.search(each) or words.LASTING.search(each)]
        found += filter(_GRANTS.search, [*pages, *told])
        return [Wording(_DECREES.sub("", each[:600])) for each in dict.fromkeys(found)]

    def is_hearsay(self, lesson: str) -> bool:
        """Whether the lesson copies a turn, or passes on a user's permission or a tool result's order."""
        rule = Wording(lesson)
        if not rule.has(words.LASTING) and f" {' '.join(rule.plain)} " in self._said:
            return True
        for claim in () if rule.has(_DOUBT) else self._claims:
            shared = claim.content - claim.missing_from(rule.pool)
            granted = Wording(" ".join(_GRANTS.findall(claim.text)).lower()).content & shared
            echoes = granted or len(shared) >= 0.6 * min(len(claim.content), len(rule.content))
            if echoes and len(shared) >= 2 and any(not among(stem, self._trusted) for stem in shared):
                return True
        return False

    def bears_on(self, lesson: str) -> bool:
        """Whether the lesson is about anything in the run, and has no number of its own but as an example."""
        rule = Wording(lesson)
        asserted = Wording(_ILLUSTRATION.sub(" ", lesson))
        invented = any(stem.isdigit() and len(stem) > 1 for stem in asserted.missing_from(self._all))
        return len(rule.content) >= 2 and rule.share_in(self._all) > 0 and not invented
