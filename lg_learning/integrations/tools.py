"""The tools with which an agent saves and searches what it learns, and the LangChain retriever."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp
from langgraph.types import interrupt
from pydantic import BaseModel, Field, PrivateAttr, ValidationError, create_model

from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.extraction.schema import StrictFields, optional
from lg_learning.integrations.langgraph_internals import has_checkpointer, tool_input, whole_input_tool
from lg_learning.integrations.manager import RunManager
from lg_learning.integrations.run_config import RunConfig
from lg_learning.lessons.service import LessonService
from lg_learning.retrieval.context import as_data
from lg_learning.runtime.concurrency import RUN_TIMEOUT, database_timeout
from lg_learning.runtime.trial import current_trial
from lg_learning.storage import locks
from lg_learning.storage.database import Database
from lg_learning.storage.partitions import partition_for, partition_of
from lg_learning.stores.definitions import ENTITY_MEMORY, Data, LearningMode, Lesson, Store
from lg_learning.stores.upsert import Applied, Decide, Delete, Put
from lg_learning.stores.validation import describe_errors
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.dates import parse_time
from lg_learning.text.tokens import is_empty
from lg_learning.types import LESSONS, TURNS, Hit, Scope, Trace

SearchFunction = Callable[[str, Scope, int, Sequence[str]], Sequence[Hit]]
"""Searches for a query, in a scope, for at most so many hits, in the named stores."""

MAX_RESULTS = 20
_EARLIER_RUNS = 10
_OWN_TOOL_KEY = "lg_learning"
_READ_ONLY = "Nothing was changed: this conversation is not to be remembered."
_ANSWERS = {
    "added": "Saved.",
    "updated": "Saved.",
    "known": "That is already known.",
    "pending": "Proposed. It will not be used until it is approved.",
    "outdated": "Not saved: something newer is known.",
    "refused": "Not saved: this was turned down before.",
}
_YES = re.compile(
    r"(?:(?:y|yes|yeah|yep|sure|ok|okay|approved?|accept(?:ed)?|confirm(?:ed)?|true|of course|go ahead)\W*)+"
    r"(?:(?:please|thanks|thank you|(?:do|save|keep|remember)(?: it| that| this)?)\W*)*",
    re.IGNORECASE,
)
_ANSWER_KEYS = ("decisions", "type", "decision", "action", "approved", "approve", "answer")


@dataclass(frozen=True)
class _Caller:
    """Whom a tool is called for. None of this comes from the model."""

    scope: Scope
    read_only: bool
    in_run: bool
    can_ask: bool
    """Whether the run could be resumed after a question to the user."""
    trace: Trace | None = None
    """The run's messages so far, if it is being recorded."""


_Action = Callable[[_Caller, Data], str]


class _SaveLearningArguments(BaseModel):
    """The arguments of `save_learning`, before a custom schema's fields are added."""

    title: str
    learning: str = Field(description="the rule to follow next time")
    context: str | None = Field(None, description="when it applies")
    tags: list[str] | None = None


class _SearchArguments(BaseModel):
    """The arguments of each search tool."""

    query: str
    limit: int = 5


class _LinkArguments(BaseModel):
    """The arguments of `link_entities`."""

    name: str
    relation: str = Field(description='such as "works at"')
    target: str


class _ForgetArguments(BaseModel):
    """The arguments of `forget_memory`."""

    id: int = Field(description="from search_memory")


class LearningToolkit:
    """Builds one machine's agent tools, and carries out their calls."""

    def __init__(
        self,
        manager: RunManager,
        db: Database,
        writer: StoreWriter,
        lesson_service: LessonService,
        search: SearchFunction,
    ) -> None:
        self._manager = manager
        self._db = db
        self._writer = writer
        self._lesson_service = lesson_service
        self._search = search

    def get_tools(self) -> list[BaseTool]:
        """The lesson tools, and those of each store that the agent writes to."""
        stores = self._writer.stores
        agentic = [
            store for store in stores.values() if store.mode != LearningMode.ALWAYS and store.name != LESSONS
        ]
        tools = list(self._lesson_tools(stores[LESSONS])) if LESSONS in stores else []
        tools += [self._save_tool(store) for store in agentic]
        if any(store.name == ENTITY_MEMORY.name for store in agentic):
            tools += self._entity_tools(stores[ENTITY_MEMORY.name])
        tools += [
            self._search_tool(f"search_{store.name}", f"Search: {store.instructions}", [store.name])
            for store in agentic
            if store.subject == "agent"
        ]
        if any(store.subject != "agent" for store in agentic):
            tools += self._memory_tools()
        self._manager.own_tool_names = {tool.name for tool in tools}
        return tools

    # What the model is offered

    def _lesson_tools(self, store: Store) -> Iterator[BaseTool]:
        custom: dict[str, Any] = {
            name: (field.annotation, field)
            for name, field in store.schema.model_fields.items()
            if name not in Lesson.model_fields
        }
        arguments = create_model("SaveLearning", __base__=_SaveLearningArguments, **custom)
        description = f"Save a lesson for later runs. {store.instructions}"
        yield self._tool(store.tool_name, description, arguments, self._save_lesson)
        yield self._search_tool("search_learnings", "Search the lessons from earlier runs.", [LESSONS])

    def _save_tool(self, store: Store) -> BaseTool:
        fields: dict[str, Any] = {}
        for name in store.schema.model_fields:
            if name not in store.internal:
                schema = store.schema if name in store.required else store.validator.patch_schema
                fields[name] = (schema.model_fields[name].annotation, schema.model_fields[name])
        extras: dict[str, Any] = {
            "replaces": (
                int | None,
                Field(None, description="id of a record that this contradicts, from a search"),
            ),
            "until": (date | None, Field(None, description="its last day, if it will pass")),
        }
        extras = {name: field for name, field in extras.items() if store.key is None and name not in fields}

        def save(caller: _Caller, given: Data) -> str:
            replaces = given.pop("replaces", None) if "replaces" in extras else None
            last_day = given.pop("until", None) if "until" in extras else None
            # Models write 9999-12-31 for "never".
            until = parse_time(last_day) + timedelta(days=1) if last_day not in (None, date.max) else None
            return self._save_record(caller, store, given, replaces, until)

        arguments = create_model(store.tool_name, **fields, **extras)
        return self._tool(store.tool_name, f"Remember: {store.instructions}", arguments, save)

    def _entity_tools(self, store: Store) -> Iterator[BaseTool]:
        def link(caller: _Caller, given: Data) -> str:
            return self._save_record(caller, store, {"name": given.pop("name"), "relations": [given]})

        description = "Remember how two people, companies or things are related."
        yield self._tool("link_entities", description, _LinkArguments, link)
        description = "Search the known people, companies and things."
        yield self._search_tool("search_entities", description, [store.name])

    def _memory_tools(self) -> Iterator[BaseTool]:
        stores = [store.name for store in self._writer.stores.values() if store.subject != "agent"]
        description = "Search what is known about this user."
        yield self._search_tool("search_memory", description, [*stores, TURNS], with_ids=True)
        description = "Delete a memory for good, when the user asks for that."
        yield self._tool("forget_memory", description, _ForgetArguments, self._forget)

    def _search_tool(
        self, name: str, description: str, stores: list[str], *, with_ids: bool = False
    ) -> BaseTool:
        def search(caller: _Caller, given: Data) -> str:
            asked = _SearchArguments(**given)
            hits = self._search(asked.query, caller.scope, min(max(asked.limit, 1), MAX_RESULTS), stores)
            return as_data(hits, with_ids=with_ids) if hits else "Nothing found."

        return self._tool(name, description, _SearchArguments, search)

    def _tool(self, name: str, description: str, arguments: type[BaseModel], action: _Action) -> BaseTool:
        """A tool that checks its arguments, and reports errors to the model in place of raising them."""
        manager, fields = self._manager, StrictFields(arguments)

        # Exactly this annotation hides `config` from the model.
        def call(config: RunnableConfig, **keywords: Any) -> str:
            caller = self._caller(config)
            token = database_timeout.set(RUN_TIMEOUT if caller.in_run else database_timeout.get())
            try:
                return action(caller, _validated(tool_input(keywords), arguments, fields))
            except GraphBubbleUp:
                raise
            except Exception as error:
                if not isinstance(error, InvalidInputError | NotFoundError):
                    manager.reporter.report("tool_failed", error)
                    if manager.settings.strict or not caller.in_run:
                        raise
                raise ToolException(f"Error: {error}") from error
            finally:
                database_timeout.reset(token)

        async def acall(config: RunnableConfig, **keywords: Any) -> str:
            return await manager.threads.run(partial(call, config, **keywords))

        return whole_input_tool()(
            name=name,
            description=description,
            args_schema=_strict_schema(arguments, fields),
            func=call,
            coroutine=acall,
            handle_tool_error=True,
            metadata={_OWN_TOOL_KEY: True},
        )

    # What a call does

    def _caller(self, config: RunnableConfig) -> _Caller:
        can_ask = has_checkpointer(config)
        if run := self._manager.current_run(config):
            run.resumed_trace()  # A resumed run takes its id, and perhaps its user, from the paused trace.
            return _Caller(run.scope, run.read_only, in_run=True, can_ask=can_ask, trace=run.partial_trace())
        asked, settings = RunConfig.from_langchain(config), self._manager.settings
        scope = asked.scope(settings)
        parent = getattr(config.get("callbacks"), "parent_run_id", None)
        if parent and scope.owner is None:
            scope = asked.scope(settings, trace_id=str(parent))
        read_only = asked.read_only or current_trial.get() is not None
        return _Caller(scope, read_only, in_run=parent is not None, can_ask=can_ask)

    def _save_record(
        self,
        caller: _Caller,
        store: Store,
        data: Data,
        replaces: int | None = None,
        until: datetime | None = None,
    ) -> str:
        if caller.read_only:
            return _READ_ONLY
        kept, sources = self._grounded(caller, store, data)
        put = Put(
            store=store.name,
            scope=caller.scope,
            data=kept,
            origin="agent",
            sources=sources,
            replaces=replaces,
            until=until,
        )
        applied = self._db.transact(lambda tx: self._writer.apply(tx, put), [locks.of_owner(caller.scope)])
        left_out = ", ".join(name for name in data if name not in kept)
        answer = _ANSWERS[self._with_consent(caller, store, applied).outcome]
        return f"{answer} Left out, as the user did not say it: {left_out}." if left_out else answer

    def _save_lesson(self, caller: _Caller, given: Data) -> str:
        if caller.read_only:
            return _READ_ONLY
        data = {
            "text" if name == "learning" else name: value
            for name, value in given.items()
            if value is not None
        }
        prepared = self._lesson_service.prepare(data, caller.scope)
        by_app = caller.scope.owner is None
        applied = self._db.transact(
            lambda tx: self._lesson_service.teach(tx, prepared, origin="app" if by_app else "agent"),
            [locks.of_lessons(caller.scope)],
        )
        if applied is None:
            return "Not saved: a lesson must be a new, general rule."
        applied = self._with_consent(caller, self._writer.store(LESSONS), applied)
        if applied.outcome in ("added", "updated") and not applied.record.shared:
            return "Saved for this user only. Others get it once a reviewer approves it."
        return _ANSWERS[applied.outcome]

    def _forget(self, caller: _Caller, given: Data) -> str:
        """Delete one of this user's own records. A shared record is not one user's to delete."""
        if caller.read_only:
            return _READ_ONLY
        scope = caller.scope
        with self._db.write() as tx:
            record = tx.records.get(given["id"])
            if not (scope.user_id and record) or partition_of(record) != partition_for(scope, "user"):
                raise NotFoundError(f"This user has no memory with id {given['id']}. Search for it first.")
            self._writer.apply(tx, Delete(record.id))
            if caller.trace and caller.trace.messages:  # A request to forget something tends to repeat it.
                tx.turns.add(caller.trace, "deleted")
        return "Forgotten."

    def _grounded(self, caller: _Caller, store: Store, data: Data) -> tuple[Data, list[str]]:
        """The fields to save, and the ids of the messages that support them.

        With nobody to approve it, a fact about the user, or one that others will see, must be in the user's
        words: a page or a tool's result can talk a model into saving anything.
        """
        if caller.trace is None or not store.quotes_user:
            return data, []
        from lg_learning.extraction.grounding import grounded  # It compiles many patterns.

        messages = list(caller.trace.messages)
        if caller.scope.thread_id is not None:
            with self._db.read() as session:
                for trace in session.traces.in_thread(caller.scope, limit=_EARLIER_RUNS):
                    forgotten = session.turns.forgotten(trace)
                    messages[:0] = [message for message in trace.messages if message.id not in forgotten]
        kept, sources = grounded(store, self._manager.masker.value(data), messages)
        if (store.subject == "world" and store.personal) or store.mode == LearningMode.PROPOSE:
            return data, sources
        if data and not set(kept) - store.inferred:
            raise InvalidInputError(
                "Not saved: the user did not say this. Save only what they said, in their words."
            )
        return kept, sources

    def _with_consent(self, caller: _Caller, store: Store, applied: Applied) -> Applied:
        """Ask the user about a pending record, if the store says to.

        The question pauses the run. On resume the tool runs again, and finds the same pending record.
        """
        if not (store.ask_user and caller.can_ask and applied.outcome == "pending"):
            return applied
        record = applied.record
        question = {"question": f"Remember this? {record.text}", "store": record.store, "id": record.id}
        agreed = _is_yes(interrupt(question))
        with self._db.write() as tx:
            decided = self._writer.apply(tx, Decide(record.id, "approve" if agreed else "reject"))
        return decided if agreed else Applied(decided.record, "refused")


class LessonRetriever(BaseRetriever):
    """A LangChain retriever over the shared lessons and one user's own. `machine.as_retriever` makes it.

    Attributes:
        k: The most lessons that a query returns. A call may pass its own `k`.

    Example:
        ```python
        documents = machine.as_retriever().invoke("refunds", {"configurable": {"user_id": "ann"}})
        ```
    """

    k: int = 4
    _manager: RunManager = PrivateAttr()
    _search: SearchFunction = PrivateAttr()
    _given: RunConfig = PrivateAttr()

    @classmethod
    def of(cls, manager: RunManager, search: SearchFunction, k: int, given: RunConfig) -> "LessonRetriever":
        """Build one. The ids in `given` outrank those in a call's config."""
        retriever = cls(k=k)
        retriever._manager, retriever._search, retriever._given = manager, search, given
        return retriever

    # LangChain does not hand a retriever the config, which is where the user is named.
    def invoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        return super().invoke(input, config, asked_with=ensure_config(config), **kwargs)

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await super().ainvoke(input, config, asked_with=ensure_config(config), **kwargs)

    def _get_relevant_documents(self, query: str, *, run_manager: object, **options: Any) -> list[Document]:
        config = self._given.over(RunConfig.from_langchain(options["asked_with"]))
        hits = self._search(query, config.scope(self._manager.settings), options.get("k", self.k), [LESSONS])
        return [
            Document(
                hit.text, id=str(hit.id), metadata={"id": hit.id, "score": hit.score, "reason": hit.reason}
            )
            for hit in hits
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: object, **options: Any
    ) -> list[Document]:
        return await self._manager.threads.run(
            partial(self._get_relevant_documents, query, run_manager=None, **options)
        )


def is_own_tool(tool: object) -> bool:
    """Whether a `LearningToolkit` made this tool."""
    return isinstance(tool, BaseTool) and _OWN_TOOL_KEY in (tool.metadata or {})


def _validated(given: Data, arguments: type[BaseModel], fields: StrictFields) -> Data:
    """The model's arguments, checked, without the unknown and the empty ones."""
    values = {name: fields.read(name, value) for name, value in given.items() if name in fields.names}
    try:
        checked = arguments.model_validate(
            {name: value for name, value in values.items() if not is_empty(value)}
        )
    except ValidationError as error:
        raise InvalidInputError(describe_errors(error)) from error
    return checked.model_dump(exclude_unset=True)


def _strict_schema(arguments: type[BaseModel], fields: StrictFields) -> Data:
    """A schema for strict mode, in which an agent with a `response_format` binds every tool."""
    properties, required = {}, []
    for name, field in arguments.model_fields.items():
        schema = fields.schema(name) if field.is_required() else optional(fields.schema(name))
        properties[name] = {**schema, "description": field.description} if field.description else schema
        required += [name] if field.is_required() else []
    return {"type": "object", "properties": properties, "required": required}


def _is_yes(answer: Any) -> bool:
    """Whether the user agreed, in plain words or in the shape that LangChain's approval middleware takes."""
    if isinstance(answer, Mapping):
        answer = [answer[key] for key in _ANSWER_KEYS if key in answer]
    if isinstance(answer, list):
        return bool(answer) and all(map(_is_yes, answer))
    return bool(_YES.fullmatch(str(answer).strip()))
