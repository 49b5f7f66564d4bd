"""Importing conversations. They are stored in small transactions, so that the app can write meanwhile."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from lg_learning.config import Settings
from lg_learning.errors import InvalidInputError
from lg_learning.io import archive, files
from lg_learning.io.checkpoints import UserOf, read_threads
from lg_learning.io.erasure import Eraser
from lg_learning.io.files import Problem
from lg_learning.io.messages import digest_of
from lg_learning.io.model import (
    FieldNames,
    Imported,
    ImportFormat,
    LoggedConversation,
    ReadContext,
    RunDetails,
)
from lg_learning.io.reader import FileReader, Found
from lg_learning.io.restore import Restorer
from lg_learning.redaction.masker import ERROR_CHARS, Masker, label
from lg_learning.runtime import clock
from lg_learning.storage.archive import TableRow
from lg_learning.text.dates import DateOrder, DateReader
from lg_learning.tracing.builder import definition_seen, tool_spec, traces_from
from lg_learning.types import AgentDefinition, Id, Scope, Trace
from lg_learning.worker.recorder import TraceRecorder

Progress = Callable[[int, int], None]
"""Called with the bytes read so far, and the total."""
_Numbered = tuple[int, Trace]
"""A trace, with the number of its conversation."""
_BATCH_ROWS = 500
_BATCH_CHARS = 2_000_000


class ApplyRewards(Protocol):
    """Gives stored traces the rewards that a log now has for them, and returns how many changed."""

    def __call__(self, logged: Iterable[Trace], /, *, learn: bool) -> int: ...


@dataclass
class _Job:
    """The options and the state of one import."""

    default: Scope
    """The user, tenant and agent of conversations that name none."""
    learn: bool
    include_erased: bool
    context: ReadContext
    definitions: dict[str, AgentDefinition] = field(default_factory=dict)
    """The agent definitions that the current batch refers to."""

    def keep(self, definition: AgentDefinition) -> None:
        """Note a definition as the newest, which is the one that outlasts its batch."""
        self.definitions.pop(definition.digest, None)
        self.definitions[definition.digest] = definition


class Importer:
    """Stores conversations from files and checkpointers, and hands exports to the `Restorer`."""

    def __init__(
        self,
        settings: Settings,
        masker: Masker,
        recorder: TraceRecorder,
        eraser: Eraser,
        restorer: Restorer,
        apply_rewards: ApplyRewards,
    ) -> None:
        self._settings = settings
        self._masker = masker
        self._recorder = recorder
        self._eraser = eraser
        self._restorer = restorer
        self._apply_rewards = apply_rewards

    def import_file(
        self,
        source: files.Source,
        *,
        user_id: Id | None = None,
        tenant_id: Id | None = None,
        agent: str | None = None,
        fields: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        timezone: str | None = None,
        encoding: str | None = None,
        learn: bool = False,
        include_erased: bool = False,
        progress: Progress | None = None,
        formats: Sequence[ImportFormat] = (),
    ) -> Imported:
        """Implements `LearningMachine.import_file`, which documents the arguments."""
        context = ReadContext(FieldNames(fields), DateReader.checked(date_order, timezone))
        reader = FileReader(context, formats)
        report = progress or (lambda _done, _total: None)
        with files.opened(source, encoding) as file:
            if header := export_header(file):
                if user_id is not None or tenant_id is not None:
                    given = "tenant_id" if user_id is None else "user_id"
                    raise InvalidInputError(f"An export names its own users, so {given} does not go with it.")
                return self._restorer.restore(file, header, include_erased=include_erased, progress=report)
            job = _Job(
                self._settings.scope(user_id, agent=agent, tenant_id=tenant_id),
                learn,
                include_erased,
                context,
            )
            result = self._store(job, reader.read(file), lambda: report(file.raw.tell(), file.size))
        if not (result.conversations or result.known or result.erased or result.refused):
            unread = "".join(f" Not read: {what} ({count:,})." for what, count in result.unread.items())
            raise InvalidInputError(f"The file holds no conversations.{unread}")
        result.ignored_fields, result.formats = sorted(context.names.ignored), sorted(reader.recognised)
        return result

    def import_threads(
        self,
        source: Any,
        *,
        thread_ids: Iterable[Id] | None = None,
        user_of: UserOf | None = None,
        tenant_id: Id | None = None,
        agent: str | None = None,
        key: str = "messages",
        learn: bool = False,
        include_erased: bool = False,
    ) -> Imported:
        """Implements `LearningMachine.import_threads`, which documents the arguments."""
        job = _Job(
            self._settings.scope(agent=agent, tenant_id=tenant_id), learn, include_erased, ReadContext()
        )
        return self._store(job, read_threads(source, thread_ids, user_of, key))

    def build(self, conversation: LoggedConversation) -> tuple[list[Trace], AgentDefinition | None]:
        """A conversation's masked traces and its agent's definition, for a caller that stores them itself."""
        scope = self._settings.scope(tenant_id=conversation.tenant)
        job = _Job(scope, learn=True, include_erased=True, context=ReadContext())
        return self._traces(job, conversation), next(reversed(job.definitions.values()), None)

    def _store(self, job: _Job, found: Found, on_batch: Callable[[], None] = lambda: None) -> Imported:
        result = Imported(projects=[job.default.project])
        newest, began = 0, clock.seconds()
        for batch in _batches(self._numbered(job, found, result)):
            numbers = {trace.id: number for number, trace in reversed(batch)}
            added = self._recorder.remember(
                [trace for _, trace in batch], learn=job.learn, shown=job.definitions.values()
            )
            # The last conversation may go on in the next batch.
            job.definitions = dict(list(job.definitions.items())[-1:])
            result.rescored += self._rescore(job, batch, added)
            for trace in added:
                result.traces += 1
                result.messages += len(trace.messages)
                result.tool_calls += len(trace.tool_calls)
                result.failures += len(trace.failures)
                if numbers[trace.id] > newest:
                    newest = numbers[trace.id]
                    result.conversations += 1
                    result.without_user += trace.user_id is None
            # A batch that waited for the lock may have come in just after its user or tenant was forgotten.
            for whose in self._eraser.erased_since({trace.scope for _, trace in batch}, began):
                self._eraser.forget(whose)
            on_batch()
        result.known -= result.conversations
        result.unread = dict(job.context.unread.most_common())
        return result

    def _rescore(self, job: _Job, batch: list[_Numbered], added: list[Trace]) -> int:
        """Apply changed rewards. One is often added to a log after its first import."""
        stored = {trace.id: trace.reward for trace in added}
        scored = {trace.id: trace for _, trace in batch if trace.reward is not None}
        known = [trace for trace in scored.values() if trace.reward != stored.get(trace.id)]
        return self._apply_rewards(known, learn=job.learn) if known else 0

    def _numbered(self, job: _Job, found: Found, result: Imported) -> Iterator[_Numbered]:
        for each in found:
            if isinstance(each, Problem):
                result.refuse(each)
            else:
                try:
                    traces = self._traces(job, each)
                except (InvalidInputError, RecursionError) as error:
                    result.refuse(Problem(each.place, str(error)))
                else:
                    result.known += bool(traces)
                    result.erased += not traces
                    yield from ((result.known, trace) for trace in traces)

    def _traces(self, job: _Job, conversation: LoggedConversation) -> list[Trace]:
        """Build the conversation's traces: none if it is from before its user or tenant was forgotten."""
        user, began = conversation.user or job.default.user_id, clock.now()
        scope = self._settings.scope(
            user,
            conversation.thread or f"import-{digest_of(conversation)}",
            conversation.agent or job.default.agent,
            tenant_id=conversation.tenant or job.default.tenant_id,
        )
        traces = traces_from(
            conversation.messages,
            scope,
            conversation.at,
            self._masker,
            self._settings.is_failure,
            job.context.skip,
            job.keep,
            self._recorder.is_in_tenant,
        )
        if not traces:
            raise InvalidInputError("It has no words of a user or an assistant, and no tool call.")
        if conversation.run:
            self._add_details(job, traces, conversation.run)
        if conversation.reward is not None:
            traces[-1].reward, traces[-1].reward_source = conversation.reward, "app"
        erased_at = 0 if job.include_erased else self._eraser.erased_at(scope)
        # One without a date was stamped just now, and may be from any time.
        later = erased_at < traces[0].started_at.timestamp() < began.timestamp()
        return traces if later or not erased_at else []

    def _add_details(self, job: _Job, traces: list[Trace], run: RunDetails) -> None:
        masker, last = self._masker, traces[-1]
        last.ended_at = max(last.ended_at, run.ended_at or last.ended_at)
        last.agents = [label(name) for name in run.agents]
        if run.error:
            last.status, last.error = "error", masker.clip(run.error, ERROR_CHARS)
        last.model_calls = [
            replace(
                call,
                name=label(call.name),
                agent=call.agent and label(call.agent),
                error=call.error and masker.clip(call.error, ERROR_CHARS),
            )
            for call in run.model_calls
        ]
        for call in (call for trace in traces for call in trace.tool_calls):
            if timed := run.tool_calls.get(call.call_id):
                ran = timed.pop(0)
                call.started_at, call.seconds = ran.started_at, ran.seconds
                call.agent = ran.agent and label(ran.agent)
        if run.system_prompt or run.tools:
            tools = [spec for tool in run.tools if (spec := tool_spec(tool))]
            definition = definition_seen(masker, last.agent, run.system_prompt, tools)
            job.keep(definition)
            for trace in traces:
                trace.definition_id = definition.digest


def export_header(file: files.File) -> TableRow | None:
    """The header, if the file is an export of this package."""
    return archive.header_of(next(file.head(), ""))


def _batches(traces: Iterable[_Numbered]) -> Iterator[list[_Numbered]]:
    batch: list[_Numbered] = []
    rows = chars = 0
    for number, trace in traces:
        batch.append((number, trace))
        rows += 1 + len(trace.messages) + len(trace.tool_calls)
        chars += sum(len(message.text) for message in trace.messages)
        if rows >= _BATCH_ROWS or chars >= _BATCH_CHARS:
            yield batch
            batch, rows, chars = [], 0, 0
    if batch:
        yield batch
