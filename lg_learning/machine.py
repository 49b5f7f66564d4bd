"""`LearningMachine`: builds the objects that record, learn and recall, and has the public calls."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from threading import Event
from typing import TYPE_CHECKING, Any, Self, TypeVar

from lg_learning.api import arguments
from lg_learning.api.arguments import MAX_LESSONS, OMITTED, Tenant, User, async_twin, given
from lg_learning.api.lessons import Lessons
from lg_learning.api.records import Catalog
from lg_learning.api.status import (
    AgentSummary,
    UserSummary,
    list_agents,
    list_users,
    setup_of,
    store_setup_on_first_write,
)
from lg_learning.api.stores import Collection
from lg_learning.api.traces import Rewarder, Traces, trace_by_short_id
from lg_learning.config import Evaluator, ExtractionConfig, FailureRule, MaskHook, Settings
from lg_learning.display.notebook import HtmlRepr, Listing, release_earlier
from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.extraction.extractor import Extractor
from lg_learning.injection.injector import Injector
from lg_learning.integrations.manager import RunManager
from lg_learning.integrations.run_config import RunConfig
from lg_learning.integrations.task import Task
from lg_learning.lessons.evaluation import checked
from lg_learning.lessons.service import LessonService
from lg_learning.redaction.masker import Masker
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.runtime.trial import current_trial
from lg_learning.storage.backends import SQLITE_FILE
from lg_learning.storage.database import Database
from lg_learning.storage.queue import Backlog
from lg_learning.storage.reports import ReportFilter
from lg_learning.stores import definitions
from lg_learning.stores.definitions import (
    ENTITY_MEMORY,
    SESSION_CONTEXT,
    USER_MEMORY,
    USER_PROFILE,
    EntityMemoryConfig,
    LearnedKnowledgeConfig,
    SessionContextConfig,
    Store,
    StoreConfig,
    UserMemoryConfig,
    UserProfileConfig,
    turns_are_searchable,
)
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.dates import DateOrder, parse_local_time
from lg_learning.tracing.builder import tool_names, traces_from
from lg_learning.types import (
    LESSONS,
    AgentDefinition,
    Context,
    Hit,
    Id,
    Query,
    Record,
    Scope,
    Trace,
    normal_id,
)
from lg_learning.worker.loop import CLOSE_SECONDS, Worker
from lg_learning.worker.queue import LiveQueue
from lg_learning.worker.recorder import TraceRecorder

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.tools import BaseTool

    from lg_learning.api.evaluate import Evaluation
    from lg_learning.api.health import Diagnosis, HealthChecker, MachineStatus
    from lg_learning.api.mining import Miner
    from lg_learning.api.report import Report
    from lg_learning.integrations.callbacks import LearningCallback
    from lg_learning.integrations.cases import Scorer
    from lg_learning.integrations.graph import ExtractNode, RecallNode
    from lg_learning.integrations.inject import Inject
    from lg_learning.integrations.middleware import LearningMiddleware
    from lg_learning.io.archive import Exported, Exporter, Target
    from lg_learning.io.checkpoints import UserOf
    from lg_learning.io.erasure import Age, Eraser, Erasure, Pruned
    from lg_learning.io.files import Source
    from lg_learning.io.importing import Importer
    from lg_learning.io.model import Imported, ImportFormat
    from lg_learning.io.moving import UserMover
    from lg_learning.stores.contributions import Contributions
    from lg_learning.worker.mining import MiningSummary

R = TypeVar("R")
_THREADS_FOR_ASYNC_CALLS = 8


class _Handle:
    """Held by a machine and by all that it hands out: its stores, its middleware, its wrapped graphs.

    When the last of them is gone, as when a notebook cell is run again, the worker closes. So nothing
    that the worker can reach may hold the handle.
    """

    def __init__(self, worker: Worker) -> None:
        weakref.finalize(self, worker.retire).atexit = False


class LearningMachine(HtmlRepr):
    """Records an agent's runs, learns from them in the background, and recalls what it learned.

    Making one opens no file and starts no thread. It closes at exit, at the end of a `with` block, or when
    neither it nor an agent that uses it is referred to any more.

    Args:
        model: The learner's chat model: a `BaseChatModel`, a "provider:name" string, or "agent" for the
            model that the middleware sees. With none, no model is called, and only tool failures teach.
        agent: The agent's name. Each agent has its own lessons. A user's own data serves every agent.
        project: The project's name. Projects share no data.
        storage: A folder or a `postgresql://` URL. By default, `LG_LEARNING_STORAGE` or `.lg_learning`.
        embeddings: Any LangChain `Embeddings`. By default, a local model.
        reranker: Any LangChain `BaseDocumentCompressor`, to reorder and drop what recall and searches find.
            If it fails or passes `recall_timeout`, the built-in ranking is used.
        chroma: A Chroma server's URL, or a client. By default, Chroma is embedded.
        user_profile: Whether to keep each user's profile, or that store's config.
        user_memory: Whether to keep facts about each user, or that store's config.
        session_context: Whether to keep a summary of each conversation, or that store's config.
        entity_memory: Whether to keep facts about people, companies and things, or that store's config.
        learned_knowledge: Whether to keep lessons, or that store's config.
        stores: Stores of your own.
        share_after: How many users' runs must teach a lesson before it serves their tenant. By default, 2
            for a change of form and 3 for a name or a reflection. 1 means that the users trust each other.
        holdout: The share of threads from which each lesson is withheld, to measure its lift.
        evaluators: Functions that score a finished trace from 0 to 1.
        judge: Whether the model scores runs that have no other reward.
        reflect: Whether the model writes lessons from runs.
        extraction: When the learner's model is called, and what it may cost.
        recall_tokens: The budget for recalled text, in tokens.
        recall_timeout: How long a run waits for recall, in seconds.
        is_failure: Judges a tool's name and result. It returns `True` or an error text for a failure,
            `False` for a success, or `None` for the default rule.
        mask: Rewrites each string before it is stored. It gets the string's key, if any, and the string.
        record_only: Whether to leave learning to another process, which calls `work`.
        keep_embedder: Whether to keep the storage's embedder as it is, for tools that open an app's storage.
        strict: Whether a fault of this package raises into the run, rather than being logged and counted.

    Attributes:
        profile: The store of user profiles.
        memories: The store of facts about users.
        sessions: The store of conversation summaries.
        entities: The store of entities.
        learnings: The store of lessons.
        stores: Every store that is on, by name.
        records: An operator's view of all stores' records.
        traces: The recorded runs.
        settings: The checked options.

    Raises:
        ConfigurationError: If an option is out of range, or the stores cannot work together.

    Example:
        ```python
        machine = LearningMachine("openai:gpt-5-mini", agent="support")
        agent = create_agent(model, tools, middleware=[machine.middleware()])
        agent.invoke({"messages": "Hello"}, {"configurable": {"user_id": "ann"}})
        ```
    """

    _view = "machine"

    def __init__(
        self,
        model: "BaseChatModel | str | None" = None,
        *,
        agent: str = Settings.agent,
        project: str = Settings.project,
        storage: str | os.PathLike[str] | None = None,
        embeddings: "Embeddings | None" = None,
        reranker: "BaseDocumentCompressor | None" = None,
        chroma: Any = None,
        user_profile: bool | UserProfileConfig = True,
        user_memory: bool | UserMemoryConfig = True,
        session_context: bool | SessionContextConfig = True,
        entity_memory: bool | EntityMemoryConfig = True,
        learned_knowledge: bool | LearnedKnowledgeConfig = True,
        stores: Iterable[Store] = (),
        share_after: int | None = None,
        holdout: float = Settings.holdout,
        evaluators: Sequence[Evaluator] = (),
        judge: bool = True,
        reflect: bool = True,
        extraction: ExtractionConfig | None = None,
        recall_tokens: int = Settings.recall_tokens,
        recall_timeout: float = Settings.recall_timeout,
        is_failure: FailureRule | None = None,
        mask: MaskHook | None = None,
        record_only: bool = False,
        keep_embedder: bool = False,
        strict: bool = False,
    ) -> None:
        settings = Settings(
            model=model,
            agent=normal_id(agent, "agent") or Settings.agent,
            project=normal_id(project, "project") or Settings.project,
            share_after=share_after,
            holdout=holdout,
            evaluators=tuple(evaluators),
            judge=judge,
            reflect=reflect,
            extraction=extraction or ExtractionConfig(),
            recall_tokens=recall_tokens,
            recall_timeout=recall_timeout,
            is_failure=is_failure,
            mask=mask,
            record_only=record_only,
            strict=strict,
        )
        choices: dict[type[StoreConfig], bool | StoreConfig] = {
            UserProfileConfig: user_profile,
            UserMemoryConfig: user_memory,
            SessionContextConfig: session_context,
            EntityMemoryConfig: entity_memory,
            LearnedKnowledgeConfig: learned_knowledge,
        }
        declared = definitions.declare_stores(choices, stores)

        # Recording, learning and recall.
        reporter = ErrorReporter(strict=settings.strict)
        threads = ThreadPool("calls", _THREADS_FOR_ASYNC_CALLS)
        masker = Masker(settings.mask)
        db = Database(storage)
        writer = StoreWriter(declared, masker.value)
        recall_service = RecallService(
            settings,
            db,
            declared,
            reporter,
            embeddings,
            chroma,
            reranker=reranker,
            keep_embedder=keep_embedder,
        )
        lesson_service = LessonService(settings, db, writer, recall_service, reporter, masker)
        extractor = Extractor(settings, db, writer, recall_service, lesson_service, reporter, masker)

        def release() -> None:
            for part in (extractor, recall_service, threads, db):
                part.close()

        queue = LiveQueue(settings, db, lesson_service, reporter, masker)
        worker = Worker(
            settings, queue, lesson_service, extractor, recall_service, reporter, db.sync, release
        )
        recorder = TraceRecorder(
            settings,
            db,
            worker,
            reporter,
            recall_service.known_vector,
            searchable_turns=turns_are_searchable(declared),
        )
        thread_stores = {name for name, store in declared.items() if store.scope == "thread"}
        injector = Injector(db, reporter, settings.recall_tokens, recall_service, thread_stores)
        self._setup = (
            None if keep_embedder else setup_of(settings, declared, embeddings=embeddings, chroma=chroma)
        )
        if self._setup is not None:
            store_setup_on_first_write(db, settings, self._setup)
        handle = _Handle(worker)

        self.settings = settings
        self._reporter = reporter
        self._threads = threads
        self._masker = masker
        self._db = db
        self._writer = writer
        self._recall_service = recall_service
        self._lesson_service = lesson_service
        self._extractor = extractor
        self._worker = worker
        self._recorder = recorder
        self._runs = RunManager(
            settings,
            db,
            recorder,
            recall_service,
            injector,
            masker,
            reporter,
            threads,
            handle=handle,
        )

        # These functions do not refer to `self`: a cycle would keep a dropped machine open.
        def open_collection(name: str) -> Collection:
            if name == LESSONS:
                return open_lessons(settings.project)
            return Collection(
                name,
                settings=settings,
                db=db,
                writer=writer,
                recall_service=recall_service,
                masker=masker,
                threads=threads,
                handle=handle,
            )

        def open_lessons(project: str) -> Lessons:
            return Lessons(
                lesson_service,
                settings=replace(settings, project=project),
                db=db,
                writer=writer,
                recall_service=recall_service,
                masker=masker,
                threads=threads,
                handle=handle,
            )

        def lesson_service_of(project: str) -> LessonService:
            return LessonService(
                replace(settings, project=project), db, writer, recall_service, reporter, masker
            )

        # The stores, and the calls for operators.
        self.profile = open_collection(USER_PROFILE.name)
        self.memories = open_collection(USER_MEMORY.name)
        self.sessions = open_collection(SESSION_CONTEXT.name)
        self.entities = open_collection(ENTITY_MEMORY.name)
        self.learnings = open_lessons(settings.project)
        self.stores: dict[str, Collection] = {
            name: self.learnings if name == LESSONS else open_collection(name) for name in declared
        }
        self.records = Catalog(settings, db, writer, lesson_service.reviewer, open_collection, handle)
        self.traces = Traces(settings, db, threads, handle)
        self._rewarder = Rewarder(settings, db, lesson_service, worker)
        self._injector = injector
        self._open_lessons = open_lessons
        self._lesson_service_of = lesson_service_of
        release_earlier(self)

    # Ways to attach. Each imports LangChain when it is first used, so plain Python does not load it.

    def middleware(self, *, tools: bool = True, agent: str | None = None) -> "LearningMiddleware":
        """Make the middleware that lets a `create_agent` agent learn.

        It records each run, and adds what was learned to each model request.

        Args:
            tools: Whether the agent also gets the tools from `tools()`.
            agent: The name to record its runs and keep its lessons under. By default, that of the run which
                calls it, as for a subagent, or else the machine's agent.

        Returns:
            A middleware. One may serve many agents and runs at once.

        Raises:
            InvalidInputError: If `agent` is not a valid name.

        Example:
            ```python
            agent = create_agent(model, tools, middleware=[machine.middleware()])
            agent.invoke({"messages": "Hello"}, {"configurable": {"user_id": "ann"}})
            ```
        """
        from lg_learning.integrations.middleware import LearningMiddleware

        given, own_tools = RunConfig.of(agent=agent), self.tools() if tools else []
        return LearningMiddleware(self._runs, given, own_tools, self._extractor.use_agent_model)

    def wrap(self, runnable: R, *, agent: str | None = None) -> R:
        """Make a copy of a compiled graph or a Runnable whose runs are recorded.

        The copy behaves as the original does. Its model calls need `inject` to get what was learned.

        Args:
            runnable: A compiled graph, or any Runnable.
            agent: The name to record its runs under. By default, the machine's agent.

        Returns:
            The recorded copy. The original is not changed.

        Raises:
            InvalidInputError: If it is not a Runnable, such as a graph that was not compiled.

        Example:
            ```python
            graph = machine.wrap(builder.compile())
            ```
        """
        from lg_learning.integrations.graph import wrap

        return wrap(self._runs, runnable, RunConfig.of(agent=agent))

    def callback(
        self,
        *,
        user_id: Id | None = None,
        tenant_id: Id | None = None,
        thread_id: Id | None = None,
        agent: str | None = None,
        read_only: bool = False,
    ) -> "LearningCallback":
        """Make a callback handler that records any chain, graph, model or tool.

        Args:
            user_id: The user that the runs are for. By default, the one in each run's config.
            tenant_id: Their tenant. By default, the one in each run's config.
            thread_id: The conversation. By default, the one in each run's config.
            agent: The name to record the runs under. By default, the machine's agent.
            read_only: Whether the runs only recall, and store nothing.

        Returns:
            A handler. One may serve many runs at once.

        Raises:
            InvalidInputError: If an id is not valid.

        Example:
            ```python
            chain.invoke("Hello", {"callbacks": [machine.callback(user_id="ann")]})
            ```
        """
        from lg_learning.integrations.callbacks import LearningCallback

        config = RunConfig.of(
            user_id=user_id, tenant_id=tenant_id, thread_id=thread_id, agent=agent, read_only=read_only
        )
        return LearningCallback(self._runs, config)

    def task(
        self,
        *,
        thread_id: Id | None = None,
        user_id: Id | None = None,
        tenant_id: Id | None = None,
        agent: str | None = None,
        thread_name: str | None = None,
        timezone: str | None = None,
        read_only: bool = False,
    ) -> Task:
        """Make a task, which records one run of an agent in plain Python or another framework.

        Args:
            thread_id: The conversation that the run belongs to.
            user_id: The user that the run is for. Without one, nothing personal is learned or recalled.
            tenant_id: The user's tenant, if the app has several.
            agent: The name to record the run under. By default, the machine's agent.
            thread_name: A title for the conversation.
            timezone: The user's time zone, such as "Asia/Tokyo", in which the learner reads "tomorrow".
            read_only: Whether the run only recalls, and stores nothing.

        Returns:
            A task that has not started. Use it in a `with` or `async with` block.

        Raises:
            InvalidInputError: If an id or the time zone is not valid.

        Example:
            ```python
            with machine.task(user_id="ann") as task:
                task.input(question)
                task.output(my_agent(question, task.context().text))
            ```
        """
        config = RunConfig.of(
            user_id=user_id,
            tenant_id=tenant_id,
            thread_id=thread_id,
            agent=agent,
            thread_name=thread_name,
            timezone=timezone,
            read_only=read_only,
        )
        return Task(self._runs, config, self._rewarder.reward)

    @cached_property
    def inject(self) -> "Inject":
        """Add recalled text to a model request, as a call or as a step of a chain.

        It takes messages, OpenAI-style dicts, a prompt value or a string, and returns a copy of the same
        kind. Pass `tools=` to get only those tools' lessons, and `user_id=` outside a recorded run.

        Example:
            ```python
            reply = model.invoke(machine.inject(state["messages"]))
            chain = prompt | machine.inject | model
            ```
        """
        from lg_learning.integrations.inject import Inject

        return Inject(self._runs)

    async def ainject(self, input: Any, config: Any = None, **options: Any) -> Any:
        """Add recalled text to a model request, without blocking the event loop.

        Args:
            input: Messages, OpenAI-style dicts, a prompt value or a string.
            config: The run's config. By default, that of the run which this code is in.
            **options: `tools`, `user_id`, `tenant_id`, `thread_id` or `agent`, as for `inject`.

        Returns:
            A copy of `input` that holds the recalled text.

        Raises:
            InvalidInputError: If `input` is of another kind, or an option is unknown.

        Example:
            ```python
            reply = await model.ainvoke(await machine.ainject(state["messages"]))
            ```
        """
        return await self.inject.ainvoke(input, config, **options)

    @cached_property
    def recall_node(self) -> "RecallNode":
        """A graph node that recalls for `inject`, and has the run recorded.

        It changes no state. `recall_node.into(key)` also writes the recalled text to that key.

        Example:
            ```python
            builder.add_node("recall", machine.recall_node)
            builder.add_edge(START, "recall")
            ```
        """
        from lg_learning.integrations.graph import RecallNode

        return RecallNode(self._runs)

    @cached_property
    def extract_node(self) -> "ExtractNode":
        """A graph node that has the run recorded and learned from. It changes no state.

        Example:
            ```python
            builder.add_node("extract", machine.extract_node)
            builder.add_edge("extract", END)
            ```
        """
        from lg_learning.integrations.graph import ExtractNode

        return ExtractNode(self._runs)

    def register_agent(
        self,
        name: str,
        system_prompt: Any = "",
        tools: Iterable[Any] | None = None,
        mcp: Any = None,
        model_config: Any = None,
    ) -> AgentDefinition:
        """Tell the judge how an agent is set up, for runs that do not show it.

        Args:
            name: The agent's name.
            system_prompt: Its system prompt, as text or a message.
            tools: Its tools: functions, LangChain tools, names, or dicts with a name.
            mcp: A description of its MCP servers.
            model_config: Its model's settings.

        Returns:
            The definition as it was stored, with secrets masked.

        Raises:
            InvalidInputError: If a tool is of none of those kinds.

        Example:
            ```python
            machine.register_agent("support", "You help with orders.", tools=[find_order])
            ```
        """
        return self._runs.register_agent(name, system_prompt, tools or (), mcp, model_config)

    def tools(self) -> "list[BaseTool]":
        """Make the tools with which an agent saves and searches what it learns.

        They act for the run's user, whom the model cannot choose.

        Returns:
            The lesson tools, and those of each store in `AGENTIC` or `PROPOSE` mode.

        Example:
            ```python
            builder.add_node("tools", ToolNode([find_order, *machine.tools()]))
            ```
        """
        from lg_learning.integrations.tools import LearningToolkit

        return LearningToolkit(
            self._runs, self._db, self._writer, self._lesson_service, self._search
        ).get_tools()

    def as_retriever(
        self, *, k: int = 4, user_id: Id | None = None, tenant_id: Id | None = None
    ) -> "BaseRetriever":
        """Make a LangChain retriever over the shared lessons and those of one user.

        Args:
            k: The most lessons that a query returns.
            user_id: The user whose own lessons are included. By default, the one in each call's config.
            tenant_id: Their tenant. By default, the one in each call's config.

        Returns:
            A retriever. Each document's metadata has the lesson's `id`, `score` and `reason`.

        Raises:
            ConfigurationError: If the machine was made with `learned_knowledge=False`.

        Example:
            ```python
            documents = machine.as_retriever(k=2).invoke("refunds")
            ```
        """
        from lg_learning.integrations.tools import LessonRetriever

        self._writer.store(LESSONS)  # Raises if lessons are off.
        return LessonRetriever.of(
            self._runs, self._search, k, RunConfig.of(user_id=user_id, tenant_id=tenant_id)
        )

    # Recalling and teaching by hand.

    def recall(
        self,
        query: str = "",
        *,
        user_id: Id | None = None,
        tenant_id: Id | None = None,
        thread_id: Id | None = None,
        agent: str | None = None,
        tools: Iterable[str] | None = None,
    ) -> Context:
        """Get what a run that began with `query` would be told, and why.

        Args:
            query: The user's message. With none, only what does not depend on it is recalled.
            user_id: The user. Without one, nothing personal is recalled.
            tenant_id: The user's tenant.
            thread_id: The conversation.
            agent: The agent, if not the machine's.
            tools: The names of the tools on offer. Other tools' lessons are then left out.

        Returns:
            The recalled text, and the items in it.

        Raises:
            InvalidInputError: If an id is not valid, or the query is not text or is too long.

        Example:
            >>> "Keeps bees" in machine.recall("Any tips on bees?", user_id="ann").text
            True
        """
        scope = self.settings.scope(user_id, thread_id, agent, tenant_id=tenant_id)
        self._recorder.settle(scope)
        text = self._masker.text(arguments.query(query))
        return self._recall_service.recall(Query(text, scope, tools=tool_names(tools)), wait_for_model=True)

    def search(
        self, query: str, *, user_id: Id | None = None, tenant_id: Id | None = None, limit: int = 10
    ) -> Listing[Hit]:
        """Search one user's facts, entities and past turns. For lessons, use `learnings.search`.

        Args:
            query: What to look for.
            user_id: The user. It is required.
            tenant_id: The user's tenant.
            limit: The most hits to return.

        Returns:
            The hits, best first.

        Raises:
            InvalidInputError: If there is no `user_id`, or the query is not text or is too long.

        Example:
            >>> machine.search("bees", user_id="ann")[0].kind
            'user_memory'
        """
        scope = self.settings.scope(user_id, tenant_id=tenant_id)
        if scope.user_id is None:
            raise InvalidInputError("search needs a user_id. For lessons, use machine.learnings.search.")
        return self._search(query, scope, limit)

    def remember(
        self,
        messages: Iterable[Any],
        *,
        user_id: Id | None = None,
        tenant_id: Id | None = None,
        thread_id: Id | None = None,
        agent: str | None = None,
        at: clock.When | None = None,
    ) -> Listing[Trace]:
        """Take in a conversation that was held elsewhere, and learn from it in the background.

        Args:
            messages: LangChain messages, or OpenAI-style dicts. Those already stored are skipped.
            user_id: The user. Without one, nothing personal is learned.
            tenant_id: The user's tenant.
            thread_id: The conversation.
            agent: The agent, if not the machine's.
            at: When it was held. By default, now.

        Returns:
            The traces of what was new in it.

        Raises:
            InvalidInputError: If an id, a message or the time is not valid.

        Example:
            >>> len(machine.remember([{"role": "user", "content": "I moved to York."}], user_id="ann"))
            1
        """
        scope = self.settings.scope(user_id, thread_id, agent, tenant_id=tenant_id)
        if scope.user_id is None:
            self._reporter.warn_once(
                "no_user", "remember was given no user_id, so nothing personal is learned."
            )
        when = None if at is None else parse_local_time(at)
        shown: list[AgentDefinition] = []
        traces = traces_from(
            messages,
            scope,
            when,
            self._masker,
            self.settings.is_failure,
            keep=shown.append,
            was_moved=self._recorder.is_in_tenant,
        )
        return Listing([] if current_trial.get() else self._recorder.remember(traces, shown=shown))

    def reward(
        self,
        score: float,
        *,
        trace_id: str | None = None,
        thread_id: Id | None = None,
        user_id: Id | None = None,
        tenant_id: Tenant = OMITTED,
        reason: str | None = None,
    ) -> None:
        """Score a run or a conversation, at any later time. A second score replaces the first.

        Args:
            score: From 0 for the worst to 1 for the best.
            trace_id: The run to score.
            thread_id: The conversation to score, if there is no `trace_id`.
            user_id: The conversation's user. With a `trace_id`, the run must be theirs.
            tenant_id: The conversation's tenant. With a `trace_id`, the run must be in it.
            reason: Why, in words that the learner can use.

        Raises:
            InvalidInputError: If the score is out of range, or neither a run nor a conversation is named.
            NotFoundError: If there is no such run or conversation.

        Example:
            >>> machine.reward(0.2, trace_id=trace.id, reason="It gave the wrong date.")
            >>> machine.traces.get(trace.id).reward
            0.2
        """
        if trial := current_trial.get():
            trial.reward = checked(score)
            return
        self._rewarder.reward(
            score, trace_id=trace_id, thread_id=thread_id, user_id=user_id, tenant_id=tenant_id, reason=reason
        )

    def learn(
        self,
        *,
        scope: str = "agent",
        scope_id: Id | None = None,
        tenant_id: Tenant = OMITTED,
        agent: str | None = None,
        project_id: str | None = None,
        hours: float | None = 24,
        max_traces: int = 100,
        max_facts: int = 10,
        model: "BaseChatModel | str | None" = None,
        dry_run: bool = False,
        reprocess: bool = False,
        approve: bool = False,
        allow_personal: bool = False,
        attribute_all: bool = False,
        concurrency: int = 4,
        progress: Callable[[int, int], None] | None = None,
    ) -> "MiningSummary":
        """Learn from stored traces, newest first.

        Each trace is committed as it finishes, and a later run skips it. With no model, only tool lessons
        are mined.

        Args:
            scope: What to learn: lessons for an "agent", facts about one "user", or facts of a "project".
            scope_id: The agent, user or project that the results are stored under.
            tenant_id: Read only this tenant's traces. By default, user scope reads those with no tenant,
                and the other scopes read all. What a trace teaches stays in its tenant.
            agent: Read only the traces in which this agent ran. Required for user and project scope.
            project_id: The project that the results are stored in. It does not filter traces.
            hours: Read the traces recorded or imported in this many hours, or all of them if `None`.
            max_traces: The most traces to mine.
            max_facts: The most items to keep from one trace.
            model: A chat model or its name, in place of the machine's.
            dry_run: Call the model, but write nothing.
            reprocess: Also mine the traces that an earlier run has mined.
            approve: Share the mined lessons with all users at once. For agent scope only.
            allow_personal: Consent to storing personal data. Required for user and project scope.
            attribute_all: In user scope, also read the traces with no user. Required for project scope.
            concurrency: How many model calls run at a time.
            progress: Called with the number of traces done and the total.

        Returns:
            What was mined, what it cost, and why the run stopped early if it did.

        Raises:
            InvalidInputError: An option is out of range, or the scope lacks one that it requires.
            ConfigurationError: The model cannot be set up, or the scope needs a store that is off.
            KeyboardInterrupt: On Ctrl-C. Its `summary` describes the work that was kept.

        Example:
            ```python
            summary = machine.learn(hours=48, dry_run=True)
            print(summary.traces, summary.new)
            ```
        """
        return self._miner.learn(
            scope=scope,
            scope_id=scope_id,
            tenant_id=tenant_id,
            agent=agent,
            project_id=project_id,
            hours=hours,
            max_traces=max_traces,
            max_facts=max_facts,
            model=model,
            dry_run=dry_run,
            reprocess=reprocess,
            approve=approve,
            allow_personal=allow_personal,
            attribute_all=attribute_all,
            concurrency=concurrency,
            progress=progress,
        )

    # Moving and erasing data.

    def import_file(
        self,
        source: "Source",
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
        progress: Callable[[int, int], None] | None = None,
        formats: "Sequence[ImportFormat]" = (),
    ) -> "Imported":
        """Import chat logs or a tracer's export, or restore an export. What is stored already is skipped.

        Args:
            source: A path or an open file of JSON, JSON Lines or CSV. Its format is recognised.
            user_id: The user of conversations that name none.
            tenant_id: The tenant of conversations that name none.
            agent: The agent of conversations that name none.
            fields: The file's own names for fields, as `{"user": "customer", "messages": "log.turns"}`.
            date_order: How to read a date such as 01/02/2024: `dmy`, `mdy` or `ymd`.
            timezone: The zone of times that name none. The default is UTC.
            encoding: The file's encoding, if it is not Unicode.
            learn: Queue the conversations for the worker. Otherwise they wait for `machine.learn()`.
            include_erased: Also import the old data of users who were forgotten.
            progress: Called with the bytes read and the file's size.
            formats: Readers of your own formats, tried before the built-in ones.

        Returns:
            What was stored, what was left out, and each record that was refused with its cause.

        Raises:
            InvalidInputError: If the file cannot be opened, or holds no conversations.

        Example:
            ```python
            result = machine.import_file("langsmith_runs.jsonl", agent="support")
            print(result.tool_calls, result.unread, result.problems)
            ```
        """
        return self._importer.import_file(
            source,
            user_id=user_id,
            tenant_id=tenant_id,
            agent=agent,
            fields=fields,
            date_order=date_order,
            timezone=timezone,
            encoding=encoding,
            learn=learn,
            include_erased=include_erased,
            progress=progress,
            formats=formats,
        )

    def import_threads(
        self,
        source: Any,
        *,
        thread_ids: Iterable[Id] | None = None,
        user_of: "UserOf | None" = None,
        tenant_id: Id | None = None,
        agent: str | None = None,
        key: str = "messages",
        learn: bool = False,
        include_erased: bool = False,
    ) -> "Imported":
        """Import the conversations that a LangGraph checkpointer holds. What is stored already is skipped.

        Args:
            source: A checkpointer, or a graph that was compiled with one.
            thread_ids: The threads to import. The default is all of them.
            user_of: Gives a thread's user. The default is the `user_id` that its runs were configured with.
            tenant_id: The tenant of threads whose runs named none.
            agent: The agent to store them under.
            key: The key of the state that holds the messages.
            learn: Queue the conversations for the worker. Otherwise they wait for `machine.learn()`.
            include_erased: Also import the old data of users who were forgotten.

        Returns:
            What was stored, and each thread that was refused with its cause.

        Raises:
            InvalidInputError: If `source` has no checkpointer.

        Example:
            ```python
            result = machine.import_threads(graph, learn=True)
            print(result.conversations)
            ```
        """
        return self._importer.import_threads(
            source,
            thread_ids=thread_ids,
            user_of=user_of,
            tenant_id=tenant_id,
            agent=agent,
            key=key,
            learn=learn,
            include_erased=include_erased,
        )

    def export(
        self,
        target: "Target",
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        all_projects: bool = False,
        progress: Callable[[int], None] | None = None,
    ) -> "Exported":
        """Write the project, or one user's or tenant's data, to a file that `import_file` restores.

        Args:
            target: A path, or an open file. A path that ends in `.gz` is compressed.
            user_id: Export only this user's data. Leave it out to export everyone's.
            tenant_id: The user's tenant or, with no `user_id`, the tenant to export.
            all_projects: Export every project in the database.
            progress: Called with the number of rows written so far.

        Returns:
            How many rows were written, and of which projects.

        Raises:
            InvalidInputError: If an id is empty or given with `all_projects`, or the path is unwritable.
            NotFoundError: If the user or tenant has no data.

        Example:
            ```python
            machine.export("ann.jsonl", user_id="ann")
            ```
        """
        whole = user_id is OMITTED and tenant_id is OMITTED
        whose = None if whole else self._user_or_tenant("export", user_id, tenant_id)
        return self._exporter.export(target, whose, all_projects=all_projects, progress=progress)

    def forget(self, user_id: User = OMITTED, *, tenant_id: Tenant = OMITTED) -> "Erasure":
        """Erase a user or a tenant from every store, with their history, traces, queued work and lessons.

        Args:
            user_id: The user to erase.
            tenant_id: The user's tenant or, if `user_id` is left out, the tenant to erase whole.

        Returns:
            What was removed, and where the user's data may remain.

        Raises:
            InvalidInputError: If `user_id` is empty, or neither a user nor a tenant is named.
            ConfigurationError: If the user wrote to a shared store that this machine does not declare.
            StorageError: If the database fails. Calling again finishes the work.

        Example:
            ```python
            erasure = machine.forget(user_id="ann")
            print(erasure.removed, erasure.out_of_reach)
            ```
        """
        return self._eraser.forget(self._user_or_tenant("forget", user_id, tenant_id))

    def move_users(
        self, user_ids: Iterable[Id] | Id | None = None, *, tenant_id: Id, everyone: bool = False
    ) -> dict[str, int]:
        """Move users who were stored with no tenant into one, with all that is theirs.

        What the tenant already has of them is merged with it. Calling again moves nothing more.

        Args:
            user_ids: The users to move. What they wrote in a namespace goes with them.
            tenant_id: The tenant to move them into.
            everyone: Move all that has no tenant: also shared lessons, namespaces and runs with no user.

        Returns:
            How many things moved, by kind: a store's name, "turns", "traces" and so on.

        Raises:
            InvalidInputError: If an id is empty, or not exactly one of `user_ids` and `everyone` is given.
            ConfigurationError: If a user wrote to a shared store that this machine does not declare.

        Example:
            >>> machine.move_users(["ann"], tenant_id="acme")["user_memory"]
            1
        """
        return self._mover.move(user_ids, tenant_id, everyone=everyone)

    def _user_or_tenant(self, call: str, user_id: User, tenant_id: Tenant) -> Scope:
        """The scope of a call on one user or one tenant. An empty id never widens it."""
        scope = self.settings.scope(given(user_id), tenant_id=given(tenant_id))
        if user_id is not OMITTED and scope.user_id is None:
            raise InvalidInputError(f"user_id is empty: {call} needs a user_id, or a tenant_id without one.")
        if scope.user_id is None and scope.tenant_id is None:
            raise InvalidInputError(f"{call} needs a user_id or a tenant_id that is not empty.")
        return scope

    def prune(
        self,
        older_than: "Age",
        *,
        turns: bool = False,
        unlearned: bool = False,
        dry_run: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> "Pruned":
        """Delete old traces. What was learned from them stays.

        Args:
            older_than: An age, such as "30d", "12h" or a `timedelta`, or a date.
            turns: Also empty the old past turns, so that they are no longer recalled.
            unlearned: Also delete the traces that have not been learned from yet.
            dry_run: Only count.
            progress: Called with the number of traces deleted so far, and the total.

        Returns:
            How much was deleted, and how much was kept.

        Raises:
            InvalidInputError: If `older_than` is neither an age nor a date.

        Example:
            ```python
            print(machine.prune("90d", dry_run=True).traces)
            ```
        """
        return self._eraser.prune(
            older_than, turns=turns, unlearned=unlearned, dry_run=dry_run, progress=progress
        )

    # Looking at what is stored.

    def report(
        self, *, agent: str | None = None, tenant_id: Tenant = OMITTED, max_lessons: int | None = MAX_LESSONS
    ) -> "Report":
        """Report what the project has learned, what that cost and what it changed.

        Args:
            agent: Keep to this agent's runs and the lessons that serve it. By default, all agents.
            tenant_id: Keep to this tenant. `None` is the runs with no tenant. By default, all tenants.
            max_lessons: The most lessons to list. `None` is all. The counts are of them all.

        Returns:
            A report to print, plot, or show in a notebook.

        Example:
            >>> machine.report().runs
            1
        """
        from lg_learning.api.report import build_report

        limit = arguments.count(max_lessons, "max_lessons")
        with self._db.read() as session:
            return build_report(session, self._report_filter(agent, tenant_id), limit)

    def _report_filter(self, agent: str | None, tenant_id: Tenant) -> ReportFilter:
        scope = self.settings.scope(agent=agent, tenant_id=given(tenant_id))
        return ReportFilter(scope, agent is not None, tenant_id is not OMITTED)

    def evaluate(
        self,
        agent: Any,
        cases: Iterable[Any],
        *,
        score: "Scorer | None" = None,
        user_id: Id | None = None,
        tenant_id: Id | None = None,
        repeats: int = 1,
        max_concurrency: int = 1,
        progress: bool = True,
    ) -> "Evaluation":
        """Run an agent over cases, with and without what was learned, and compare the two.

        Each run has a new thread, and the machine stores nothing of it. The agent's own tools really run.

        Args:
            agent: A compiled graph, a runnable or a function, sync or async, that uses this machine.
            cases: Its inputs, each by itself or in a `Case`. A graph of messages also takes plain text.
            score: A function of a case and the agent's output, which returns a score from 0 to 1 or a bool.
                By default, the reward that the agent's code gives, or else that of `evaluators`.
            user_id: The user of each case that names none.
            tenant_id: The tenant of each case that names none.
            repeats: How often to run each case on each side.
            max_concurrency: How many runs may be in progress at once.
            progress: Whether to show a progress bar.

        Returns:
            The paired differences in score, failed calls and tokens, each with its 95% interval.

        Raises:
            InvalidInputError: If there are no cases, a score is not from 0 to 1, or the agent runs in a
                thread that was started without the caller's context.
            Exception: What the scorer raises, or what the agent raises if it does so in every run.

        Example:
            ```python
            cases = [Case("Where is order a-1?", expected="shipped")]
            result = machine.evaluate(agent, cases, score=lambda case, out: case.expected in str(out))
            assert not result.worse, result
            ```
        """
        from lg_learning.integrations.cases import CaseRunner, RunOptions

        ids = RunConfig.of(user_id=user_id, tenant_id=tenant_id)
        options = RunOptions(repeats, max_concurrency, progress)
        services = self._runs, self._lesson_service, self._recall_service
        return CaseRunner(*services, agent, cases, score, ids, options).run()

    async def aevaluate(
        self,
        agent: Any,
        cases: Iterable[Any],
        *,
        score: "Scorer | None" = None,
        user_id: Id | None = None,
        tenant_id: Id | None = None,
        repeats: int = 1,
        max_concurrency: int = 1,
        progress: bool = True,
    ) -> "Evaluation":
        """Run an agent over cases, with and without what was learned, and compare the two.

        This is `evaluate` on the caller's event loop, with the agent's `ainvoke`.

        Args:
            agent: A compiled graph, a runnable or a function, sync or async, that uses this machine.
            cases: Its inputs, each by itself or in a `Case`. A graph of messages also takes plain text.
            score: A function of a case and the agent's output, which returns a score from 0 to 1 or a bool.
                By default, the reward that the agent's code gives, or else that of `evaluators`.
            user_id: The user of each case that names none.
            tenant_id: The tenant of each case that names none.
            repeats: How often to run each case on each side.
            max_concurrency: How many runs may be in progress at once.
            progress: Whether to show a progress bar.

        Returns:
            The paired differences in score, failed calls and tokens, each with its 95% interval.

        Raises:
            InvalidInputError: If there are no cases, a score is not from 0 to 1, or the agent runs in a
                thread that was started without the caller's context.
            Exception: What the scorer raises, or what the agent raises if it does so in every run.

        Example:
            ```python
            result = await machine.aevaluate(agent, cases, score=is_right, max_concurrency=8)
            ```
        """
        from lg_learning.integrations.cases import CaseRunner, RunOptions

        ids = RunConfig.of(user_id=user_id, tenant_id=tenant_id)
        options = RunOptions(repeats, max_concurrency, progress)
        services = self._runs, self._lesson_service, self._recall_service
        return await CaseRunner(*services, agent, cases, score, ids, options).arun()

    def lookup(self, id: Id) -> Record | Trace:
        """Find a record or a trace by its id.

        Args:
            id: A record's number, a trace's id, or at least the first or last six characters of one.

        Returns:
            The record or the trace.

        Raises:
            NotFoundError: If the project has neither.
            InvalidInputError: If several traces begin or end with these characters.

        Example:
            >>> machine.lookup(fact.id).text
            'Keeps bees'
        """
        text = normal_id(id) or ""
        if text.isdecimal() and not text.startswith("0") and (record := self.records.get(text)):
            return record
        with self._db.read() as session:
            if trace := trace_by_short_id(session, self.settings.scope(), text):
                return trace
        raise NotFoundError(f"There is no record or trace {text}.")

    def users(
        self,
        search: str | None = None,
        *,
        tenant_id: Tenant = OMITTED,
        agent: str | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> Listing[UserSummary]:
        """List the project's users.

        Args:
            search: Keep to the ids that contain these words, in any order and letter case.
            tenant_id: Keep to this tenant. By default, every tenant's users are listed.
            agent: Keep to this agent's runs, and the users who had one.
            limit: The most users to return. `None` is all.
            offset: How many to skip.

        Returns:
            The users, the last to have a run first.

        Example:
            >>> [user.id for user in machine.users()]
            ['ann']
        """
        with self._db.read() as session:
            return list_users(session, self._report_filter(agent, tenant_id), search, limit, offset)

    def tenants(self) -> list[str]:
        """List the project's tenants.

        Returns:
            The ids of those that have a run or a record, in order.

        Example:
            >>> machine.tenants()
            []
        """
        with self._db.read() as session:
            return session.reports.tenants(self.settings.project)

    def agents(self) -> Listing[AgentSummary]:
        """List the project's agents.

        Returns:
            The agents, by name.

        Example:
            >>> [agent.name for agent in machine.agents()]
            ['default']
        """
        with self._db.read() as session:
            return list_agents(session, self.settings.project)

    def projects(self) -> list[str]:
        """List every project that has data in this storage.

        Returns:
            Their names, in order.

        Example:
            >>> machine.projects()
            ['default']
        """
        with self._db.read() as session:
            return session.reports.projects()

    def has_store(self) -> bool:
        """Say whether the storage exists yet, without creating it.

        Returns:
            Whether the folder holds a database. For Postgres, always `True`.

        Example:
            >>> machine.has_store()
            True
        """
        return self._db.folder is None or (self._db.folder / SQLITE_FILE).is_file()

    # Running the machine.

    def summary(self) -> dict[str, str]:
        """Describe the set-up, without opening anything.

        Returns:
            A few words each for "agent", "project", "storage", "extraction" and "stores".

        Example:
            >>> machine.summary()["extraction"]
            'off (no model)'
        """
        stores = ", ".join(f"{store.name} ({store.mode})" for store in self._writer.stores.values())
        return {
            "agent": self.settings.agent,
            "project": self.settings.project,
            "storage": str(self._db),
            "extraction": _model_name(self.settings.model),
            "stores": stores or "none",
        }

    def status(self) -> "MachineStatus":
        """Get the state of the storage, the queue and the index.

        Returns:
            That state, with this process's counters of faults.

        Example:
            >>> machine.status().queue.pending
            0
        """
        return self._health.status()

    def diagnose(self) -> "Diagnosis":
        """Check the storage, the embedder, the index and the queue.

        Returns:
            Each check's result, and the jobs that were given up on. A broken storage is a failed check.

        Example:
            >>> machine.diagnose().healthy
            True
        """
        return self._health.diagnose()

    def flush(self, timeout: float | None = 60.0) -> Backlog:
        """Learn from everything that is pending now, and wait for that.

        Args:
            timeout: The most seconds to wait. `None` is no limit.

        Returns:
            The work that is left, which is false if there is none.

        Example:
            >>> bool(machine.flush())
            False
        """
        return self._worker.flush(timeout)

    def work(self, stop: Event | None = None) -> None:
        """Run a worker on this thread, which learns from whatever any process records.

        Args:
            stop: An event that ends the work when it is set. Without one, it goes on until interrupted.

        Example:
            >>> stop = threading.Event()
            >>> threading.Timer(0.1, stop.set).start()
            >>> machine.work(stop)
        """
        self._worker.run(stop or Event())

    def retry_failed(self) -> int:
        """Queue the traces that were given up on again.

        Returns:
            How many there were.

        Example:
            >>> machine.retry_failed()
            0
        """
        return self._worker.queue.retry_failed()

    def reindex(self) -> None:
        """Rebuild the vector index from SQL.

        Example:
            >>> machine.reindex()
        """
        self._recall_service.reindex()

    def close(self, timeout: float = CLOSE_SECONDS) -> None:
        """Finish the queued work, and let go of files and threads.

        Args:
            timeout: The most seconds to wait. What is left stays queued for the next machine.

        Example:
            >>> machine.close()
        """
        self._worker.close(timeout)

    arecall = async_twin(recall)
    asearch = async_twin(search)
    aremember = async_twin(remember)
    areward = async_twin(reward)
    aexport = async_twin(export)
    aforget = async_twin(forget)
    aflush = async_twin(flush)
    aclose = async_twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        summary = "; ".join(f"{name}: {value}" for name, value in self.summary().items())
        return f"<LearningMachine {summary}>"

    def _search(
        self, query: str, scope: Scope, limit: int, stores: Sequence[str] | None = None
    ) -> Listing[Hit]:
        """Search these stores, or by default all that is known of the scope's user."""
        text = self._masker.text(arguments.query(query))
        return Listing(
            self._recall_service.search(text, scope, stores=stores, limit=arguments.count(limit) or 0)
        )

    # What only an operator's calls need is imported on first use, so that an app starts sooner.

    @cached_property
    def _health(self) -> "HealthChecker":
        from lg_learning.api.health import HealthChecker

        return HealthChecker(
            self.settings.project, self._db, self._worker, self._recall_service, self._reporter
        )

    @cached_property
    def _miner(self) -> "Miner":
        from lg_learning.api.mining import Miner

        learning = self._writer, self._lesson_service, self._extractor
        return Miner(self.settings, self._db, *learning, self._reporter, self._masker, self._open_lessons)

    @cached_property
    def _contributions(self) -> "Contributions":
        from lg_learning.stores.contributions import Contributions

        return Contributions(self._writer.stores)

    @cached_property
    def _exporter(self) -> "Exporter":
        from lg_learning.io.archive import Exporter

        return Exporter(self.settings, self._db, self._contributions)

    @cached_property
    def _eraser(self) -> "Eraser":
        from lg_learning.io.erasure import Eraser

        holders = self._lesson_service_of, self._recall_service, self._injector
        return Eraser(self.settings, self._db, self._contributions, *holders)

    @cached_property
    def _importer(self) -> "Importer":
        from lg_learning.io.importing import Importer
        from lg_learning.io.restore import Restorer

        settings, eraser = self.settings, self._eraser
        restorer = Restorer(settings, self._db, self._writer.stores, self._lesson_service, eraser)
        return Importer(settings, self._masker, self._recorder, eraser, restorer, self._rewarder.apply_logged)

    @cached_property
    def _mover(self) -> "UserMover":
        from lg_learning.io.moving import UserMover

        holders = self._contributions, self._lesson_service, self._injector
        return UserMover(self.settings, self._db, self._writer.stores, *holders)


def _model_name(model: "BaseChatModel | str | None") -> str:
    if model is None:
        return "off (no model)"
    return model if isinstance(model, str) else getattr(model, "model_name", None) or type(model).__name__
