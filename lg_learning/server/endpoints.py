"""What each call of the JSON API does.

A task's requests may reach different processes, so none keeps its state: what the task was told travels in
a receipt. Unlike a run in Python, a request fails when the store does, since its sender can try again.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from lg_learning.errors import InvalidInputError
from lg_learning.injection.recalled import recalled_items
from lg_learning.integrations.run import Run
from lg_learning.integrations.run_config import CONFIG_IDS, RunConfig
from lg_learning.integrations.spans import Span
from lg_learning.integrations.task import as_learnings, lesson_items
from lg_learning.machine import LearningMachine
from lg_learning.redaction.masker import ERROR_CHARS
from lg_learning.runtime import clock
from lg_learning.server import models
from lg_learning.server.inbox import SpanInbox
from lg_learning.storage import locks
from lg_learning.storage.database import Session
from lg_learning.tracing.builder import tool_names
from lg_learning.tracing.messages import derived_id
from lg_learning.tracing.tool_calls import ToolEvent
from lg_learning.tracing.transcript import TaskTranscript
from lg_learning.types import RecalledItem, Trace

_Count = Annotated[int, Field(ge=0, lt=2**63)]


class TaskConflictError(InvalidInputError):
    """A different task has the same id."""


class _Receipt(BaseModel):
    """What one answer told a task, and which lessons the holdout kept from it."""

    task: str
    items: list[tuple[_Count, Annotated[str, Field(max_length=200)], _Count]]
    shown: list[_Count]
    withheld: list[_Count]


class Endpoints:
    """The server's view of a machine. Each call's docstring is its summary in the OpenAPI description."""

    def __init__(self, machine: LearningMachine, quiet_seconds: float) -> None:
        self._machine = machine
        self._runs, self._db, self._recorder = machine._runs, machine._db, machine._recorder
        self.inbox = SpanInbox(
            machine.settings.project,
            self._db,
            self._recorder,
            self._runs.masker,
            self._runs.reporter,
            machine._importer.build,
            quiet_seconds,
        )

    def register_agent(self, request: models.AgentRequest) -> models.AgentResponse:
        """Tell the judge how an agent is set up."""
        definition = self._machine.register_agent(
            request.name, request.system_prompt, request.tools, request.mcp, request.model
        )
        return models.AgentResponse(name=definition.name, definition_id=definition.digest)

    def get_context(self, request: models.ContextRequest) -> models.ContextResponse:
        """Get what is recalled for a task's input."""
        run = self._run(request, request.input)
        transcript = run.span.transcript
        context = self._runs.context(
            run.scope, transcript.question(), run.history(), tool_names(request.tools)
        )
        receipt = _receipt(
            run, recalled_items(context.lines), context.lessons_shown, context.lessons_withheld
        )
        return models.ContextResponse(
            receipt=receipt, text=context.text, stable=context.stable, relevant=context.relevant
        )

    def get_learnings(self, request: models.LearningsRequest) -> models.LearningsResponse:
        """Get the lessons that serve a task."""
        run = self._run(request)
        shown, withheld = self._runs.lessons(run.scope, request.min_confidence)
        receipt = _receipt(
            run, lesson_items(shown), [each.id for each in shown], [each.id for each in withheld]
        )
        return models.LearningsResponse(receipt=receipt, **as_learnings(shown, run.scope.agent))

    def record_task(self, request: models.TaskRequest) -> models.TaskResponse:
        """Store a task that has ended, and learn from it. It is safe to send again."""
        trace = self._trace(request)
        content = _content(trace)

        def write(tx: Session) -> Literal["stored", "duplicate", "forgotten"]:
            if not tx.traces.exists(trace.id):
                return "stored" if self._recorder.add(tx, trace) else "forgotten"
            if _content(tx.traces.by_ids([trace.id])[0]) != content:
                raise TaskConflictError(f"A different task has the task_id {trace.id}.")
            return "duplicate"

        status = self._db.transact(write, [locks.named("task", trace.id)])
        if status == "stored":
            self._recorder.announce(trace)
            self._recorder.settle(trace.scope)  # Now, since the user's next task may reach another process.
        return models.TaskResponse(trace_id=trace.id, status=status)

    def reward(self, request: models.RewardRequest) -> models.RewardResponse:
        """Score a task, a trace or a thread. A second score replaces the first."""
        self._machine.reward(
            request.score, trace_id=request.trace_id, reason=request.reason, **_owner_ids(request)
        )
        return models.RewardResponse()

    def _run(
        self, request: models.TaskIds, input: object = None, output: object = None, **options: Any
    ) -> Run:
        span = Span("task", "task", None, None, request.task_id)
        assert isinstance(span.transcript, TaskTranscript)
        for role, value in (("user", input), ("assistant", output)):
            if value is not None:
                span.transcript.state(role, value)
        config = RunConfig.of(**_owner_ids(request), agent=request.agent, **options)
        return Run(self._runs, span, config)

    def _trace(self, request: models.TaskRequest) -> Trace:
        run = self._run(
            request, request.input, request.output, thread_name=request.thread_name, timezone=request.timezone
        )
        for receipt in request.receipts:
            _mark_shown(run, receipt)
        for call in request.tool_calls:
            run.add_event((_tool_event(call), None))
        if request.error is not None:
            run.span.error = Exception(request.error)
        if request.reward is not None:
            reason = request.reward_reason
            run.reward = (request.reward, reason and self._runs.masker.clip(reason, ERROR_CHARS))
        trace = self._runs.trace_of(run)
        trace.ended_at = _past(request.ended_at)
        trace.started_at = min(_past(request.started_at), trace.ended_at)
        return trace


def _owner_ids(request: models.TaskIds | models.RewardRequest) -> dict[str, Any]:
    return request.model_dump(include=set(CONFIG_IDS), exclude_none=True)


def _tool_event(call: models.ReportedToolCall) -> ToolEvent:
    if call.cancelled:
        event = ToolEvent.start(call.name, call.input)
    else:
        event = ToolEvent.reported(call.name, call.input, call.output, call.error)
    event.call.started_at, event.call.seconds = call.started_at and _past(call.started_at), call.seconds
    return event


def _past(moment: datetime | None) -> datetime:
    """A client's time in UTC. Its clock may be ahead, and a run from the future would escape `forget`."""
    return clock.from_seconds(min(moment.timestamp(), clock.seconds())) if moment else clock.now()


def _content(trace: Trace) -> object:
    return trace.scope, trace.input, trace.output, [(call.name, call.input) for call in trace.tool_calls]


def _receipt(run: Run, items: list[RecalledItem], shown: list[int], withheld: list[int]) -> str:
    rows = [(item.id, item.kind, item.tokens) for item in items]
    receipt = _Receipt(task=_digest(run), items=rows, shown=shown, withheld=withheld)
    return urlsafe_b64encode(receipt.model_dump_json().encode()).decode()


def _mark_shown(run: Run, text: str) -> None:
    try:
        receipt = _Receipt.model_validate_json(urlsafe_b64decode(text))
    except ValueError:
        raise InvalidInputError("A receipt is not one that the server gave.") from None
    if receipt.task != _digest(run):
        raise InvalidInputError("A receipt was given for other ids. Send the same ids in each request.")
    run.mark_shown([RecalledItem(*row) for row in receipt.items], receipt.shown, receipt.withheld)


def _digest(run: Run) -> str:
    return derived_id(repr(run.scope))
