"""Builds each model request so that it extends the one before.

Providers cache a request's prefix, and Claude signs its thinking over it. So recalled text stays where it was
first put, and only what is new is added, to the newest message. Where the past has to change, the thinking
blocks and response ids that were bound to it are left out.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lg_learning.injection.failure_help import HELP_HEADING
from lg_learning.injection.log import InjectionCache, InjectionLog, Past
from lg_learning.injection.recalled import (
    UPDATED,
    WITHDRAWN,
    Block,
    Lines,
    RecalledText,
    items_of,
    stored_line,
)
from lg_learning.injection.request import (
    ModelInput,
    NewSystemMessage,
    digest,
    key_after,
    outline_of,
    response_time,
    with_system_text,
    with_text,
    without_response_id,
    without_thinking,
)
from lg_learning.retrieval.context import lesson_line, line_of
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage.database import Database
from lg_learning.storage.injections import InjectedLine, Injection, checksum, is_intact, owner_of
from lg_learning.text.excerpts import CUT, CUT_AT_END
from lg_learning.text.truncation import truncate
from lg_learning.tracing.messages import role_of
from lg_learning.tracing.tool_calls import ModelEvent
from lg_learning.types import LESSONS, Context, Line, RecalledItem, Record, Scope

BUDGETS_PER_THREAD = 8
"""A request holds at most this many times `recall_tokens` of recalled text."""
_WITHDRAWN_CHARS = 160
_UPDATE_CHARS = 2000


@dataclass(frozen=True)
class Injector:
    """What the conversations of one machine have in common."""

    db: Database
    reporter: ErrorReporter
    recall_tokens: int
    recall_service: RecallService
    thread_stores: Collection[str]
    """The stores whose records describe one thread, such as its summary."""
    cache: InjectionCache = field(default_factory=InjectionCache)


class Call(NamedTuple):
    """One model call, before injection."""

    messages: Sequence[Any]
    context: Context
    tools: Collection[str] | None = None
    checkpointed: bool = False
    resumed: bool = False
    carrier: int = -1
    """Which of the newest messages should take the new text, counted from the end."""


class Injected(NamedTuple):
    """One model call, after injection."""

    messages: list[Any]
    system_text: str
    items: list[RecalledItem]
    """Everything in the request, old and new."""
    lessons: list[int]
    """The lessons in the request that were not replaced or withdrawn since."""
    key: str
    outline: tuple[str, ...]
    injection: Injection


class Conversation:
    """Injects into the model calls of one run. It is not thread-safe."""

    def __init__(self, injector: Injector, scope: Scope) -> None:
        self.scope = scope
        self.log = InjectionLog(injector.db, injector.cache, scope, injector.recall_service.partitions_of)
        self._injector = injector
        self._key = digest(scope.tenant_key, scope.agent, scope.user_id, scope.thread_id)
        self._owner = owner_of(scope)
        self._awaiting_reply: dict[tuple[str, ...], Injected] = {}
        self._open_calls: list[ModelEvent] = []

    def preload(self, messages: Sequence[Any], context: Context) -> None:
        """Read what `inject` will need, so that it can then be called without `refresh` and do no I/O."""
        self._load(self._parse(messages), context, refresh=True)

    def inject(self, call: Call, new_system: NewSystemMessage, *, refresh: bool = True) -> Injected:
        """Add recalled text to a call. Without `refresh`, what this run has read is not read again."""
        request = self._parse(call.messages)
        past = self._load(request, call.context, refresh=refresh)
        tools = digest(*sorted(call.tools or ()))
        injection = self._earlier_attempt(request, tools) if call.resumed else None
        injection = injection or self._next_injection(request, call, past, tools)
        told = self._replay(request, [*past, (len(request.messages), injection)])
        blocks = told.blocks()
        messages, edits = self._edited(request, told, blocks)
        injection = injection._replace(edits=edits, at=clock.seconds())
        self.log.add_request(request.key, injection)
        system, system_text = request.system, blocks[0].text
        if system_text:
            system = with_system_text(system, system_text, new_system)
        items, current = items_of(blocks), self.log.current
        lessons = [item.id for item in items if item.kind == LESSONS and item.id in current]
        outline = outline_of(system, (messages or system or [""])[-1])
        injected = self._awaiting_reply[outline] = Injected(
            [*system, *messages], system_text, items, lessons, request.key, outline, injection
        )
        return injected

    def note_reply(self, injected: Injected, replies: Iterable[Any]) -> None:
        """Note what the model answered to an injected request."""
        if (reply := next((each for each in replies if role_of(each) == "assistant"), None)) is not None:
            self._awaiting_reply.pop(injected.outline, None)
            self.log.add_reply(injected.key, injected.injection, reply)

    def note_model_calls(self, calls: Iterable[ModelEvent]) -> None:
        """`machine.inject` never sees a reply, so it is taken from the run's model calls as they end."""
        calls, self._open_calls = [*self._open_calls, *calls], []
        for call in calls if self._awaiting_reply else ():
            if not call.replies:
                self._open_calls.append(call)
            elif injected := self._awaiting_reply.get(outline_of(call.system, call.last or "")):
                self.note_reply(injected, call.replies)

    def _parse(self, messages: Sequence[Any]) -> ModelInput:
        return ModelInput(messages, self._key, self._injector.cache.histories)

    def _load(self, request: ModelInput, context: Context, *, refresh: bool) -> Past:
        """The injections that the request repeats, with their lines and the states of their records.

        If storage is down, whatever cannot be read or checked for deletion is left out.
        """
        log, own_keys = self.log, (request.key, self._system_key(request))
        with self._injector.reporter.guard("replay_failed"):
            log.load_past(request, own_keys if refresh else ())
        past = log.past(request, len(request.messages))
        ids: set[str] = set()
        for each in (*[each for _, each in past], *filter(None, map(log.injections.get, own_keys))):
            ids.update(each.system or (), each.lines)
        with self._injector.reporter.guard("replay_failed"):
            log.load_lines(ids)
            lines: list[InjectedLine | Line] = [*filter(None, map(log.lines.get, ids)), *context.lines]
            records = {line.record_id for line in lines} | {
                line.quoted_id for line in lines if line.quoted_id
            }
            log.load_states(records, refresh=refresh)
            if self.scope.user_id and request.is_chained:
                log.load_erasure()
        log.check(ids)
        return past

    def _system_key(self, request: ModelInput) -> str:
        return key_after(self._key, "system", request.prompt)

    def _earlier_attempt(self, request: ModelInput, tools: str) -> Injection | None:
        """What this very request carried before a pause, a failure or time travel."""
        earlier = None if self.log.is_unsaved(request.key) else self.log.injections.get(request.key)
        return earlier if earlier and (earlier.prompt, earlier.tools) == (request.prompt, tools) else None

    def _replay(self, request: ModelInput, past: Past) -> RecalledText:
        """The recalled text that these injections put in the request, without what was deleted."""
        told, intact = RecalledText(), self.log.intact.keys()
        start = max([place for place, (_, each) in enumerate(past) if each.restart], default=0)
        removed = [past[0][0]] if start else []
        for index, injection in past[start:]:
            # Agents that share a thread's messages each have their own system prompt, and own system part.
            applies = injection.prompt == request.prompt or request.is_chained
            if told.system is None and injection.system is not None and applies:
                told.system = self._intact(injection.system)
            if injection.lines:
                told.on_messages.append((injection.carrier, self._intact(injection.lines)))
            ids = {*(injection.system or ()), *injection.lines}
            if not ids <= intact and any(map(self._is_deleted, ids)):
                removed.append(index)
        told.removed_from = min(removed, default=None)
        return told

    def _intact(self, ids: Iterable[str]) -> Lines:
        return tuple(filter(None, map(self.log.intact.get, ids)))

    def _is_deleted(self, id: str) -> bool:
        """False also if storage is down, so that nothing is known."""
        if (line := self.log.lines.get(id)) is None:
            return id in self.log.lines
        return self.log.was_checked(line.record_id) and not is_intact(line, self.log.states)

    def _next_injection(self, request: ModelInput, call: Call, past: Past, tools: str) -> Injection:
        """What the request needs beyond its past. At the thread's limit, it starts again from nothing."""
        told, carrier = self._replay(request, past), request.carrier(call.carrier)
        carrier_key = "" if carrier is None else request.parsed[carrier].key
        system = None
        if told.system is None:
            system = told.system = self._system_part(request, call, told, tools)
        # Text on a message that was sent before would change the past, so news waits for a new message.
        # That is pointless if the tools differ: they change the prefix anyway, and may bring lessons.
        sent = self._sent_after(request, carrier)
        can_add = carrier is not None and (sent is None or (system is None and sent.tools != tools))
        lines = self._news(told, call.context, remind=bool(system)) if can_add else ()
        told.on_messages.append((carrier_key, lines))
        limit = BUDGETS_PER_THREAD * self._injector.recall_tokens
        restart = bool(lines) and sum(block.tokens for block in told.blocks()) > limit
        if restart:
            system = self._offer([line for line in call.context.lines if line.stable])
            lines = self._news(RecalledText(system), call.context, remind=True)
        self.log.add_lines([*(system or ()), *lines])
        system_ids = None if system is None else [line.id for line in system]
        line_ids = [line.id for line in lines]
        injection = Injection(
            request.prompt, tools, system_ids, line_ids, carrier_key, restart, "", clock.seconds()
        )
        if system is not None and self.scope.thread_id and (call.checkpointed or request.has_replies):
            self.log.add(self._system_key(request), injection._replace(lines=[]))
        return injection

    def _sent_after(self, request: ModelInput, carrier: int | None) -> Injection | None:
        """The newest earlier request that held the carrier, as when the model goes on from its own reply."""
        keys = (each.reply_key for each in reversed(request.parsed[carrier:]) if each.reply_key)
        return next(filter(None, map(self.log.injections.get, keys)), None)

    def _system_part(self, request: ModelInput, call: Call, told: RecalledText, tools: str) -> Lines:
        """The thread's own if its history was trimmed or forked and all of it still holds, or a new one."""
        if request.carrier() is None:
            return self._offer(call.context.lines)
        fixed = self.log.injections.get(self._system_key(request))
        if (
            fixed
            and fixed.system is not None
            and fixed.tools == tools
            and (call.checkpointed or request.has_replies)
        ):
            lines = self._intact(fixed.system)
            if len(lines) == len(fixed.system) and all(line.record_id in self.log.current for line in lines):
                return lines
        if request.is_chained:  # The client may send no system prompt, so all rides on the message.
            return ()
        known = {line.record_id for line in told.lines}
        return self._offer(line for line in call.context.lines if line.stable and line.record_id not in known)

    def _news(self, told: RecalledText, context: Context, *, remind: bool) -> Lines:
        """Corrections to what was told, and then what recall found that was not told yet."""
        lines = told.lines
        latest = {line.record_id: line for line in lines}
        updates = [] if latest.keys() <= self.log.current else self._updates(lines)
        lines += updates
        latest.update((line.record_id, line) for line in updates)
        # Most of a context is the system part's lines, for which the rest need not be worked out.
        unsaid = [
            line
            for line in context.lines
            if not ((said := latest.get(line.record_id)) and line.stable and said.heading != WITHDRAWN)
        ]
        texts = {line.text for line in latest.values() if line.heading != WITHDRAWN}
        replaced = {
            successor.id
            for id, successor in self.log.successors.items()
            if id in latest and self._adds_nothing(successor, latest[id])
        }
        stable = {line.record_id for line in context.lines if line.stable}
        helps = {line.record_id for line in unsaid if line.heading == HELP_HEADING}
        helped = {line.record_id for line in lines if line.heading == HELP_HEADING} if helps else set()
        helped.update(line.record_id for line in updates)
        only_in_system: set[int] = set()
        if remind:
            on_messages = {line.record_id for _, block in told.on_messages for line in block}
            only_in_system = {line.record_id for line in told.system or ()} - on_messages
        news = []
        for line in unsaid:
            earlier = latest.get(line.record_id)
            if line.record_id in helps:
                # The model failed although it may have been told, so it is told once more, at the failure.
                is_new = line.heading == HELP_HEADING and line.record_id not in helped
            elif not line.stable and line.record_id in stable:
                # Recall repeats a tool's lessons beside the user's words. Once in a thread is enough.
                is_new = line.record_id in only_in_system
            elif earlier is None or earlier.heading == WITHDRAWN:
                is_new = line.record_id not in replaced and line.text not in texts
            else:  # Another passage of a long text is news.
                is_excerpt = not line.stable and CUT in line.text and CUT in earlier.text
                is_new = is_excerpt and all(line.text != each.text for each in lines)
            if is_new:
                news.append(line)
        return (*updates, *self._offer(news))

    def _updates(self, lines: Sequence[InjectedLine]) -> list[InjectedLine]:
        """A line for each record that was replaced, retired or expired since it was last told."""
        latest = {line.record_id: (place, line) for place, line in enumerate(lines)}
        updates: dict[int, InjectedLine] = {}
        for id, (place, line) in latest.items():
            if id in self.log.current or line.heading == WITHDRAWN:
                continue
            new = self.log.successors.get(id)
            if new and (latest.get(new.id, (-1,))[0] > place or self._adds_nothing(new, line)):
                continue
            if new and new.id in self.log.current and self._injector.recall_service.serves(new, self.scope):
                text = line_of(truncate(_text_of(new), _UPDATE_CHARS, CUT_AT_END))[0]
                update = Line(new.id, None, new.store, UPDATED, text, False, checksum(new.text))
                updates[new.id] = self._stored(update)
            elif line.kind not in self._injector.thread_stores:
                text = truncate(line.text, _WITHDRAWN_CHARS, CUT_AT_END)
                update = Line(id, line.quoted_id, line.kind, WITHDRAWN, text, False, line.checksum)
                updates[id] = self._stored(update)
        return sorted(updates.values(), key=lambda line: line.heading)

    def _adds_nothing(self, new: Record, old: InjectedLine) -> bool:
        """Whether a new version has the same words, or only sums up the messages that the model has."""
        is_summary = new.store in self._injector.thread_stores and new.origin == "extraction"
        same_words = new.id in self.log.current and self.log.states[new.id].checksum == old.checksum
        return is_summary or (same_words and old.heading != WITHDRAWN)

    def _offer(self, lines: Iterable[Line]) -> Lines:
        """Recall's lines in their stored form, without those deleted or rewritten since the run recalled."""
        stored = [self._stored(line) for line in lines if line.record_id in self.log.current]
        return tuple([line for line in stored if is_intact(line, self.log.states)])

    def _stored(self, line: Line) -> InjectedLine:
        return stored_line(self.scope.project, self._owner, line)

    def _edited(self, request: ModelInput, told: RecalledText, blocks: list[Block]) -> tuple[list[Any], str]:
        """The messages after the system prompt as they are sent, and a digest of all that was changed."""
        by_carrier: dict[str, list[Block]] = {}
        for (key, _), block in zip(told.on_messages, blocks[1:], strict=True):
            if block.text:
                by_carrier.setdefault(key, []).append(block)
        messages, edits, has_gaps = [*request.messages], blocks[0].digest, False
        for index, parsed in enumerate(request.parsed):
            if parsed.is_signed or parsed.has_response_id:
                injection = self.log.injections.get(parsed.reply_key or "")
                if injection is None or injection.edits != edits:
                    if parsed.has_response_id and self._saw_removed_text(messages[index], index, told):
                        messages[index] = without_response_id(messages[index])
                    if parsed.is_signed:
                        messages[index], edits = without_thinking(messages[index]), digest(edits, parsed.key)
                        has_gaps = True
            if parsed.key in by_carrier:
                for block in by_carrier.pop(parsed.key):
                    messages[index] = with_text(messages[index], block.text)
                    edits = digest(edits, parsed.key, block.digest)
        return [each for each in messages if each is not None] if has_gaps else messages, edits

    def _saw_removed_text(self, reply: Any, index: int, told: RecalledText) -> bool:
        """Whether the provider's copy of the conversation, up to this reply, holds text that has to go."""
        if told.removed_from is not None and index >= told.removed_from:
            return True
        return response_time(reply) < (self.log.erased_at or 0)


def _text_of(record: Record) -> str:
    return lesson_line(record) if record.store == LESSONS else record.text
