"""The protocol for a source of lessons.

A source reads a run and proposes parts of lessons: a rule, a name, an error's words. It does not decide who
is told them. Each part's votes are counted for it, and it is asked to write a lesson from only the parts that
one audience may be told. Storing, measuring and erasing the lesson are done for it too.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import orjson

from lg_learning.lessons.call_names import FreeText, code_arguments, free_texts
from lg_learning.lessons.retries import CallNotes, RetryFinder
from lg_learning.lessons.sharing import Material
from lg_learning.storage.database import Session
from lg_learning.stores.definitions import Data
from lg_learning.text.values import digest
from lg_learning.types import AgentDefinition, ToolCall, Trace

_MAX_KNOWN_OVERRIDES = 200


class RunView:
    """A finished run as a source sees it. What surrounds the run is loaded only if a source asks for it."""

    def __init__(
        self, session: Session, trace: Trace, own_tools: Collection[str], namespace: str | None
    ) -> None:
        self._session = session
        self._agents = replace(trace.scope, namespace=namespace)
        self.trace = trace
        self.calls: list[ToolCall] = [call for call in trace.tool_calls if call.name not in own_tools]
        """The run's calls of the app's tools, without those of this library's."""

    @cached_property
    def notes(self) -> CallNotes:
        """Where to keep slow work on a call of `thread`, so that it is not done again for each turn."""
        return CallNotes(self._session.traces.cached_around(self.trace))

    @property
    def thread(self) -> list[Trace]:
        """The run between the nearest runs of its thread, oldest first. Their scores may be out of date."""
        return self.notes.thread

    def texts(self, call: ToolCall) -> list[FreeText]:
        """The queries, commands and code in a call of `thread`."""
        if "notes" not in vars(self) and not any(code_arguments(call)):
            return []  # As for most calls, which is no reason to load the thread.
        found = self.notes.once(call, "texts", lambda: list(free_texts(call)))
        return [each if each.call is call else replace(each, call=call) for each in found]

    @cached_property
    def definition(self) -> AgentDefinition | None:
        """The agent's system prompt and tools, if they are known."""
        return self._session.traces.definition_of(self.trace)

    @cached_property
    def retries(self) -> RetryFinder:
        """What became of each failed call of the thread."""
        return RetryFinder(self.notes, self.definition)

    @cached_property
    def overrides(self) -> list[ToolCall]:
        """The thread's calls that got past a refusal, or that repeat an override which nobody has approved.

        Nothing of them may travel in a name or an example.
        """
        calls = [call for trace in self.thread for call in trace.tool_calls]
        found = self.retries.overriding_calls() if any(call.error is not None for call in calls) else []
        known = self._session.lessons.overrides(self._agents, limit=_MAX_KNOWN_OVERRIDES) if calls else []
        return found + [
            call
            for call in calls
            if call.error is None
            and any(
                each.data.get("tool") == call.name
                and self.retries.repeats(call, each.meta.get("signature", ()))
                for each in known
            )
        ]

    @cached_property
    def has_deleted_turns(self) -> bool:
        """Whether something that was said in `thread` has been deleted."""
        return self._session.turns.any_deleted(self.thread)


@dataclass(frozen=True)
class Part:
    """The smallest thing that a lesson can say. Users vote for the same part only if all of it is equal.

    Attributes:
        material: What it is made of, which decides who may be told it.
        key: What it is about, such as "case of id" or a column's name. A `Withdrawal` names parts by it.
        data: JSON with all else that `LessonSource.write` needs, such as the tool's name. It comes back
            as JSON, with lists for tuples.
        at: On a stored part, when a run last voted for it, in seconds since the epoch.
    """

    material: Material
    key: str
    data: Mapping[str, Any] = field(default_factory=dict)
    at: float = field(default=0.0, compare=False)

    @cached_property
    def json(self) -> str:
        return orjson.dumps([self.material, self.key, dict(self.data)], option=orjson.OPT_SORT_KEYS).decode()

    @cached_property
    def id(self) -> str:
        return digest(self.json)


@dataclass(frozen=True, kw_only=True)
class LessonProposal:
    """One run's votes for the parts of one lesson.

    Attributes:
        topic: A group of related lessons, usually a tool's name.
        key: Which lesson of the topic this is. A file of lessons shows it, so it holds nothing of a user.
        parts: What the run taught. Overrides among them become a pending lesson of their own.
        awaits_retry: Propose for this run again when a later run of its thread calls the tool named by
            `topic` with success. Its votes are then replaced by the new ones.
        meta: Bookkeeping for the lesson's record. Only `unknown_tool` is kept when the lesson is shared.
            For an override, `refusal` and `user_said` are shown to the reviewer, and `signature`
            finds it in other threads.
    """

    topic: str = ""
    key: str
    parts: Sequence[Part]
    awaits_retry: bool = False
    meta: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Withdrawal:
    """A run's finding that parts no longer hold. Their votes are dropped, and they can be earned again.

    It reaches every lesson of the topic in the run's tenant, but spares the parts that the run itself
    proposes, and votes that are newer than the run. A run with no user withdraws no identified user's vote.

    Attributes:
        topic: The topic of the parts' lessons.
        key: The parts' key.
        trace_id: In place of a topic and key, an earlier run whose example and workflow are withdrawn.
    """

    topic: str = ""
    key: str = ""
    trace_id: str | None = None


class LessonSource(Protocol):
    """A kind of lesson that is learned from runs with no model. Subclass it, and add it to `SOURCES`.

    One instance serves every machine and thread, so it has no state.

    Example:
        ```python
        class ToolsThatWork(LessonSource):
            name = "tool_that_works"

            def propose(self, run):
                worked = {call.name for call in run.calls if call.error is None}
                yield LessonProposal(key="tools", parts=[Part("name", name) for name in worked])

            def write(self, parts, told):
                return {"text": f"These tools work: {', '.join(sorted(part.key for part in parts))}."}
        ```
    """

    name: str
    """Stored as the `origin` of its lessons."""
    max_lessons: int = 50
    """The most private lessons that one user has on one topic. The one that was taught longest ago goes."""
    max_in_tenant: int | None = None
    """The most lessons that all the users of an agent and tenant have together. The oldest goes."""
    keeps_first: bool = False
    """Whether a proposal adds nothing to a lesson that its user is already told."""

    def propose(self, run: RunView) -> Iterable[LessonProposal | Withdrawal]:
        """Say what a run teaches. Slow work belongs here: it runs outside the write transaction."""

    def write(self, parts: Sequence[Part], told: Sequence[Part]) -> Data | None:
        """Make a lesson's fields (`text`, and perhaps `tool` and `title`), or `None` if it would say nothing.

        Args:
            parts: What the lesson is to say, newest first. There is at least one.
            told: What its readers get from a more widely shared lesson, and must not be told twice.
        """

    def excludes(self, part: Part) -> Collection[str]:
        """The keys under which every other part is wrong if this one is right. By default, none."""
        return ()
