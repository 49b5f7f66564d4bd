"""`RunManager`: finds the run that code is part of, recalls for it, and commits it when it ends."""

import asyncio
from collections.abc import Iterable, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from lg_learning.config import Settings
from lg_learning.errors import InvalidInputError
from lg_learning.injection.failure_help import Failures, help_for, newest_failures
from lg_learning.injection.history import History
from lg_learning.injection.injector import Conversation, Injector
from lg_learning.integrations.langgraph_internals import Config, ambient_config
from lg_learning.integrations.run import Run
from lg_learning.integrations.run_config import RunConfig
from lg_learning.integrations.spans import Span, registry
from lg_learning.redaction.masker import Masker
from lg_learning.retrieval.context import LessonSelection
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage.database import Database
from lg_learning.text.values import snapshot
from lg_learning.tracing.builder import (
    ToolSpec,
    definition_from,
    definition_seen,
    masked_call,
    setup_seen,
    tool_spec,
)
from lg_learning.tracing.messages import ParsedMessage, next_id, read_leniently, text_of, without_recalled
from lg_learning.tracing.tool_calls import ToolEvent
from lg_learning.types import AgentDefinition, Context, Query, Record, Scope, ToolCall, Trace
from lg_learning.worker.recorder import TraceRecorder

_MAX_PAUSED_MESSAGES = 10
_NOTHING_GIVEN = RunConfig()
_NO_USER = (
    "A run has no user_id, so nothing personal is learned or recalled, and other runs learn only its "
    "fixes of an argument's form. If you are the only user, any fixed id gives you the rest, as in "
    'agent.invoke(..., {"configurable": {"user_id": "me"}}) or machine.task(user_id="me"). '
    "If all users trust each other, LearningMachine(share_after=1) shares every lesson."
)
_NOT_INJECTED = (
    "A run was recorded, but nothing that was learned reached its model. Add machine.inject, as in "
    "model.invoke(machine.inject(messages)) or prompt | machine.inject | model."
)


class RunManager:
    """The link between one machine and the runs of its agents. Every integration holds one.

    `handle` is only held: the machine stays open for as long as any agent refers to this manager.
    """

    def __init__(
        self,
        settings: Settings,
        db: Database,
        recorder: TraceRecorder,
        recall_service: RecallService,
        injector: Injector,
        masker: Masker,
        reporter: ErrorReporter,
        threads: ThreadPool,
        *,
        handle: object,
    ) -> None:
        self.settings = settings
        self.masker = masker
        self.reporter = reporter
        self.threads = threads
        self._db = db
        self._recorder = recorder
        self._recall_service = recall_service
        self._injector = injector
        self._histories = injector.cache.histories
        self._handle = handle
        self._injects_outside_runs = False
        self.own_tool_names: set[str] = set()
        """The tools that the machine has handed out. They are left out of an agent's definition."""

    # Finding a run

    def read_config(self, *configs: Config | None, context: Any = None) -> RunConfig:
        """Read whom a run is for. A bad id must not stop the agent, so that run is anonymous."""
        with self.reporter.guard("bad_identity"):
            return RunConfig.from_langchain(*configs, context=context)
        return RunConfig.anonymous(*configs, context=context)

    def nearest_run(self, span: Span | None) -> Run | None:
        """This machine's run on the span, or on the nearest span around it."""
        while span:
            for run in span.runs:
                if run.manager is self:
                    return run
            span = span.parent
        return None

    def current_run(self, config: Config | None = None) -> Run | None:
        """The run that the calling code is part of. Code that acts for another user is part of none."""
        span = registry.current_span(config)
        run = self.nearest_run(span)
        if run is None or span is None:
            return None
        if config is None and run.span in (span, span.parent if span.kind == "node" else None):
            return run
        if (graph := span.graph) and graph not in run.span.upward():
            run = self.claim(graph, RunConfig(), self.read_config(graph.config))
        asked = self.read_config(config, ambient_config())
        is_inherited = asked.has_same_owner(self.read_config(run.span.config))
        return run if (is_inherited and not asked.read_only) or run.join(None, asked) else None

    def claim(self, span: Span, given: RunConfig, seen: RunConfig) -> Run:
        """The run that records `span`: the one that it is already inside, or else a new one.

        `given` is what the app told the integration, and `seen` is what the span's config says.
        """
        outer = self.nearest_run(span)
        if outer and outer.join(span, given.over(seen)):
            outer.provisional = False
            return outer
        return Run(self, span, given, seen.over(RunConfig(read_only=bool(outer and outer.read_only))))

    def claim_graph(self, config: Config | None = None, given: RunConfig = _NOTHING_GIVEN) -> Run | None:
        """For code in a node: the run that records the node's graph, which is started if there is none."""
        span = registry.current_span(config)
        run, graph = self.nearest_run(span), span and span.graph
        if graph and run is None:
            return Run(self, graph, given)
        if graph and run and graph not in run.span.upward():
            return self.claim(graph, given, self.read_config(graph.config))
        if run:
            run.provisional = False
        return run

    def unrecorded_run(self, messages: list[Any], given: RunConfig, config: Config | None) -> Run:
        """A run for `inject` outside any recorded run. Its span never closes, so it leaves no trace."""
        self._injects_outside_runs = True
        seen = self.read_config(config, ambient_config())
        run = Run(self, Span("chain", "inject", None, messages), given, seen)
        run.will_be_committed = False
        if run.scope.user_id is None:
            self.reporter.warn_once(
                "no_user", "inject found no run and no user_id, so it adds nothing personal."
            )
        return run

    # Resuming

    def find_paused(self, run: Run) -> Trace | None:
        """The stored trace of the interrupted run that `run` continues, if any."""
        if not run.span.may_resume or run.scope.thread_id is None:
            return None
        scope = run.scope
        with self._db.read() as session:
            own = session.traces.last_paused(scope)
        if own:
            return own if run.span.transcript.resumes or _has_same_input(run, own) else None
        is_resumed = any(span.kind == "graph" and span.transcript.resumes for span in run.span.upward())
        if scope.user_id is not None or not is_resumed:
            return None
        # Apps often resume with the thread's id alone. Users may share an id, so the state must match too.
        with self._db.read() as session:
            candidates = session.traces.paused_for_any_user(scope)
        found = [
            trace
            for trace in candidates
            if scope.tenant_id in (None, trace.tenant_id) and _is_in_state(run, trace)
        ]
        return found[0] if len({(trace.tenant_id, trace.user_id) for trace in found}) == 1 else None

    def close_if_long(self, run: Run, paused: Trace) -> bool:
        """Commit a long paused trace as finished, and say whether that was done.

        A chat that pauses for each message never ends, and would otherwise never be learned from.
        """
        is_long = len(paused.messages) >= _MAX_PAUSED_MESSAGES and not _interrupted_calls(paused)
        if not is_long or run.read_only or not run.span.transcript.resumes:
            return False
        self._recorder.commit(replace(paused, status="success"), resumed=True)
        return True

    # Recalling

    def recall(self, scope: Scope, query: str, history: History, tools: frozenset[str] | None) -> Context:
        """What a run is told for the user's message. It is empty after an error of ours."""
        with self.reporter.guard("recall_failed"):
            return self.context(scope, query, history, tools)
        return Context()

    def context(self, scope: Scope, query: str, history: History, tools: frozenset[str] | None) -> Context:
        """As `recall`, but an error is raised."""
        # Masked, since they are compared with stored turns, and the last ones may be embedded.
        key = scope.tenant_key, scope.user_id, scope.thread_id
        earlier = [*filter(None, self._histories.scan(key, history, self._masked, ""))]
        self._recorder.settle(scope)
        text = self.masker.clip(without_recalled(query))
        return self._recall_service.recall(Query(text, scope, earlier, tools, explained=False))

    def id_after(self, first_id: str, history: History) -> str:
        """The id of the last turn in a thread's history, each being derived from the one before."""
        ids = self._histories.scan((first_id,), history, _next_id, first_id)
        return ids[-1] if ids else first_id

    def _masked(self, _: str, message: Any) -> str:
        turn = _turn(message)
        return self.masker.clip(without_recalled(turn.text)) if turn else ""

    def lessons(self, scope: Scope, min_confidence: float) -> tuple[list[Record], list[Record]]:
        """The lessons that a run is shown, best first, and those that the holdout keeps from it."""
        self._recorder.settle(scope)
        selection = self._recall_service.lessons(scope)
        shown, withheld = (
            [lesson for lesson in lessons if (lesson.confidence or 0.0) >= min_confidence]
            for lessons in (selection.shown, selection.withheld)
        )
        return shown, withheld

    def failures(self, run: Run, messages: Sequence[Any]) -> Failures | None:
        """The calls that failed in the request's last step."""
        return newest_failures(messages, run.events, self._is_failure if self.settings.is_failure else None)

    def lesson_selection(self, scope: Scope) -> LessonSelection:
        """Every lesson that serves the scope now, with no wait for the worker."""
        return self._recall_service.lessons(scope)

    def failure_help(self, scope: Scope, calls: Iterable[ToolCall], lessons: LessonSelection) -> Context:
        """The lessons about the errors of these calls. They are masked first, as they were when learned."""
        masked = [masked_call(call, self.masker) for call in calls]
        return help_for(masked, lessons, scope, self.settings.recall_tokens)

    def conversation(self, scope: Scope) -> Conversation:
        """The object that adds recalled text to the requests of this scope's thread."""
        return Conversation(self._injector, scope)

    # Committing

    def commit(self, run: Run) -> None:
        """Store an ended run's trace, with the agent's definition and what was injected."""
        if run.read_only:
            run.take_unsaved_injections()  # They stay in this process's cache only.
            if run.trial:
                run.trial.traces.append(self.trace_of(run))
            return
        resumed = run.resumed_trace() is not None
        if run.provisional:
            return
        trace = self.trace_of(run)
        if trace.user_id is None:
            self.reporter.warn_once("no_user", _NO_USER)
        is_served = run.used_recall or resumed or run.was_blocked or self._injects_outside_runs
        if trace.model_calls and trace.status == "success" and not is_served:
            self.reporter.warn_once("not_injected", _NOT_INJECTED)
        definition = self._definition(run, trace.agent)
        self._recorder.commit(trace, definition, resumed=resumed, also=run.take_unsaved_injections())

    def trace_of(self, run: Run) -> Trace:
        """The masked trace of an ended run."""
        return run.to_trace(self._is_failure if self.settings.is_failure else None)

    def register_agent(
        self, name: str, system_prompt: Any, tools: Iterable[Any], mcp: Any, model_config: Any
    ) -> AgentDefinition:
        """Store the definition that applies to those of an agent's runs that show none."""
        agent = self.settings.scope(agent=name).agent
        prompt = text_of(getattr(system_prompt, "content", system_prompt))
        specs = [_registered_tool(tool) for tool in tools]
        definition = definition_from(self.masker, agent, prompt, specs, mcp, model_config)
        self._recorder.register(definition)
        return definition

    def _is_failure(self, tool: str, result: Any) -> bool | str | None:
        """The app's rule. If it raises, the default rule decides."""
        rule = self.settings.is_failure
        with self.reporter.guard("is_failure_failed"):
            return rule(tool, result) if rule else None
        return None

    def _definition(self, run: Run, agent: str) -> AgentDefinition | None:
        with self.reporter.guard("definition_dropped"):
            prompt, tools = setup_seen(run.events)
            specs = [spec for name, spec in (tools | run.tools).items() if name not in self.own_tool_names]
            if specs or without_recalled(prompt).strip():
                return definition_seen(self.masker, agent, prompt, specs)
        return None


def claim_at_start(graph: Span) -> None:
    """Claim a graph for each machine that is built into it, since its run may end before their hooks."""
    if (call := graph.call) is None:
        return
    for middleware in registry.middlewares_in(call.state_keys()):
        manager = middleware.run_manager
        if launcher := call.subagent_launcher():
            middleware.subagents.attach(launcher)
        graph.awaits_request = True
        is_new = manager.nearest_run(graph) is None
        run = manager.claim(graph, middleware.given, manager.read_config(call.config, context=call.context))
        run.provisional = is_new and graph.transcript.resumes
    # An app may route around our nodes to keep a run out, so they only continue a trace that has begun.
    for node in call.node_runnables() if graph.may_resume else ():
        owner = getattr(node, "run_manager", None)
        if isinstance(owner, RunManager) and owner.nearest_run(graph) is None:
            seen = owner.read_config(call.config, context=call.context)
            Run(owner, graph, RunConfig(), seen).provisional = True


def commit_runs(runs: Iterable[Run]) -> None:
    """Commit the runs of a closed span, which may belong to several machines."""
    for run in runs:
        with run.manager.reporter.guard("trace_dropped"):
            run.manager.commit(run)


async def acommit_runs(runs: tuple[Run, ...]) -> None:
    """As `commit_runs`, off the event loop. A run that is cancelled meanwhile still leaves its trace."""
    if runs:
        committed = runs[0].manager.threads.submit(partial(copy_context().run, commit_runs, runs))
        await asyncio.shield(asyncio.wrap_future(committed))


def _turn(message: Any) -> ParsedMessage | None:
    """The message, if it holds words of the user's or the assistant's."""
    parsed = read_leniently(message)
    return parsed if parsed.role in ("user", "assistant") and parsed.text.strip() else None


def _next_id(previous: str, message: Any) -> str:
    turn = _turn(message)
    return next_id(previous, turn.role, turn.text) if turn else previous


def _has_same_input(run: Run, paused: Trace) -> bool:
    """Whether a subgraph continues the trace. It is resumed with its first input, just as it is started."""
    if not paused.messages:
        return bool(_interrupted_calls(paused))
    asked = {entry.id for entry in run.span.transcript.said() if entry.role == "user"}
    return any(message.id in asked for message in paused.messages)


def _is_in_state(run: Run, paused: Trace) -> bool:
    """Whether the resumed graph holds something of the trace: a message, a waiting call or its input."""
    transcript, masker = run.span.transcript, run.manager.masker
    if transcript.holds_any({message.id for message in paused.messages}):
        return True
    calls = [event.call for event, _ in run.events if isinstance(event, ToolEvent)]
    running = [(call.call_id, call.name, masker.json(call.input)) for call in calls if call.call_id]
    if any((call.call_id, call.name, call.input) in running for call in _interrupted_calls(paused)):
        return True
    given = paused.input if isinstance(paused.input, dict) else {}
    texts = {key: value for key, value in given.items() if isinstance(value, str) and value}
    return bool(texts) and all(snapshot(transcript.field(key)) == text for key, text in texts.items())


def _interrupted_calls(paused: Trace) -> list[ToolCall]:
    return [call for call in paused.tool_calls if call.skipped == "interrupted"]


def _registered_tool(tool: Any) -> ToolSpec:
    spec = tool_spec({"name": tool} if isinstance(tool, str) else tool)
    if spec is None and (callable(tool) or hasattr(tool, "invoke")):
        from langchain_core.utils.function_calling import convert_to_openai_tool

        spec = tool_spec(convert_to_openai_tool(tool))
    if spec is None:
        raise InvalidInputError(
            f"A tool is a function, a LangChain tool, a name or a dict with a name: {tool!r}"
        )
    return spec
