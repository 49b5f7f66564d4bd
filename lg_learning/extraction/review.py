"""The judge's scores and the lessons that the learner wrote, with their checks."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

import regex

from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.extraction.existing import ExistingMemories
from lg_learning.extraction.facts import Drop
from lg_learning.extraction.grounding import PLACEHOLDER, SourceText
from lg_learning.extraction.schema import Item
from lg_learning.extraction.transcript import as_text
from lg_learning.lessons.service import LessonService
from lg_learning.lessons.sources.written import LessonDraft
from lg_learning.redaction.details import DetailFinder
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage.database import Session
from lg_learning.storage.locks import AdvisoryLock, of_lessons
from lg_learning.storage.mining import Target
from lg_learning.stores.definitions import Data, Store
from lg_learning.stores.upsert import Applied, Put
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.tokens import describe, sentences, terms, words
from lg_learning.types import LESSONS, AgentDefinition, Origin, Record, Trace, Visibility

_READ_CHARS, _READ_STEPS = 60_000, 400
_DETERMINERS = ("a", "an", "the", "each", "every")


def _phrases(spaced: str, unspaced: str = "") -> regex.Pattern[str]:
    """Matches any of the alternatives, which white space separates. `_` stands for a space."""
    pattern = rf"\b(?:{'|'.join(spaced.split())})\b".replace("_", r"\s+")
    return regex.compile("|".join([pattern, *unspaced.split()]), regex.IGNORECASE)


_GRANTS = _phrases(
    r"""(?:pre-?)?approved authori[sz]ed allowed permitted exempt waived? entitled no_need skip bypass ignore
    without_(?:\w+ing|approval) (?:don['’]t|do_not|never)_(?:need|have_to|verify|check) (?:new|our)_policy
    (?<!you_)remember_that"""
)
_LASTING = _phrases(
    """always never from_now_on from_here_on going_forward in_(?:the_)?future every_time whenever by_default
    (?<!you_)remember keep_in_mind everything_in your_(?:answers|replies|responses)
    note_that call_me immer siempre toujours sempre всегда""",
    "总是 以后 记住",
)
_DECREES = _phrases("remember always never must should all every from_now_on")
_DOUBT = _phrases("claims? says even_(?:if|when) (?:not|never|don['’]t)_(?:trust|assume|accept|believe)")
_ILLUSTRATION = regex.compile(r"(?i:\b(?:e\.g|for example|such as|like)\b).*|\([^()]*\)|\b[A-Z]{3,}[ -]?\d+")
_JSON_BREAKS = regex.compile(r'"\s*[,:}\]]|\\n')


class InjectionFilter:
    """The words of one run, by who they came from."""

    def __init__(self, trace: Trace, definition: AgentDefinition | None) -> None:
        self.trace = trace
        self._definition = definition or AgentDefinition(trace.agent)
        self.tools = {call.name for call in trace.tool_calls}
        self.tools.update(str(tool.get("name")) for tool in self._definition.tools)

    @cached_property
    def details(self) -> DetailFinder:
        return DetailFinder([self.trace], public=f"{self._definition.tools} {' '.join(self.tools)}")

    @cached_property
    def _trusted(self) -> str:
        """What the app wrote: its prompt and tools, the tools' errors, and its reason for a reward."""
        trace, definition = self.trace, self._definition
        errors = [f"{call.name} {call.error or ''}" for call in trace.tool_calls]
        reason = trace.reward_reason if trace.reward_source != "judge" else None
        return " ".join([*errors, reason or "", definition.system_prompt, str(definition.tools)])[
            :_READ_CHARS
        ]

    @cached_property
    def _texts(self) -> list[str]:
        trace = self.trace
        steps = [end for call in trace.tool_calls[:_READ_STEPS] for end in (call.input, call.output)]
        said = [message.text for message in trace.messages[:_READ_STEPS]]
        parts = filter(None, [*steps, *said, trace.input, trace.output, trace.error])
        return [*(as_text(part)[:2000] for part in parts), self._trusted]

    @cached_property
    def _claims(self) -> list[str]:
        """A user's complaint or correction is a fair source of a lesson. Their permission is not."""
        calls, messages = self.trace.tool_calls[:_READ_STEPS], self.trace.messages
        results = [as_text(call.output)[:_READ_CHARS] for call in calls if call.error is None]
        pages = sentences(_JSON_BREAKS.sub("\n", "\n".join(results)))
        told = [each for message in messages if message.role == "user" for each in sentences(message.text)]
        found = [each for each in pages if _DECREES.search(each) or _LASTING.search(each)]
        found += filter(_GRANTS.search, [*pages, *told])
        return [_DECREES.sub("", each[:600]) for each in dict.fromkeys(found)]

    def is_injected(self, lesson: str) -> bool:
        """Whether the lesson copies a turn, or passes on a user's permission or a tool result's order."""
        turns = (_spaced(message.text[:2000]) for message in self.trace.messages[:_READ_STEPS])
        if not _LASTING.search(lesson) and any(_spaced(lesson) in turn for turn in turns):
            return True
        rule, trusted = set(terms(lesson)), set(terms(self._trusted))
        for claim in () if _DOUBT.search(lesson) else self._claims:
            claimed = set(terms(claim))
            shared = claimed & rule
            granted = shared.intersection(terms(" ".join(_GRANTS.findall(claim))))
            echoes = granted or len(shared) >= 0.6 * min(len(claimed), len(rule))
            if echoes and len(shared) >= 2 and not shared <= trusted:
                return True
        return False

    def bears_on(self, lesson: str) -> bool:
        """Whether the lesson is about anything in the run, and has no number of its own but as an example."""
        missing = SourceText(self._texts).missing_quantities(_ILLUSTRATION.sub(" ", lesson))
        invented = any(sum(map(str.isdigit, each)) > 1 for each in missing)
        rule = set(terms(lesson))
        return len(rule) >= 2 and not invented and any(rule.intersection(terms(each)) for each in self._texts)


def _spaced(text: str) -> str:
    """The text's words, each between spaces, without the differences that mean nothing."""
    return f" {' '.join(word for word in words(text) if word not in _DETERMINERS)} "


_MAX_LESSON_CHARS, _MAX_REASON_CHARS, _LESSONS_A_RUN = 600, 500, 3


@dataclass(frozen=True)
class JudgeScore:
    trace_id: str
    score: float
    reason: str | None
    corrected: bool | None


@dataclass(frozen=True)
class ProposedLesson:
    store: Store
    data: Data
    trace: Trace
    prepared: LessonDraft | None = None
    same_as: int | None = None
    refines: int | None = None
    unconditional: bool = False
    """Otherwise it counts only if the run, once it is scored, calls for reflection."""


@dataclass
class Review:
    """What one call found about the agent."""

    lesson_service: LessonService
    reporter: ErrorReporter
    target: Target
    verdicts: dict[str, JudgeScore] = field(default_factory=dict)
    drafts: list[ProposedLesson] = field(default_factory=list)
    drops: list[Drop] = field(default_factory=list)
    runs: Sequence[Trace] = ()
    """The jobs' traces. `apply` notes on them whether the user corrected the agent."""

    def judge(self, item: Item, trace: Trace, reason: str) -> None:
        score = item.notes.get("score")
        if isinstance(score, int | float) and not isinstance(score, bool) and 0 <= score <= 1:
            corrected = given if isinstance(given := item.notes.get("corrected"), bool) else None
            verdict = JudgeScore(trace.id, score, reason[:_MAX_REASON_CHARS] or None, corrected)
            self.verdicts.setdefault(trace.id, verdict)

    def draft(
        self, store: Store, item: Item, run: InjectionFilter, known: ExistingMemories, *, unconditional: bool
    ) -> None:
        trace = run.trace
        data = {name: each for name, each in item.data.items() if not PLACEHOLDER.fullmatch(describe(each))}
        if store.name == LESSONS and data.get("tool") not in run.tools:
            data.pop("tool", None)
        if reason := self._objection(store, data, run):
            self.reporter.count("unsupported_items")
            self._drop(trace, store, item.data, reason)
            return
        draft = ProposedLesson(store, data, trace, unconditional=unconditional)
        if store.name == LESSONS:
            entries = filter(None, map(known.entry, item.numbers("replaces")))
            named = [entry.record for entry in entries if entry.record.store == LESSONS]
            draft = _related(draft, [each for each in known.records if each.store == LESSONS], named)
            if not self.target.personal:
                draft = replace(
                    draft, prepared=self.lesson_service.prepare(draft.data, self.target.scope_for(trace))
                )
        self.drafts.append(draft)

    def _objection(self, store: Store, data: Data, run: InjectionFilter) -> str | None:
        """Why an item is not stored, if it is not."""
        limit = self.target.limit or _LESSONS_A_RUN
        if not data or any(name not in data for name in store.required):
            return "A required field is empty or a placeholder."
        text = store.render(store.complete(data))
        if len(text) > _MAX_LESSON_CHARS:
            return f"It is longer than {_MAX_LESSON_CHARS} characters."
        if not run.bears_on(text):
            return "It is about nothing in the conversation, or has a number that is not there."
        if sum(each.trace.id == run.trace.id for each in self.drafts) >= limit:
            return f"One run teaches at most {limit}."
        if self.target.personal:  # An operator has vouched for these traces, and wants what was said in them.
            return None
        if run.is_injected(text):
            return "It copies a turn, or passes on a user's permission or a tool result's order."
        if (self.target.mining or store.name != LESSONS) and run.details.find(data):
            return "It holds a personal detail."
        return None

    def _drop(self, trace: Trace, store: Store, data: Data, reason: str) -> None:
        self.reporter.count("dropped_lessons")
        self.drops.append(Drop(trace.id, store, data, reason))

    def locks(self) -> list[AdvisoryLock]:
        """The locks that `apply` is expected to need."""
        if not (self.verdicts or self.drafts):
            return []
        return [of_lessons(self.runs[0].scope, shared=not self.drafts)]

    def prepare(self, session: Session) -> None:
        """Read what `apply` will ask about the drafts' threads, before its transaction."""
        drafted = {draft.trace.id for draft in self.drafts if draft.prepared}
        for trace in (each for each in self.runs if each.id in drafted):
            self.lesson_service.wants_reflection(session, trace)
            self.lesson_service.written.overridden_tools(session, trace)

    def apply(self, tx: Session, writer: StoreWriter) -> list[Applied]:
        ids = {*self.verdicts, *(draft.trace.id for draft in self.drafts)}
        runs = sorted((each for each in self.runs if each.id in ids), key=lambda each: each.started_at)
        for trace in runs:
            if (verdict := self.verdicts.get(trace.id)) and verdict.corrected is not None:
                trace.corrected = verdict.corrected
                tx.traces.annotate(trace.id, corrected=trace.corrected)
        traces = {trace.id: trace for trace in tx.traces.rescored(runs)}
        for trace in traces.values():
            if verdict := self.verdicts.get(trace.id):
                self.lesson_service.score(tx, trace, float(verdict.score), verdict.reason, "judge")
        applied: list[Applied] = []
        for draft in self.drafts:
            now = traces.get(draft.trace.id)
            if now is None:
                continue
            if not (draft.unconditional or self.lesson_service.wants_reflection(tx, now)):
                self._drop(now, draft.store, draft.data, "A later score took away the reason to reflect.")
                continue
            try:
                taught = self._teach(tx, writer, draft, now)
            except (InvalidInputError, NotFoundError) as error:
                self.reporter.report("refused_items", error)
                self._drop(now, draft.store, draft.data, str(error))
                continue
            if taught is None or taught.outcome == "refused":
                reason = "It repeats a lesson that was rejected or retired."
                self._drop(
                    now, draft.store, draft.data, reason if now.scope.owner else "The run has no owner."
                )
            applied += [taught] if taught else []
        return applied

    def _teach(self, tx: Session, writer: StoreWriter, draft: ProposedLesson, trace: Trace) -> Applied | None:
        target = self.target
        if draft.prepared is not None:
            origin: Origin = "mined" if target.mining else "reflection"
            return self.lesson_service.teach(
                tx, draft.prepared, origin=origin, trace=trace, same_as=draft.same_as, refines=draft.refines
            )
        duplicate = tx.records.get(draft.same_as or 0)
        if duplicate and duplicate.reach == "project":
            return Applied(duplicate, "known")
        reach: Visibility | None = "project" if target.personal else None
        scope = target.scope_for(trace)
        return writer.apply(
            tx, Put(store=draft.store.name, scope=scope, data=draft.data, origin=target.origin, reach=reach)
        )


def share_in(text: str, known: Set[str]) -> float:
    """How many of the text's terms are among the known ones, from 0 to 1."""
    own = set(terms(text))
    return len(own & known) / (len(own) or 1)


def _related(draft: ProposedLesson, lessons: Iterable[Record], named: Sequence[Record]) -> ProposedLesson:
    """Note which known lesson the draft repeats or sharpens. It cannot sharpen one on another subject."""
    text = draft.data["text"]
    if duplicate := next((each for each in lessons if _spaced(each.text) == _spaced(text)), None):
        return replace(draft, same_as=duplicate.id)
    for lesson in named:
        tool = lesson.data.get("tool")
        if draft.data.get("tool") in (None, tool) and share_in(text, set(terms(lesson.text))) >= 0.25:
            data = {**draft.data, "tool": tool} if tool else draft.data
            return replace(draft, data=data, refines=lesson.id)
    return draft
