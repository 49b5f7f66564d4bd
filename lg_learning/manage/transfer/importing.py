"""Storing conversations in small transactions, so that a running app's own writes get their turn."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from lg_learning import clock
from lg_learning.errors import InvalidInputError
from lg_learning.identity import Id, Identity
from lg_learning.manage import rewards
from lg_learning.manage.erasure import forgetting
from lg_learning.manage.transfer import reading, restoring
from lg_learning.manage.transfer.conversations import Conversation, Reader
from lg_learning.manage.transfer.dates import DateOrder, Dates
from lg_learning.manage.transfer.results import MOST_PROBLEMS, Imported, Problem
from lg_learning.parts import Parts
from lg_learning.recording.conversation import traces_from
from lg_learning.recording.ids import derived_id
from lg_learning.recording.messages import read_leniently
from lg_learning.trace import Trace

Progress = Callable[[int, int], None]
"""Gets how many bytes are read, and of how many."""
_Numbered = tuple[int, Trace]
"""A trace, with the number of its conversation."""
_BATCH_ROWS = 500
_BATCH_CHARS = 2_000_000


def import_file(
    parts: Parts,
    source: reading.Source,
    *,
    user_id: Id | None = None,
    agent: str | None = None,
    fields: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    timezone: str | None = None,
    encoding: str | None = None,
    learn: bool = False,
    include_erased: bool = False,
    progress: Progress | None = None,
) -> Imported:
    """Take in conversations as JSON or JSON Lines, or restore an export. What is stored already is skipped.

    Conversations wait for `machine.learn()`, unless `learn` queues them for the worker.
    """
    reader = Reader(Dates.checked(date_order, timezone), fields or {})
    report = progress or (lambda _done, _total: None)
    with reading.opened(source, encoding) as file:
        if header := file.header():
            if user_id is not None:
                raise InvalidInputError("An export names its own users, so user_id does not go with it.")
            return restoring.restore(parts, file, header, include_erased=include_erased, progress=report)
        who = parts.settings.identity(user_id, agent=agent)
        intake = Intake(parts, who, learn, include_erased, lambda: report(file.raw.tell(), file.size))
        result = intake.take(reader.read(reading.values(file), {}))
    if not (result.conversations or result.known or result.erased or result.refused):
        raise InvalidInputError("The file holds no conversations.")
    result.ignored_fields = sorted(reader.ignored)
    return result


@dataclass
class Intake:
    parts: Parts
    default: Identity
    """The user and the agent of conversations that name none."""
    learn: bool
    include_erased: bool
    on_batch: Callable[[], None] = lambda: None

    def take(self, found: Iterable[Conversation | Problem]) -> Imported:
        result = Imported(projects=[self.default.project])
        newest, began = 0, clock.seconds()
        for batch in _batches(self._numbered(found, result)):
            numbers = {trace.id: number for number, trace in reversed(batch)}
            added = self.parts.inbox.remember([trace for _, trace in batch], learn=self.learn)
            result.rescored += self._rescore(batch, added)
            for trace in added:
                result.traces += 1
                result.messages += len(trace.messages)
                if numbers[trace.id] > newest:
                    newest = numbers[trace.id]
                    result.conversations += 1
                    result.without_user += trace.user_id is None
            # A batch that waited for the lock may have come in just after its user was forgotten.
            for user in {trace.user_id for _, trace in batch if trace.user_id}:
                if forgetting.erased_at(self.parts, self.default.project, user) > began:
                    forgetting.forget(self.parts, user)
            self.on_batch()
        result.known -= result.conversations
        return result

    def _rescore(self, batch: list[_Numbered], added: list[Trace]) -> int:
        """A reward is often added to a log after the conversation, and so after its first import."""
        stored = {trace.id: trace.reward for trace in added}
        scored = {trace.id: trace for _, trace in batch if trace.reward is not None}
        known = [trace for trace in scored.values() if trace.reward != stored.get(trace.id)]
        return rewards.reward_known(self.parts, known, learn=self.learn) if known else 0

    def _numbered(self, found: Iterable[Conversation | Problem], result: Imported) -> Iterator[_Numbered]:
        for each in found:
            if isinstance(each, Problem):
                result.refuse(each)
            else:
                try:
                    traces = self._traces(each)
                except (InvalidInputError, RecursionError) as error:
                    result.refuse(Problem(each.place, str(error)))
                else:
                    result.known += bool(traces)
                    result.erased += not traces
                    yield from ((result.known, trace) for trace in traces)
            if result.refused >= MOST_PROBLEMS and not result.known:
                result.problems.append(Problem("the rest", "It was not read, since nothing so far could be."))
                return

    def _traces(self, conversation: Conversation) -> list[Trace]:
        """Empty if the conversation is from before its user was forgotten."""
        user, began = conversation.user or self.default.user_id, clock.now()
        who = self.parts.settings.identity(
            user, conversation.thread or _own_thread(conversation), conversation.agent or self.default.agent
        )
        traces = traces_from(
            conversation.messages, who, conversation.at, self.parts.masker, self.parts.settings.is_failure
        )
        if not traces:
            raise InvalidInputError("It has no words of a user or an assistant, and no tool call.")
        if conversation.reward is not None:
            traces[-1].reward, traces[-1].reward_source = conversation.reward, "app"
        erased_at = 0 if self.include_erased else forgetting.erased_at(self.parts, who.project, user)
        # One without a date was stamped just now, and may be from any time.
        later = erased_at < traces[0].started_at.timestamp() < began.timestamp()
        return traces if later or not erased_at else []


def _own_thread(conversation: Conversation) -> str:
    """A thread for a conversation that names none. It follows from the words, so a repeat finds it again."""
    said = [
        (entry.text, entry.requests, entry.results) for entry in map(read_leniently, conversation.messages)
    ]
    return f"import-{derived_id(conversation.at, said)[:12]}"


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
