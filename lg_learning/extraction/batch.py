"""One call's worth of traces: what to ask about them, and what to make of the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from lg_learning.config import Settings
from lg_learning.errors import StorageError
from lg_learning.extraction.existing import ExistingMemories, look_up
from lg_learning.extraction.facts import Drop, Fact, FactReader, FactWriter
from lg_learning.extraction.grounding import NAME_FIELDS, is_profile
from lg_learning.extraction.prompt import (
    JUDGE,
    MINING,
    PROJECT,
    SHARPENING,
    LearnerPrompt,
    extraction_prompt,
)
from lg_learning.extraction.review import InjectionFilter, Review, share_in
from lg_learning.extraction.schema import Item, SchemaSection, free_name, store_section
from lg_learning.extraction.transcript import PromptTranscript, clip, describe_agent, describe_policy
from lg_learning.lessons.service import LessonService
from lg_learning.redaction.masker import Masker
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage.database import Database, Session
from lg_learning.storage.mining import Target
from lg_learning.storage.queue import Job
from lg_learning.stores.definitions import LearningMode, Store
from lg_learning.stores.upsert import Applied
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.tokens import terms, word_set, words
from lg_learning.types import LESSONS, Message, Trace

_TOOL_ONLY_FIELDS = ("title", "context", "tags")  # Lesson fields that only the agent's own tool fills in.
_POLICY_CHARS = 40_000
_MAX_DROPS = 50  # On one trace.
# These only save a call. Stop words do not count, since "I'm Will" and "That is not it" have no others.
_GREETINGS = word_set("""hi hello hey hiya howdy there morning afternoon evening night good bye goodbye later
    see you soon thanks thank thx cheers a lot many so very much ok okay great cool nice perfect awesome sorry
    lol welcome how are hola gracias adios buenos buenas dias bonjour salut merci beaucoup hallo danke tschuss
    guten tag ciao grazie ola obrigado obrigada привет спасибо пока 你好 您好 谢谢 再见""")


@dataclass
class Proposal:
    """What a call found, checked and not yet written."""

    target: Target
    review: Review
    traces: Sequence[Trace] = ()
    facts: list[Fact] = field(default_factory=list)
    drops: list[Drop] = field(default_factory=list)
    unfinished: str | None = None
    """Why the traces should be tried again, though what is here can be applied."""
    from_model: bool = False
    """False if there was nothing to ask, so that no call was made."""
    reflected: Sequence[Trace] = ()
    """The runs that need no further reflection, as they were when the call was made."""

    def apply(
        self, tx: Session, writer: StoreWriter, reporter: ErrorReporter, masker: Masker
    ) -> list[Applied]:
        """Store the findings, except those from messages that were deleted during the call."""
        gone = {(trace.id, each) for trace in self.traces for each in tx.turns.forgotten(trace)}
        ids = {message for _, message in gone}
        facts = [fact for fact in self.facts if ids.isdisjoint(fact.sources)]
        replies = [(trace, each) for trace in self.traces for each in trace.messages if each.role != "user"]
        if any(tx.turns.status_of(*reply) == "superseded" for reply in replies):
            # A reply repeats a fact that has been corrected since, and so may its summary.
            facts = [fact for fact in facts if fact.store.quotes_user]
        fact_writer = FactWriter(tx, writer, reporter, self.target.origin)
        applied = fact_writer.write(facts)
        touched = {trace for trace, _ in gone}
        drafts = [draft for draft in self.review.drafts if draft.trace.id not in touched]
        review = replace(self.review, drafts=drafts, drops=[*self.review.drops])
        applied += review.apply(tx, writer)
        drops = [*self.drops, *fact_writer.drops, *review.drops]
        for trace in (each for each in self.traces if each.id not in touched):
            if dropped := [drop.masked(masker) for drop in drops if drop.trace_id == trace.id]:
                kept = list(dict.fromkeys([*trace.dropped, *dropped]))[-_MAX_DROPS:]
                tx.traces.annotate(trace.id, dropped=kept)
        return applied


class Batch:
    """Builds the prompt for some jobs of one conversation, and checks the model's answer against them."""

    def __init__(
        self,
        jobs: Sequence[Job],
        target: Target,
        settings: Settings,
        db: Database,
        writer: StoreWriter,
        recall_service: RecallService,
        lesson_service: LessonService,
        reporter: ErrorReporter,
        masker: Masker,
    ) -> None:
        self._target = target
        self._settings = settings
        self._db = db
        self._writer = writer
        self._recall_service = recall_service
        self._lesson_service = lesson_service
        self._reporter = reporter
        self._masker = masker
        self._scope = target.scope_for(jobs[0].trace)
        with self._db.read() as session:
            jobs = [replace(job, trace=without_forgotten(session, job.trace)) for job in jobs]
            lead_in = _exchange_before(session, jobs[0].trace)
            before = [lead_in, *(job.trace.messages for job in jobs)]
            wanted = [
                (job, earlier)
                for job, earlier in zip(jobs, before, strict=False)
                if _says_something(job.trace, earlier)
            ]
            jobs = [job for job, _ in wanted]
            self._traces = [job.trace for job in jobs]
            self._judged = {job.trace.id for job in jobs if self._to_judge(job)}
            self._definition = session.traces.definition_of(jobs[-1].trace) if jobs else None
        self._transcript = PromptTranscript(self._traces, wanted[0][1][-2:] if wanted else ())
        self._fresh = self._transcript.messages
        self._stores = [store for store in self._writer.stores.values() if self._is_filled(store)]
        self._existing = ExistingMemories()

    def _to_judge(self, job: Job) -> bool:
        trace = job.trace
        acted = bool(trace.tool_calls or trace.output or any(each.role != "user" for each in trace.messages))
        # A conversation that was held elsewhere, with no tools, need not have been an agent's.
        ran = trace.status in ("success", "error") and (trace.origin == "run" or bool(trace.tool_calls))
        wanted = self._settings.judge and not self._target.mining
        return wanted and trace.reward is None and acted and ran

    def _is_filled(self, store: Store) -> bool:
        """Whether the model is asked for this store's items."""
        mined, scope = self._target.scope, self._scope
        if store.mode != LearningMode.ALWAYS or store.name == LESSONS or not self._traces:
            return False
        if store.subject == "agent":
            return mined in (None, "agent")
        if store.personal and (
            scope.user_id is None or (store.scope == "thread" and scope.thread_id is None)
        ):
            return False
        spoke = any(message.role == "user" for message in self._fresh)
        return spoke and (mined is None or (mined == "user" and store.scope == "user"))

    def _lesson_instructions(self) -> str | None:
        store, target = self._writer.stores.get(LESSONS), self._target
        if store is None or target.scope == "user" or not self._traces:
            return None
        if target.mining:
            return f"{MINING.format(limit=target.limit)} {SHARPENING}"
        return SHARPENING if store.mode == LearningMode.ALWAYS else None

    def request(self) -> LearnerPrompt | None:
        """What to ask the model, or `None` if there is nothing to ask."""
        sections = [store_section(store) for store in self._stores]
        if self._judged:
            notes = {note: note for note in ("run", "reason", "corrected", "score")}
            sections.append(SchemaSection(free_name("scores", self._writer.stores), JUDGE, notes))
        if (instructions := self._lesson_instructions()) is not None:
            lessons = lessons_section(self._writer.stores[LESSONS], instructions)
            if self._target.personal:
                lessons = replace(lessons, instructions=PROJECT.format(limit=self._target.limit))
            sections.append(lessons)
        if not sections:
            return None
        conversation = self._transcript.render({trace.id: self._remark(trace) for trace in self._traces})
        about_agent = any("run" in section.notes for section in sections)
        texts = [message.text for message in self._fresh if message.role == "user"][-12:]
        fact_stores = [store for store in self._stores if store.subject != "agent"]
        self._existing = look_up(
            self._db,
            self._writer,
            self._recall_service,
            fact_stores,
            self._scope,
            texts,
            self._traces[0].started_at,
        )
        if instructions is not None:
            self._show_lessons(len(conversation))
        agent = ""
        if self._definition and instructions is not None:
            agent = describe_policy(self._definition, self._traces, _POLICY_CHARS)
        elif self._definition and about_agent:
            agent = describe_agent(self._definition, self._traces, min(300 + len(conversation), 6000))
        material = {"The agent": agent, "Known": self._existing.render(), "Conversation": conversation}
        return extraction_prompt(sections, material)

    def _remark(self, trace: Trace) -> str:
        if trace.id in self._judged:
            return "judge"
        if trace.reward is None:
            return ""
        reason = f", because {clip(repr(trace.reward_reason), 300)}" if trace.reward_reason else ""
        return f"scored {trace.reward:g}{reason}"

    def _show_lessons(self, conversation_chars: int) -> None:
        called = {call.name for trace in self._traces for call in trace.tool_calls}
        if not (called or self._target.mining):
            return
        selection = self._recall_service.lessons(self._scope)
        said = self._transcript.render()
        used = set(terms(said))
        ranked = sorted(
            [*selection.shown, *selection.withheld][:200],
            key=lambda lesson: (lesson.data.get("tool") not in called, -share_in(lesson.text, used)),
        )
        self._existing.add(self._writer.stores, ranked[:6], said, min(300 + conversation_chars, 1500))

    def proposal(self, items: Sequence[tuple[SchemaSection, Item]]) -> Proposal:
        """Check the items of the answer. Nothing is written yet."""
        target = self._target
        review = Review(self._lesson_service, self._reporter, target)
        if not (items or self._judged):
            return Proposal(target, review)
        reader = FactReader(
            self._transcript,
            self._fresh,
            self._existing,
            self._scope,
            self._user_names(),
            self._reporter,
        )
        runs = {trace.id: InjectionFilter(trace, self._definition) for trace in self._traces}
        facts: list[Fact] = []
        for section, item in items:
            store, trace = section.store, self._transcript.trace(item.number("run"))
            if store is None:
                if trace and trace.id in self._judged:
                    review.judge(item, trace, self._masker.text(item.text("reason")))
            elif store.subject != "agent":
                facts += filter(None, [reader.fact(store, item)])
            elif trace and item.data:
                always = target.mining or store.mode == LearningMode.ALWAYS
                review.draft(store, item, runs[trace.id], self._existing, unconditional=always)
        if unscored := len(self._judged - review.verdicts.keys()):
            self._reporter.count("unscored_runs", unscored)
        return Proposal(target, review, self._traces, facts[: target.limit], reader.drops)

    def _user_names(self) -> list[str]:
        """What the user is called, as far as the profile and their id tell."""
        stores = self._writer.stores
        profiles = [record.data for record in self._existing.records if is_profile(stores[record.store])]
        names = [each.get(name) for each in profiles for name in NAME_FIELDS]
        return [str(name) for name in (*names, self._scope.user_id) if name]


def lessons_section(
    store: Store, instructions: str = "", notes: Sequence[str] = ("run", "replaces")
) -> SchemaSection:
    """The list in which the learner writes lessons."""
    section = store_section(store, instructions=instructions, omit=_TOOL_ONLY_FIELDS)
    return replace(section, notes={note: section.notes[note] for note in notes})


def _says_something(trace: Trace, earlier: Sequence[Message]) -> bool:
    """Whether a run is more than greetings. Any answer to a question may be, since "Nice" is a city."""
    said = [message.text for message in trace.messages if message.role == "user"]
    if trace.tool_calls or trace.status == "error" or not said:
        return bool(trace.tool_calls or trace.messages or trace.input or trace.output)
    answers = any(
        first.role == "assistant" and second.role == "user" and first.text.rstrip().endswith(("?", "？", "؟"))
        for first, second in pairwise([*earlier[-1:], *trace.messages])
    )
    return answers or not all(map(_is_greeting, said))


def _is_greeting(text: str) -> bool:
    return len(text) <= 200 and all(word in _GREETINGS for word in words(text))


def without_forgotten(session: Session, trace: Trace) -> Trace:
    if not (gone := session.turns.forgotten(trace)):
        return trace
    messages = [message for message in trace.messages if message.id not in gone]
    # The run's input, output and tool calls tend to repeat what was said.
    return replace(trace, messages=messages, input=None, output=None, tool_calls=[])


def _exchange_before(session: Session, trace: Trace) -> list[Message]:
    """The end of the thread's previous run, without which an answer such as "Yes, two" means nothing."""
    if trace.thread_id is None:
        return []
    try:
        previous = session.traces.previous(trace)
    except StorageError:  # A corrupt neighbour is not this trace's failure.
        return []
    return without_forgotten(session, previous).messages[-2:] if previous else []
