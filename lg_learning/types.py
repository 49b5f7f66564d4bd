"""The values that the package passes around: `Scope`, `Record`, `Trace` and `Context`."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from functools import cached_property, lru_cache
from hashlib import blake2b
from numbers import Integral
from typing import Any, Literal, NamedTuple
from uuid import UUID

import orjson

from lg_learning.display.notebook import HtmlRepr
from lg_learning.errors import InvalidInputError, LimitError
from lg_learning.runtime import clock
from lg_learning.text.truncation import truncate

Id = str | int | UUID
USER_PREFIX = "user"
"""The start of `Scope.owner` when the owner is a user."""
CROWD_THREAD = ""
"""The thread that owns what runs with no user have taught each other. No real thread has this id."""
ALL_TENANTS = "*"
"""The `tenant_id` of a lesson that the app or a reviewer put before every tenant. No run can have it."""
TENANT_KEYS = ("tenant_id", "org_id", "organization_id", "workspace_id")
"""The names that a config may have for the tenant. Of several, the first in this list counts."""
MAX_ID_BYTES = 512  # Four ids must fit one row of a Postgres index.

Status = Literal["pending", "active", "superseded", "retired", "rejected", "deleted"]
Origin = str
"""What wrote a record: "app" (or an operator), "turn", "extraction", "agent", "reflection", "mined", or the
name of a lesson source, such as "tool_failure"."""
Visibility = Literal["user", "owner", "agent", "namespace", "project"]
"""Who can recall a record: its user, a lesson's owner, or all users of an agent, namespace or project."""
TraceStatus = Literal["success", "error", "interrupted", "cancelled"]
RewardSource = Literal["judge", "evaluator", "app"]

TURNS = "turn"
"""Past turns are kept as records under this store name. `key` is the message id."""
LESSONS = "learned_knowledge"
NAMES, EXAMPLES, WORKFLOWS = "working_names", "example", "workflow"
"""The origins of lessons from calls that worked. Such a lesson's key begins with its origin and a colon."""
EXPERIENCE_KEYS = (f"{NAMES}:", f"{EXAMPLES}:", f"{WORKFLOWS}:")
"""How those keys begin. Unlike the origin, this stays when the app edits or syncs the lesson."""
PRIOR = 0.5
"""The confidence of a lesson that has no evidence."""


def normal_id(value: object, what: str = "id") -> str | None:
    """Return an id as text, so that 42 and "42" are the same id. `None` and "" mean no id."""
    if value is None or value == "":
        return None
    if isinstance(value, bool) or not isinstance(value, str | Integral | UUID):
        raise InvalidInputError(f"{what} must be a string or an integer, not {type(value).__name__}.")
    text = str(value)
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise InvalidInputError(f"{what} holds a lone surrogate, which a database cannot store.") from error
    if size > MAX_ID_BYTES:
        raise LimitError(f"{what} takes {size:,} bytes as UTF-8; the limit is {MAX_ID_BYTES}.")
    if "\0" in text:
        raise InvalidInputError(f"{what} holds a NUL, which a database cannot store.")
    return text


def normal_tenant(value: object) -> str | None:
    """As `normal_id`, for the id of one tenant."""
    if (tenant_id := normal_id(value, "tenant_id")) == ALL_TENANTS:
        raise InvalidInputError(f'tenant_id cannot be "{ALL_TENANTS}", which marks what serves all tenants.')
    return tenant_id


@lru_cache(maxsize=4096)
def tenant_mark(tenant_id: str | None) -> str:
    """What sets a tenant's owners and vote ids apart from the same ones with no tenant."""
    # A digest has a fixed length, so no id can pass for another tenant's, and index rows stay short.
    return "" if tenant_id is None else f"@{blake2b(tenant_id.encode(), digest_size=12).hexdigest()}"


def owner_prefix(kind: str, tenant_id: str | None) -> str:
    """What the owners of one kind ("user", "thread" or "run") start with in a tenant."""
    return f"{kind}{tenant_mark(tenant_id)}:"


@dataclass(frozen=True, slots=True)
class Scope:
    """Whose data a run or a call works with. The ids come from the app, never from a model.

    Get one from `Settings.scope`, `Trace.scope` or `scope_of`, and vary it with `dataclasses.replace`, so
    that no field is lost on the way. `storage.connection.rows_of` and `storage.partitions.partition_for`
    turn it into SQL conditions and partition ids.

    Attributes:
        project: The project. Projects share nothing.
        agent: The agent's name.
        user_id: The user, if known.
        thread_id: The conversation, if known.
        trace_id: The run, if there is one.
        namespace: The name under which several agents share a store.
        tenant_id: The tenant that the user, thread and namespace belong to. `None` is a tenant of its own.

    Example:
        >>> trace.scope.user_id
        'ann'
    """

    project: str
    agent: str
    user_id: str | None = None
    thread_id: str | None = None
    _: KW_ONLY
    trace_id: str | None = None
    namespace: str | None = None
    tenant_id: str | None = None

    @property
    def crowd(self) -> "Scope":
        """The scope of all runs with no user, taken together."""
        return replace(self, user_id=None, thread_id=CROWD_THREAD, trace_id=None)

    @property
    def owner(self) -> str | None:
        """Who holds an unshared lesson: the user, or else the thread, or else the run, in their tenant."""
        if self.user_id is not None:
            return owner_prefix(USER_PREFIX, self.tenant_id) + self.user_id
        if self.thread_id is not None:
            return owner_prefix("thread", self.tenant_id) + self.thread_id
        return None if self.trace_id is None else owner_prefix("run", self.tenant_id) + self.trace_id

    @property
    def tenant_key(self) -> str:
        """The project and the tenant as one text. Partition and trace ids start from it."""
        return self.project if self.tenant_id is None else f"\0{self.tenant_id}\0{self.project}"


@dataclass(frozen=True, slots=True)
class Lift:
    """How much better threads do with a lesson than without it, from -1 to 1.

    Attributes:
        estimate: The difference between the mean outcomes.
        low: The lower end of the 95% interval.
        high: The upper end of the 95% interval.

    Example:
        >>> if lift := machine.learnings.lift(lesson.id):
        ...     print(lift.low > 0)
    """

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:+.0%} ({self.low:+.0%} to {self.high:+.0%})"


@dataclass(frozen=True, slots=True)
class Difference:
    """How much a measure changed, in the measure's own unit.

    Attributes:
        estimate: The mean change.
        low: The lower end of the 95% interval.
        high: The upper end of the 95% interval.

    Example:
        >>> if savings := machine.report().savings:
        ...     print(savings.failed_calls.estimate, savings.failed_calls.low)
    """

    estimate: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 if the whole interval is above zero, -1 if it is below, and else 0."""
        return (self.low > 0) - (self.high < 0)

    def __str__(self) -> str:
        digits = 0 if abs(self.estimate) >= 10 else 2
        return "{:+,.{d}f} ({:+,.{d}f} to {:+,.{d}f})".format(self.estimate, self.low, self.high, d=digits)


@dataclass(frozen=True, slots=True)
class LessonReport:
    """How runs with a lesson compare with runs without it.

    Attributes:
        id: The lesson's id.
        text: The lesson.
        agent: The agent that it is for.
        tool: The tool that it is about, if any.
        status: Its status, as on a `Record`.
        shared: Whether users other than its owner get it.
        confidence: The probability that it helps. It is 0.5 with no evidence.
        shown: How many runs got it and count as evidence.
        withheld: How many runs it was held out from.
        outcome: The mean outcome of its threads: their reward, or else how often its error stayed away.
        baseline: The same for the threads without it.
        lift: The difference, once there is enough evidence to estimate it.

    Example:
        >>> [(row.confidence, row.shown) for row in machine.report().lessons]
        [(0.5, 0)]
    """

    _view = "lesson"

    id: int
    text: str
    agent: str | None
    tool: str | None
    status: Status
    shared: bool
    confidence: float
    shown: int = 0
    withheld: int = 0
    outcome: float | None = None
    baseline: float | None = None
    lift: Lift | None = None


@dataclass(frozen=True, slots=True)
class ReviewNotes:
    """What a reviewer should know about an item of the review queue.

    Attributes:
        reason: Why it waits.
        users: How many users have met it. A conversation with no user counts as one.
        runs: How many runs have met it.
        details: Its words that may be a personal detail or a link. Approving does not remove them.
        override: Whether it gets past a refusal.
        refusal: For an override, what the tool said before the retry.
        user_said: For an override, what the user had said.

    Example:
        >>> for lesson in machine.learnings.review():
        ...     print(lesson.text, lesson.review.reason, lesson.review.details)
    """

    reason: str
    users: int
    runs: int
    details: tuple[str, ...] = ()
    override: bool = False
    refusal: str | None = None
    user_said: str | None = None

    @property
    def needs_reading(self) -> bool:
        """Whether it is left out when many items are approved unread."""
        return self.override or bool(self.details)


@dataclass(slots=True, repr=False)
class Record(HtmlRepr):
    """One version of a fact, profile, summary, entity, lesson or past turn.

    The fields of the store's schema are in `data`, and can also be read as attributes.

    Attributes:
        store: The name of its store, or "turn" for a past message.
        text: The record as a model is shown it.
        project: Its project.
        reach: Who can recall it: "user", "owner", "agent", "namespace" or "project".
        id: The id of this version.
        data: The fields of the store's schema.
        status: "pending", "active", "superseded", "retired", "rejected" or "deleted".
        origin: What wrote it, such as "app", "agent" or "extraction".
        key: Two records with the same store, scope and key are the same thing.
        agent: The agent that it belongs to, unless it is a user's own.
        namespace: The namespace that it is shared in, if any.
        user_id: The user that it is about, or who wrote this version.
        thread_id: The thread of a summary or a past turn.
        owner: The user, thread or run that holds an unshared lesson.
        keywords: More words that it is found by, such as a lesson's title and tags.
        standing: Whether it is recalled whatever the query, as an allergy is.
        sources: The ids of the messages that it was learned from.
        threads: The threads of those messages, where known.
        traces: The ids of the runs that it was learned from.
        at: When it was said.
        until: When it stops being true, if known.
        confidence: For a lesson, the probability that it helps.
        first_id: The id of the first version, if this is a later one.
        superseded_by: The id of the record that replaced it.
        meta: The package's own bookkeeping.
        created_at: When this version was stored.
        updated_at: When this version last changed.
        tenant_id: Its tenant, if any. It is "*" for a lesson that serves all tenants.
        score: On a search result, how well it matched.
        evidence: On a lesson from `machine.learnings`, how it has done.
        review: On an item of the review queue, why it waits and how many have met it.

    Example:
        ```python
        record = machine.memories.add("Is allergic to nuts", user_id="ann")
        print(record.id, record.status, record.text)
        ```
    """

    _view = "record"

    store: str
    text: str
    project: str
    reach: Visibility
    id: int = 0
    data: dict[str, Any] = field(default_factory=dict)
    status: Status = "active"
    origin: Origin = "app"
    key: str = ""
    agent: str | None = None
    namespace: str | None = None
    user_id: str | None = None
    thread_id: str | None = None
    owner: str | None = None
    keywords: str = ""
    standing: bool = False
    sources: list[str] = field(default_factory=list)
    threads: list[str] = field(default_factory=list)
    traces: list[str] = field(default_factory=list)
    at: datetime = field(default_factory=clock.now)
    until: datetime | None = None
    confidence: float | None = None
    first_id: int | None = None
    superseded_by: int | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    created_at: datetime = field(default_factory=clock.now)
    updated_at: datetime = field(default_factory=clock.now)
    tenant_id: str | None = None
    score: float | None = field(default=None, compare=False)
    evidence: LessonReport | None = field(default=None, compare=False)
    review: ReviewNotes | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<Record {self.id} {self.store} {self.status}: {truncate(self.text)!r}>"

    @property
    def shared(self) -> bool:
        """Whether users other than its own can recall it."""
        return self.reach not in ("user", "owner")

    @property
    def lineage(self) -> int:
        """The id of the first version, which all versions have in common."""
        return self.first_id or self.id

    def __getattr__(self, name: str) -> Any:
        if name != "data" and name in self.data:
            return self.data[name]
        raise AttributeError(f"A record has no field {name!r}.")


def confidence_of(lesson: Record) -> float:
    """A lesson's confidence, or the prior if it has none yet."""
    return PRIOR if lesson.confidence is None else lesson.confidence


def scope_of(record: Record) -> Scope:
    """The scope that a record belongs to. As a property, it would hide a schema's field named `scope`."""
    return Scope(
        record.project,
        record.agent or "",
        record.user_id,
        record.thread_id,
        namespace=record.namespace,
        tenant_id=record.tenant_id,
    )


@dataclass(slots=True)
class Message:
    """Something that the user or the assistant said.

    Attributes:
        id: The message's id, which `Record.sources` refers to.
        role: "user" or "assistant".
        text: Its text, with secrets masked.
        name: The speaker's name, if the message had one.
        at: When it was said, in UTC, if known.
        utc_offset: The minutes by which the speaker's clock was ahead of UTC, if that was given.
        step: How many model calls of its trace came before it, if known. It places it among the tool calls.
        seen_at: In a live run, when it was first seen. It places it among calls that have no `step`.

    Example:
        >>> said = [message.text for message in trace.messages if message.role == "user"]
    """

    id: str
    role: Literal["user", "assistant"]
    text: str
    name: str | None = None
    at: datetime | None = None
    utc_offset: int = 0
    step: int | None = field(default=None, compare=False)
    seen_at: datetime | None = field(default=None, compare=False)


@dataclass(slots=True)
class ModelCall:
    """One call of a chat model in a run.

    Attributes:
        name: The model's name.
        input_tokens: The tokens read, if the provider reported them.
        output_tokens: The tokens written, if the provider reported them.
        error: The error, if the call failed.
        agent: The nested agent that made the call, if any.
        started_at: When it began.
        seconds: How long it took.

    Example:
        >>> tokens = sum(call.input_tokens or 0 for call in trace.model_calls)
    """

    name: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None
    agent: str | None = None
    started_at: datetime | None = None
    seconds: float = 0.0


@dataclass(slots=True)
class ToolCall:
    """One call of a tool in a run.

    Attributes:
        name: The tool's name.
        input: Its arguments.
        output: Its result.
        error: What the tool said, if the call failed.
        skipped: Why the call neither worked nor failed: "interrupted", "rejected" or "cancelled".
        step: The model call that asked for it. Calls of one step are parallel, so none retries another.
        call_id: The id that the model gave the call.
        agent: The nested agent that made the call, if any.
        started_at: When it began.
        seconds: How long it took.
        error_spans: The start and end of each part of `error` that is a string constant of the tool's code.

    Example:
        >>> [(call.name, call.error) for call in trace.tool_calls]
        [('find_order', None)]
    """

    name: str
    input: Any = None
    output: Any = None
    error: str | None = None
    skipped: Literal["interrupted", "rejected", "cancelled"] | None = None
    step: int | None = None
    call_id: str | None = None
    agent: str | None = None
    started_at: datetime | None = None
    seconds: float = 0.0
    error_spans: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, slots=True)
class RecalledItem:
    """A record that a run's model was told. Its text is kept with the record only.

    Attributes:
        id: The id of the record, in the version that was told.
        kind: The name of its store, or "turn" for a past message.
        tokens: An estimate of the tokens that it took in a request.

    Example:
        >>> tokens = sum(item.tokens for item in trace.recalled)
    """

    id: int
    kind: str
    tokens: int


@dataclass(frozen=True, slots=True)
class DroppedItem:
    """Something that the learner proposed from a run, and that was not stored.

    Attributes:
        store: The name of the store that it was meant for.
        text: The item, or the part of it that was dropped, with secrets masked.
        reason: Why it was dropped.

    Example:
        >>> reasons = [item.reason for item in trace.dropped]
    """

    store: str
    text: str
    reason: str


@dataclass(frozen=True)
class AgentDefinition:
    """How an agent is set up.

    Attributes:
        name: The agent's name.
        system_prompt: Its system prompt.
        tools: Its tools, each a dict of `name`, `description` and `parameters`.
        mcp: Its MCP servers, as the app described them.
        model_config: Its model's settings, as the app described them.

    Example:
        >>> machine.register_agent("support", "You help with orders.").name
        'support'
    """

    name: str
    system_prompt: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)
    mcp: Any = None
    model_config: Any = None

    @cached_property
    def json(self) -> str:
        """The definition as it is stored."""
        parts = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return orjson.dumps(parts, option=orjson.OPT_SORT_KEYS).decode()

    @cached_property
    def digest(self) -> str:
        """A hash of the content, which `Trace.definition_id` refers to."""
        return blake2b(self.json.encode(), digest_size=12).hexdigest()


@dataclass(slots=True, repr=False)
class Trace(HtmlRepr):
    """The record of one run of an agent, with secrets masked.

    Attributes:
        id: The trace's id.
        project: Its project.
        agent: The agent that ran.
        user_id: The user, if known.
        thread_id: The conversation, if known.
        thread_name: A name for the conversation, if the app gave one.
        origin: "run" if it was recorded live, or "remembered" if it was handed in or imported.
        status: "success", "error", "interrupted" or "cancelled".
        error: The error that ended the run, if any.
        input: What the run was given.
        output: What it returned.
        messages: What was newly said, without the thread's history or recalled text.
        model_calls: Its calls of chat models.
        tool_calls: Its calls of tools.
        agents: The names of the agents that ran inside this one.
        definition_id: The digest of the agent's prompt and tools in this run.
        lessons_shown: The ids of the lessons that the run got.
        lessons_withheld: The ids of the lessons that were held out, to measure their effect.
        lessons_after_failure: Those of either list that were selected only because a call had failed.
        started_at: When it began.
        ended_at: When it ended.
        reward: Its score from 0 to 1, if it has one.
        reward_reason: The reason that came with the score.
        reward_source: Who gave the score: "app", "evaluator" or "judge".
        recalled: All that was recalled in its requests, including by earlier runs of its thread.
        tenant_id: The tenant, if the run had one.
        corrected: Whether the user had to correct the agent in this run, if the judge has said.
        dropped: What the learner proposed from this run and was not stored, each with the reason.

    Example:
        ```python
        for trace in machine.traces.list(user_id="ann"):
            print(trace.status, [call.error for call in trace.failures])
        ```
    """

    _view = "trace"

    id: str
    project: str
    agent: str
    user_id: str | None = None
    thread_id: str | None = None
    thread_name: str | None = None
    origin: Literal["run", "remembered"] = "run"
    status: TraceStatus = "success"
    error: str | None = None
    input: Any = None
    output: Any = None
    messages: list[Message] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    definition_id: str | None = None
    lessons_shown: list[int] = field(default_factory=list)
    lessons_withheld: list[int] = field(default_factory=list)
    lessons_after_failure: list[int] = field(default_factory=list)
    started_at: datetime = field(default_factory=clock.now)
    ended_at: datetime = field(default_factory=clock.now)
    reward: float | None = None
    reward_reason: str | None = None
    reward_source: RewardSource | None = None
    recalled: list[RecalledItem] = field(default_factory=list)
    tenant_id: str | None = None
    corrected: bool | None = None
    dropped: list[DroppedItem] = field(default_factory=list)

    @property
    def scope(self) -> Scope:
        """The run's project, agent, tenant, user and thread."""
        return Scope(
            self.project, self.agent, self.user_id, self.thread_id, trace_id=self.id, tenant_id=self.tenant_id
        )

    @property
    def failures(self) -> list[ToolCall]:
        """The tool calls that failed."""
        return [call for call in self.tool_calls if call.error is not None]

    def __repr__(self) -> str:
        calls = f"{len(self.model_calls)} model calls, {len(self.tool_calls)} tool calls"
        outcome = f"{len(self.failures)} failed, reward={self.reward}"
        return f"<Trace {self.id} {self.status} user={self.user_id!r}: {calls}, {outcome}>"


def new_trace(id: str, scope: Scope, **fields: Any) -> Trace:
    """A trace with all the ids of a scope."""
    ids = scope.project, scope.agent, scope.user_id, scope.thread_id
    return Trace(id, *ids, tenant_id=scope.tenant_id, **fields)


@dataclass(frozen=True, slots=True)
class Query:
    """What to recall for.

    Attributes:
        text: The text to match, usually the newest message.
        scope: Whose records to search.
        earlier: The texts of the request's earlier turns, oldest first. They are not recalled again.
        tools: The names of the tools on offer, or `None` if they are not known.
        explained: Whether to fill in each hit's `reason`, which a run does not need.
    """

    text: str
    scope: Scope
    earlier: Sequence[str] = ()
    tools: Collection[str] | None = None
    explained: bool = True


@dataclass(slots=True, repr=False)
class Hit(HtmlRepr):
    """A record that matched a search, or was recalled.

    Attributes:
        id: The record's id.
        text: Its text.
        kind: The name of its store, or "turn" for a past message.
        score: How well it matched. Higher is better.
        sources: The ids of the messages that it was learned from.
        at: When it was said.
        reason: Why it was chosen, in words.
        quoted_id: The id of the past turn that `text` quotes, if any.

    Example:
        ```python
        for hit in machine.search("allergies", user_id="ann"):
            print(hit.kind, hit.score, hit.text)
        ```
    """

    _view = "hit"

    id: int
    text: str
    kind: str
    score: float
    sources: list[str]
    at: datetime
    reason: str = ""
    quoted_id: int | None = None

    def __repr__(self) -> str:
        return f"<Hit {self.id} {self.kind} {self.score:.2f}: {truncate(self.text)!r}>"


class Line(NamedTuple):
    """One recalled item as it is written for a model. `stable` lines do not depend on the query.

    Example:
        >>> [line.kind for line in machine.recall("bees", user_id="ann").lines].count("user_memory")
        1
    """

    record_id: int
    quoted_id: int | None
    kind: str
    heading: str
    text: str
    stable: bool
    checksum: int
    """Of the record's text as it was recalled. A run keeps its lines, and the record may be rewritten."""


@dataclass(slots=True, repr=False)
class Context(HtmlRepr):
    """The recalled text that a run's model is given.

    Attributes:
        stable: The part that does not depend on the query. It follows the system prompt.
        relevant: The part that does. It is added to a copy of the newest message.
        items: The records in both parts, each with the reason that it was chosen.
        lessons_shown: The ids of the lessons that are included.
        lessons_withheld: The ids of the lessons that were held out, to measure their effect.
        lines: The lines of `stable` and then of `relevant`.
        lesson_tools: By id, the tool of each shown or withheld lesson that is about one.

    Example:
        ```python
        context = machine.recall("What should I cook?", user_id="ann")
        print(context.text)
        ```
    """

    _view = "context"

    stable: str = ""
    relevant: str = ""
    items: list[Hit] = field(default_factory=list)
    lessons_shown: list[int] = field(default_factory=list)
    lessons_withheld: list[int] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    lesson_tools: dict[int, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """Both parts as one text, for a prompt that you build yourself."""
        return "\n\n".join(filter(None, (self.stable, self.relevant)))

    def __repr__(self) -> str:
        return f"<Context of {len(self.items)} items: {truncate(self.text, 200)!r}>"
