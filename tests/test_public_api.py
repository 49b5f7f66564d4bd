"""The documented names and signatures. A release may add to them, and take nothing away."""

import inspect
import operator
from importlib import import_module
from inspect import Parameter

import pytest

import lg_learning
from lg_learning import LearningMachine, LearningMode
from lg_learning.testing import HashEmbeddings, ScriptedModel

STORE_CONFIG = "*, mode=None, schema=None, instructions=None, ask_user=False"
# `...` stands for a default that is no plain value, and `None` for a name that users do not call.
IMPORTS = {
    "lg_learning": {
        "LearningMachine": """model=None, *, agent='default', project='default', storage=None,
            embeddings=None, reranker=None, chroma=None, user_profile=True, user_memory=True,
            session_context=True,
            entity_memory=True, learned_knowledge=True, stores=..., share_after=None, holdout=0,
            evaluators=..., judge=True, reflect=True, extraction=..., recall_tokens=1500, recall_timeout=2,
            is_failure=None, mask=None, record_only=False, keep_embedder=False, strict=False""",
        "ExtractionConfig": """*, quiet_seconds=60, turns=5, timeout=120, max_calls=6, daily_tokens=None,
            daily_calls=None, concurrency=1, max_queue=100_000, method=None""",
        "UserProfileConfig": STORE_CONFIG,
        "UserMemoryConfig": STORE_CONFIG,
        "SessionContextConfig": f"{STORE_CONFIG}, enable_planning=False",
        "EntityMemoryConfig": f"{STORE_CONFIG}, namespace=None",
        "LearnedKnowledgeConfig": f"{STORE_CONFIG}, namespace=None",
        "Store": """*, name, schema, instructions, title=..., scope='user', namespace=None, mode='always',
            ask_user=False, key=None, apart=..., aliases=..., links=..., render=..., keywords=...,
            standing=..., subject='user', inferred=..., internal=..., tool=...""",
        "instrument_openai": "client",
        "track_tool": "function=None, /, *, name=None",
        **dict.fromkeys(["Backlog", "Context", "Hit", "LearningMode", "Record", "Trace"]),
    },
    "lg_learning.testing": {
        "HashEmbeddings": "size=256",
        "ScriptedModel": "replies='OK'",
        "tool_call": "name, /, **arguments",
        "Request": None,
    },
    "lg_learning.dashboard": {"Dashboard": "machine, *, port=0"},
}
ERRORS = {
    "LearningError": ["Exception"],
    "ConfigurationError": ["LearningError", "ValueError"],
    "InvalidInputError": ["LearningError", "ValueError"],
    "LimitError": ["InvalidInputError"],
    "NotFoundError": ["LearningError", "LookupError"],
    "StorageError": ["LearningError"],
    "FormatVersionError": ["StorageError"],
    "EmbeddingError": ["LearningError"],
    "ExtractionError": ["LearningError"],
}

BY_ID = "id, *, user_id=..."
BY_ID_OR_KEY = "id=None, *, user_id=..., thread_id=None, **key"
STORE = {
    "add": """text=None, *, user_id=None, thread_id=None, agent=None, sources=..., at=None, until=None,
        **fields""",
    "get": BY_ID_OR_KEY,
    "list": "*, user_id=..., thread_id=None, agent=None, status='active', limit=None, offset=0",
    "count": "*, user_id=..., thread_id=None, agent=None, status='active'",
    "search": "query, *, user_id=None, thread_id=None, agent=None, limit=10",
    "update": "id=None, text=None, *, user_id=..., thread_id=None, until=..., **fields",
    "supersede": "id, by=None, *, user_id=..., **fields",
    "restore": BY_ID,
    "history": BY_ID_OR_KEY,
    "approve": BY_ID,
    "reject": BY_ID,
    "delete": BY_ID_OR_KEY,
}
CALLS = {
    "machine": {
        "middleware": "*, tools=True, agent=None",
        "wrap": "runnable, *, agent=None",
        "inject": "input, config=None, *, tools=..., user_id=..., thread_id=...",
        "recall_node": "state, config=None",
        "recall_node.into": "key",
        "extract_node": "state, config=None",
        "callback": "*, user_id=None, thread_id=None, agent=None, read_only=False",
        "task": "*, thread_id=None, user_id=None, agent=None, thread_name=None, read_only=False",
        "register_agent": "name, system_prompt='', tools=None, mcp=None, model_config=None",
        "tools": "",
        "recall": "query='', *, user_id=None, thread_id=None, agent=None, tools=None",
        "search": "query, *, user_id=None, limit=10",
        "as_retriever": "*, k=4, user_id=None",
        "remember": "messages, *, user_id=None, thread_id=None, agent=None, at=None",
        "reward": "score, *, trace_id=None, thread_id=None, user_id=None, reason=None",
        "report": "",
        "learn": """*, scope='agent', scope_id=None, agent=None, project_id=None, hours=24, max_traces=100,
            max_facts=10, model=None, dry_run=False, reprocess=False, approve=False, allow_personal=False,
            attribute_all=False, concurrency=4""",
        "import_file": """source, *, user_id=None, agent=None, fields=None, date_order=None, timezone=None,
            encoding=None, learn=False, include_erased=False""",
        "import_threads": """source, *, thread_ids=None, user_of=None, agent=None, key='messages',
            learn=False, include_erased=False""",
        "export": "target, *, user_id=..., all_projects=False",
        "forget": "user_id",
        "prune": "older_than, *, turns=False, unlearned=False, dry_run=False",
        "lookup": "id",
        "flush": "timeout=60",
        "work": "stop=None",
        "close": "timeout=10",
        **dict.fromkeys(["users", "agents", "projects", "has_store", "retry_failed", "reindex"], ""),
        **dict.fromkeys(["status", "diagnose", "summary", "__enter__", "__aenter__"], ""),
    },
    "profile": STORE,
    "memories": STORE,
    "sessions": STORE,
    "entities": STORE,
    "learnings": {
        **STORE,
        "approve": "id, text=None, *, user_id=...",
        "retire": BY_ID,
        "review": "*, agent=None, limit=None, offset=0",
        "evidence": BY_ID,
        "confidence_history": BY_ID,
        "source_traces": BY_ID,
        "lift": BY_ID,
    },
    "traces": {
        **dict.fromkeys(
            ["list", "count"],
            """*, user_id=..., thread_id=..., agent=..., status=..., with_failures=..., since=..., scored=...,
            min_reward=..., max_reward=...""",
        ),
        "get": "id",
        "definition": "trace",
    },
    "records": {"get": "id", "list": "", "count": "", "history": "id", "sources": "id", "collection": "id"},
    "task": {
        "input": "text",
        "output": "text",
        "tool": "name, input=None, output=None, error=None",
        "context": "tools=None",
        "get_learnings": "min_confidence=0",
        "reward": "score, reason=None",
        "end": "error=None",
        **dict.fromkeys(["start", "__enter__", "__aenter__"], ""),
    },
}
MACHINE_TWINS = ["recall", "search", "remember", "reward", "flush", "close", "inject", "export", "forget"]
STORE_TWINS = {name: signature for name, signature in STORE.items() if name != "count"}
ASYNC_TWINS = {
    "machine": {name: CALLS["machine"][name] for name in MACHINE_TWINS},
    "task": {name: CALLS["task"][name] for name in ["context", "get_learnings", "reward", "end"]},
    **dict.fromkeys(["profile", "memories", "sessions", "entities", "learnings"], STORE_TWINS),
}

RUN_TOTALS = "runs scored reward tool_calls tool_errors error_rate"
FIELDS = {
    "trace": """id project agent user_id thread_id thread_name status error input output messages model_calls
        tool_calls failures agents lessons_shown lessons_withheld reward reward_reason reward_source""",
    "message": "id role text name at",
    "model_call": "name input_tokens output_tokens seconds error agent",
    "tool_call": "name input output error skipped step seconds agent",
    "record": "id text status sources traces at until superseded_by data score",
    "lesson": "text title context tags tool expected_outcome basis confidence shared evidence",
    "hit": "text kind score sources at reason",
    "context": "text stable items",
    "backlog": "pending failed last_failure",
    "status": "queue counters",
    "report": f"{RUN_TOTALS} periods days tools lessons lesson_counts records cost plot",
    "day": RUN_TOTALS,
    "lesson_report": "confidence shown withheld outcome baseline lift",
    "mining": "traces new known calls awaiting_review corrupt stopped",
    "erasure": "removed out_of_reach",
    "listing": "to_pandas",
    "request": "messages last text system tools options",
}


def broken_uses(function, documented):
    """The ways of calling a function with the documented parameters that do not work as they did."""
    old = inspect.signature(eval(f"lambda {' '.join(documented.split())}: None")).parameters
    new = inspect.signature(function).parameters
    in_order = [each for each in new.values() if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    takes_any_name = any(each.kind == Parameter.VAR_KEYWORD for each in new.values())
    matched = set()
    for position, was in enumerate(old.values()):
        if was.kind <= Parameter.POSITIONAL_OR_KEYWORD:
            now = in_order[position] if position < len(in_order) else None
        else:
            now = new.get(was.name) if was.kind == Parameter.KEYWORD_ONLY else None
        if now is None:
            if was.kind <= Parameter.POSITIONAL_OR_KEYWORD or not takes_any_name:
                yield f"{was} is gone"
            continue
        matched.add(now.name)
        by_name = now.name == was.name and now.kind != Parameter.POSITIONAL_ONLY
        if was.kind != Parameter.POSITIONAL_ONLY and not by_name:
            yield f"{was.name} cannot be given by name in its place"
        if was.default is not was.empty and now.default is now.empty:
            yield f"{was.name} is now required"
        elif was.default not in (was.empty, ...) and now.default != was.default:
            yield f"{was.name} has another default"
    for now in new.values():
        named = now.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if named and now.default is now.empty and now.name not in matched:
            yield f"{now.name} is new and required"


@pytest.mark.parametrize(
    ("function", "works"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a, b=1, c=2, d=3, *, e=4: None, True),
        (lambda a, b=1, **options: None, True),
        (lambda a, b=1: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, new=0, b=1, *, c=2: None, False),
        (lambda renamed, b=1, *, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda a, b=1, *, c=3: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_only_optional_additions_pass_for_the_same_signature(function, works):
    assert works == (not list(broken_uses(function, "a, b=1, *, c=2")))


@pytest.mark.parametrize("path", IMPORTS)
def test_each_name_is_imported_and_called_as_documented(path):
    module = import_module(path)

    assert set(IMPORTS[path]) <= set(module.__all__)
    for name, documented in IMPORTS[path].items():
        value = getattr(module, name)
        assert documented is None or list(broken_uses(value, documented)) == [], name


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_is_caught_by_its_bases(name):
    assert name in lg_learning.__all__
    assert set(ERRORS[name]) <= {base.__name__ for base in getattr(lg_learning, name).__mro__}


def test_the_modes_keep_their_names():
    assert [LearningMode.ALWAYS, LearningMode.AGENTIC, LearningMode.PROPOSE] == [
        "always",
        "agentic",
        "propose",
    ]


@pytest.mark.parametrize("owner", CALLS)
def test_each_call_and_its_async_twin_take_the_documented_arguments(owner, tmp_path):
    with LearningMachine(storage=tmp_path) as machine:
        value = {"machine": machine, "task": machine.task()}.get(owner) or getattr(machine, owner)
        twins = {f"a{name}": signature for name, signature in ASYNC_TWINS.get(owner, {}).items()}

        for name, documented in (CALLS[owner] | twins).items():
            assert list(broken_uses(operator.attrgetter(name)(value), documented)) == [], name
        assert [name for name in twins if not inspect.iscoroutinefunction(getattr(value, name))] == []


def test_results_have_the_documented_fields(tmp_path):
    model = ScriptedModel("Noted.")
    with LearningMachine(storage=tmp_path, embeddings=HashEmbeddings()) as machine:
        record, lesson = machine.memories.add("Keeps bees", user_id="ann"), machine.learnings.add("Be brief.")
        with machine.task(user_id="ann") as task:
            task.input("I keep bees.")
            task.tool("find", {"id": 1}, "Found")
            model.invoke("I keep bees.")
            [learning] = task.get_learnings()["active"]
        backlog, trace, report = machine.flush(), machine.traces.get(task.id), machine.report()
        results = {
            "trace": trace,
            "message": trace.messages[0],
            "model_call": trace.model_calls[0],
            "tool_call": trace.tool_calls[0],
            "record": record,
            "lesson": lesson,
            "hit": machine.search("bees", user_id="ann")[0],
            "context": machine.recall("bees", user_id="ann"),
            "backlog": backlog,
            "status": machine.status(),
            "report": report,
            "day": report.days[0],
            "lesson_report": report.lessons[0],
            "mining": machine.learn(),
            "listing": machine.traces.list(),
            "erasure": machine.forget(user_id="ann"),
            "request": model.requests[0],
        }

    missing = [
        f"{kind}.{name}"
        for kind in FIELDS
        for name in FIELDS[kind].split()
        if not hasattr(results[kind], name)
    ]
    assert missing == []
    keys = "learning_id learning_key learning expected_outcome basis confidence status agent_id"
    assert {*keys.split(), "created_at", "updated_at"} <= set(learning)
    for kind in ("trace", "record", "hit", "context", "backlog"):
        assert isinstance(results[kind], getattr(lg_learning, kind.title()))
