"""`Run`: what is gathered about one run while it lasts, and the trace that it becomes."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from threading import RLock
from typing import TYPE_CHECKING, Any
from uuid import uuid4, uuid5

from lg_learning.config import FailureRule
from lg_learning.errors import InvalidInputError
from lg_learning.injection.exposure import Exposure
from lg_learning.injection.failure_help import Failures, may_have_failed, with_help
from lg_learning.injection.history import History
from lg_learning.injection.injector import Call, Conversation, Injected
from lg_learning.injection.recalled import recalled_items
from lg_learning.injection.request import NewSystemMessage, fingerprints
from lg_learning.integrations.langgraph_internals import Config, has_checkpointer
from lg_learning.integrations.run_config import OWNER_IDS, RunConfig
from lg_learning.integrations.spans import Span, registry
from lg_learning.redaction.masker import label
from lg_learning.retrieval.context import LessonSelection
from lg_learning.runtime import clock
from lg_learning.runtime.trial import current_trial
from lg_learning.storage.database import Session
from lg_learning.text.dates import offset_minutes, time_zone
from lg_learning.tracing import builder
from lg_learning.tracing.builder import ToolSpec
from lg_learning.tracing.failures import describe_error, status_after
from lg_learning.tracing.messages import (
    derived_id,
    messages_in,
    output_without_thinking,
    read_leniently,
    without_recalled,
)
from lg_learning.tracing.tool_calls import ModelEvent, RunEvent, messages_of_update
from lg_learning.tracing.transcript import last_block
from lg_learning.types import LESSONS, Context, Message, RecalledItem, Scope, Trace, new_trace

if TYPE_CHECKING:
    from lg_learning.integrations.manager import RunManager

MAX_EVENTS = 20_000
_SUBAGENT_NOT_INJECTED = (
    "The agent {!r} called a tool, but the tool's lessons reached only another agent's model. "
    "Give it machine.middleware() too, or use machine.inject in it."
)


@dataclass(frozen=True, slots=True)
class _CachedRecall:
    """A recalled context, and what it was recalled for."""

    scope: Scope
    query: str
    tools: frozenset[str] | None
    context: Context


class Run:
    """One machine's record of a span, the same for every integration. Making one attaches it to the span.

    Args:
        manager: The run manager of the machine that records it.
        span: The graph, chain or task that is recorded.
        given: What the app told the integration. It outranks the span's LangChain config.
        fallback: What applies where neither of those says anything.
    """

    used_recall = False
    """Whether the app or the middleware took recalled text."""
    provisional = False
    """Whether it is recorded only if it turns out to continue a paused trace, or reaches an integration."""
    will_be_committed = True
    """False if no commit is sure to follow, so that what it injects has to be stored at once."""
    reward: tuple[float, str | None] | None = None
    """The score that the app gave while it ran, and the reason."""

    def __init__(
        self, manager: "RunManager", span: Span, given: RunConfig, fallback: RunConfig | None = None
    ) -> None:
        self.manager, self.span = manager, span
        self.trial = current_trial.get()
        if self.trial:
            given = given._replace(thread_id=self.trial.thread_id, read_only=True)
        # LangChain's own id, so that an app can choose it with `run_id` and find the run in its tracing.
        base = span.id or uuid4()
        self.id = str(uuid5(base, str(len(span.runs))) if span.runs else base)
        self.events: list[RunEvent] = list(span.backlog or ())
        self.handlers: set[object] = set()
        self.tools: dict[str, ToolSpec] = {}
        self._lock = RLock()

        self._given = given
        self._config = given.over(fallback) if fallback else given
        self._last_span_config: Config | None = None
        self._scope: tuple[RunConfig | None, Scope | None] = (None, None)

        self._resumed: Trace | None = None
        self._looked_for_paused = False

        # By `_recall_key`.
        self._recalls: dict[tuple[str | None, ...], _CachedRecall] = {}
        self._history: tuple[Sequence[Any], History] | None = None
        self._last_help: tuple[Failures | None, Context] = (None, Context())
        self._conversation: Conversation | None = None
        self._events_forwarded = 0
        self._is_preloaded = False
        self._preloaded_lessons = LessonSelection([], [])
        self._exposure = Exposure()
        span.runs += (self,)

    # Whom the run is for

    @property
    def config(self) -> RunConfig:
        """Whom the run is for, as far as is known. A span's config is often seen only after its start."""
        if (config := self.span.config) is not self._last_span_config:
            self._last_span_config = config
            self._config = self._given.over(self.manager.read_config(config)).over(self._config)
        return self._config

    @property
    def scope(self) -> Scope:
        config, (built_from, scope) = self.config, self._scope
        if scope is None or built_from is not config or scope.trace_id != self.id:
            scope = config.scope(self.manager.settings, self.id)
            self._scope = config, scope
        return scope

    @property
    def read_only(self) -> bool:
        return self.config.read_only

    def join(self, span: Span | None, config: RunConfig) -> bool:
        """Make an integration on `span` part of this run, unless it acts for another user or agent."""
        own, is_task = self.config, self.span.kind == "task"
        if span is not self.span:
            # A task takes the agent and the user that it was not given from the code inside it.
            adopts_agent = is_task and own.agent is None
            if config.agent not in (None, self.scope.agent) and not adopts_agent:
                return False
            adopts_owner = is_task and own.shares_thread(config) and not own.names_other_owner(config)
            if config.names_other_owner(own) and not adopts_owner:
                return False
        if span is self.span or is_task:
            self._config = own.over(config)
        elif config.read_only:
            self._config = own._replace(read_only=True)
        return True

    def resumed_trace(self) -> Trace | None:
        """The paused trace that this run continues, whose id it takes. The first call may read storage."""
        with self._lock:
            if not self._looked_for_paused:
                self._looked_for_paused = True
                with self.manager.reporter.guard("resume_failed"):
                    if paused := self.manager.find_paused(self):
                        self._resume(paused)
            return self._resumed

    def _resume(self, paused: Trace) -> None:
        self._config = self.config.over(RunConfig.copied_from(paused.scope, OWNER_IDS))
        if not self.manager.close_if_long(self, paused):
            self._resumed, self.id = paused, paused.id
        self.provisional = False

    # Recall and injection

    def recall(self, tools: frozenset[str] | None = None) -> Context:
        """The context for the user's last message. It is reused until they speak or a tool is added."""
        with self._lock:
            if context := self._cached_context(tools):
                return context
            self.resumed_trace()
            key = self._recall_key(tools)
            if tools is not None and (last := self._recalls.get(key)):
                tools |= last.tools or frozenset()
            scope, query = self.scope, self.span.transcript.question()
            context = self.manager.recall(scope, query, self.history(), tools)
            self._recalls[key] = _CachedRecall(scope, query, tools, context)
            return context

    def history(self) -> History:
        """The messages that the model's request holds before the user's last words."""
        messages = self.span.transcript.messages()
        if self._history is None or self._history[0] is not messages:
            earlier = messages[: last_block(messages).start]
            self._history = messages, History(earlier, fingerprints(earlier))
        return self._history[1]

    async def arecall(self, tools: frozenset[str] | None = None) -> Context:
        return self._cached_context(tools) or await self.manager.threads.run(self.recall, tools)

    async def apreload(self, messages: Sequence[Any] | None = None) -> None:
        """Recall and read the thread's past off the event loop, so that `inject` need not block it."""

        def preload() -> None:
            with self._lock:
                context, _ = self._with_help(self.recall(), messages or ())
                self._forward_model_calls()
                self._current_conversation().preload(messages or (), context)
                self._is_preloaded = True

        await self.manager.threads.run(preload)

    async def apreload_help(self, update: Any) -> None:
        """After a node whose calls failed, read the lessons off the event loop for the next `inject`.

        Only a run that `recall_node` preloaded needs this. A handler preloads before every node.
        """

        def preload() -> None:
            with self._lock:
                self._preloaded_lessons = lessons = self.manager.lesson_selection(self.scope)
                ids = {lesson.id for lesson in lessons.shown if lesson.data.get("tool")}
                self._current_conversation().log.load_states(ids, refresh=True)

        if self._is_preloaded and not self.handlers:
            with self.manager.reporter.guard("recall_failed"):
                results = [
                    each for message in messages_of_update(update) for each in read_leniently(message).results
                ]
                if may_have_failed(results, self.events, self.manager.settings.is_failure):
                    await self.manager.threads.run(preload)

    def inject(
        self,
        messages: Sequence[Any],
        tools: frozenset[str] | None,
        new_system: NewSystemMessage,
        *,
        lessons_only: bool = False,
    ) -> Injected | None:
        """The request with its recalled text, which then counts as shown. `None` after an error of ours."""
        with self._lock:
            context, carrier = self._with_help(self.recall(tools), messages)
            if lessons_only:
                context = replace(context, lines=[line for line in context.lines if line.kind == LESSONS])
            with self.manager.reporter.guard("inject_failed"):
                self._forward_model_calls()
                call = Call(
                    messages,
                    context,
                    tools,
                    checkpointed=has_checkpointer(self.span.config or {}),
                    resumed=self.span.kind == "graph" and self.span.transcript.resumes,
                    carrier=carrier,
                )
                conversation = self._current_conversation()
                injected = conversation.inject(call, new_system, refresh=self._may_read())
                if context.lesson_tools:
                    self._exposure.add_agent(self._nested_agent(), context)
                self.mark_shown(injected.items, injected.lessons, context.lessons_withheld)
                if not (self.will_be_committed or self.read_only):
                    with self.manager.reporter.guard("injection_dropped"):
                        conversation.log.save(self.span.started_at)
                return injected
        return None

    def note_reply(self, injected: Injected, replies: Iterable[Any]) -> None:
        """Note what the model answered to a request from `inject`."""
        if self._conversation:
            self._conversation.note_reply(injected, replies)

    def take_unsaved_injections(self) -> Callable[[Session], None] | None:
        """A function that stores what the run injected, for the transaction that stores the trace."""
        with self._lock:
            self._forward_model_calls()
            return self._conversation.log.take_unsaved() if self._conversation else None

    def mark_shown(
        self, items: Iterable[RecalledItem], lessons: Collection[int], withheld: Collection[int]
    ) -> None:
        """Note what the model was shown, and which lessons the holdout kept from it."""
        self.used_recall = True
        self._exposure.add(items, lessons, withheld)

    def mark_context_shown(self, context: Context) -> None:
        """As `mark_shown`, for text that the app puts in the prompt itself."""
        self.mark_shown(recalled_items(context.lines), context.lessons_shown, context.lessons_withheld)

    def _with_help(self, context: Context, messages: Sequence[Any]) -> tuple[Context, int]:
        """The context with what is known about calls that just failed, and the message that it belongs on."""
        with self.manager.reporter.guard("recall_failed"):
            if failures := self.manager.failures(self, messages):
                if failures != self._last_help[0]:
                    lessons = self._preloaded_lessons
                    if self._may_read():
                        lessons = self.manager.lesson_selection(self.scope)
                    self._last_help = failures, self.manager.failure_help(self.scope, failures.calls, lessons)
                self._exposure.add_help(self._last_help[1], context)
                return with_help(context, self._last_help[1]), failures.position
        return context, -1

    def _may_read(self) -> bool:
        """Whether storage may be read here. On the event loop, what was preloaded has to do."""
        return not (self._is_preloaded and _is_on_event_loop())

    def _nested_agent(self) -> str | None:
        """The subagent that the calling code is part of, or `None` for the run's own agent."""
        span = registry.current_span()
        agent = span.agent_inside(self.span) if span else None
        return agent and label(agent)

    def _recall_key(self, tools: frozenset[str] | None) -> tuple[str | None, ...]:
        """Each agent of a run recalls for its own tools. A recall for any tool serves them all."""
        return () if tools is None else (self._nested_agent(),)

    def _cached_context(self, tools: frozenset[str] | None) -> Context | None:
        last = self._recalls.get(self._recall_key(tools))
        if last and (tools or frozenset()) <= (last.tools or frozenset()):
            is_current = (last.scope, last.query) == (self.scope, self.span.transcript.question())
            return last.context if is_current else None
        return None

    def _current_conversation(self) -> Conversation:
        # The scope can change, since a task may learn its user only after its start.
        if self._conversation is None or self._conversation.scope != self.scope:
            self._conversation = self.manager.conversation(self.scope)
        return self._conversation

    def _forward_model_calls(self) -> None:
        if self._conversation:
            new = self.events[self._events_forwarded :]
            self._events_forwarded += len(new)
            self._conversation.note_model_calls(event for event, _ in new if isinstance(event, ModelEvent))

    # The trace

    def add_event(self, event: RunEvent) -> None:
        if len(self.events) < MAX_EVENTS:
            self.events.append(event)
        else:
            self.manager.reporter.count("events_dropped")

    @property
    def was_blocked(self) -> bool:
        """Whether another middleware ended the run before ours saw a request.

        What a guardrail keeps from the model must not reach it later as a memory.
        """
        return self.span.awaits_request and not (self.span.paused or self._resumed)

    def partial_trace(self) -> Trace:
        """A trace that holds only the run's messages so far, masked."""
        trace, clip = new_trace(self.id, self.scope), self.manager.masker.clip
        trace.messages += self._resumed.messages if self._resumed else ()
        trace.messages += [replace(message, text=clip(message.text)) for message in self._new_messages()]
        return trace

    def to_trace(self, is_failure: FailureRule | None) -> Trace:
        """The masked trace of the ended run. If it was resumed, this extends the paused trace."""
        span, resumed = self.span, self._resumed
        if resumed:
            trace = replace(resumed, messages=list(resumed.messages), ended_at=clock.now())
        else:
            trace = new_trace(self.id, self.scope)
            trace.started_at = clock.from_seconds(span.started_at)
        trace.thread_name = self.config.thread_name or trace.thread_name
        trace.status = status_after(span.error)
        if trace.status != "error" and span.paused:  # Apps often leave the stream at the pause's chunk.
            trace.status = "interrupted"
        trace.error = describe_error(span.error) if trace.status == "error" else None
        trace.messages += self._in_local_time(self._new_messages())
        # If a guardrail raised, as for personal data, the input must not be stored.
        if not resumed and not (self.was_blocked and trace.status == "error"):
            trace.input = self._input(trace.messages)
        trace.output = self._output(trace.messages)
        if self.reward:
            (trace.reward, trace.reward_reason), trace.reward_source = self.reward, "app"
        builder.add_calls(trace, self.events, is_failure)
        builder.mask(trace, self.manager.masker)
        for agent in self._exposure.write_to(trace):
            self.manager.reporter.warn_once("subagent_not_injected", _SUBAGENT_NOT_INJECTED.format(agent))
        return trace

    def _in_local_time(self, messages: list[Message]) -> list[Message]:
        """The messages with the user's UTC offset, from which the learner tells what day it is for them."""
        if not (zone := self.config.timezone):
            return messages
        try:
            offset = offset_minutes(clock.from_seconds(self.span.started_at).astimezone(time_zone(zone)))
        except InvalidInputError as error:
            self.manager.reporter.report("bad_timezone", error)
            return messages
        return [replace(message, utc_offset=offset) for message in messages]

    def _new_messages(self) -> list[Message]:
        if self._is_delegated() or self.was_blocked:
            return []
        transcript, scope = self.span.transcript, self.scope
        said = transcript.said(stored_ids=self.span.config is None or has_checkpointer(self.span.config))
        if self._resumed and self._resumed.messages:
            return builder.new_messages(said, self._resumed.messages[-1].id, self._resumed.messages)
        # In a thread, a turn may be sent again, so its id is derived as `remember` derives it.
        repeatable = scope.thread_id is not None and self.span.kind != "task"
        last_id = derived_id(scope.project, scope.user_id, scope.thread_id, None if repeatable else self.id)
        if repeatable and said and not (said[0].role == "user" and said[0].id):
            last_id = self.manager.id_after(last_id, self.history())
        return builder.new_messages(said, last_id)

    def _is_delegated(self) -> bool:
        """Whether another agent wrote this run's input, so that it is not the user's words."""
        for span in self.span.upward():
            if span.kind == "tool":
                return True
            for run in span.runs:
                is_outer = run is not self and run.manager is self.manager
                if is_outer and run.config.has_same_owner(self.config) and span.transcript.question():
                    return True
        return False

    def _input(self, messages: list[Message]) -> Any:
        """The user's words if the run was given a conversation, and else the value that it was given."""
        transcript = self.span.transcript
        if _is_plain_value(transcript.input) and not transcript.resumes:
            return _cleaned(transcript.input)
        asked = [message.text for message in messages if message.role == "user"]
        if asked or transcript.resumes:
            return "\n".join(asked) or None
        return without_recalled(transcript.question()) or None

    def _output(self, messages: list[Message]) -> Any:
        """The last answer if the run returned a conversation, and else the value that it returned."""
        value = output_without_thinking(self.span.transcript.output)
        returned = messages_in(value)
        if value is not None and returned is None:
            return _cleaned(value)
        if isinstance(value, dict) and value.get("structured_response") is not None:
            return value["structured_response"]
        if returned:
            last = read_leniently(returned[-1])
            if last.role in ("assistant", "tool"):
                return last.results[0].value if last.results else without_recalled(last.text) or None
        return messages[-1].text if messages and messages[-1].role == "assistant" else None


def _is_plain_value(value: Any) -> bool:
    return value is not None and messages_in(value) is None


def _cleaned(value: Any) -> Any:
    return without_recalled(value) if isinstance(value, str) else value


def _is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
