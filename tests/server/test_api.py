"""The JSON API, over HTTP."""

import gzip
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection
from uuid import uuid4

import httpx
import jsonschema
import pytest

from lg_learning.errors import ConfigurationError
from lg_learning.server import Server, create_app
from tests.support.serving import AUTH, FIXED_CALL, TOKEN, task

LIMIT = 16 * 2**20
JSON = {"Content-Type": "application/json"}


def post(api, path, body):
    response = api.post(f"/v1/{path}", content=json.dumps(body), headers=JSON)
    assert response.status_code == 200, response.text
    return response.json()


def test_a_task_is_recorded_as_it_would_be_in_python(api, machine):
    calls = [
        *FIXED_CALL,
        {"name": "pay", "input": {"password": "hunter2-hunter2"}, "output": {"error": "declined"}},
        {"name": "mail", "output": "no such box", "error": True},
    ]
    said = {"input": "Where is ab-1? \ud83d", "output": "On its way."}
    with machine.task(user_id="bo", thread_id=7, agent="support") as live:
        live.input(said["input"])
        for call in calls:
            live.tool(**call)
        live.output(said["output"])
        live.reward(0.5, "slow")
    sent = task(**said, thread_id=7, agent="support", tool_calls=calls, reward=0.5, reward_reason="slow")

    assert post(api, "tasks", sent) == {"trace_id": sent["task_id"], "status": "stored"}

    def content(trace):
        calls = [(call.name, call.input, call.output, call.error) for call in trace.tool_calls]
        said = [(message.role, message.text) for message in trace.messages]
        return calls, said, trace.input, trace.output, trace.agent, trace.thread_id, trace.reward

    assert content(machine.traces.get(sent["task_id"])) == content(machine.traces.get(live.id))


def test_a_task_may_give_its_users_time_zone(api, machine):
    stored = post(api, "tasks", task(input="It is tomorrow.", timezone="Asia/Tokyo"))
    assert machine.traces.get(stored["trace_id"]).messages[0].utc_offset == 9 * 60
    refused = api.post("/v1/tasks", json=task(timezone="Tokyo"))
    assert (refused.is_client_error, "not a time zone" in refused.text) == (True, True)


@pytest.mark.parametrize("path", ["context", "learnings"])
def test_what_a_task_was_told_and_what_was_held_out_are_on_its_trace(serve, make_machine, path):
    machine = make_machine(holdout=0.5)
    api, other_process = serve(machine), serve(make_machine(holdout=0.5))
    post(api, "tasks", task(tool_calls=FIXED_CALL))
    machine.flush()
    [lesson] = machine.learnings.list(user_id="ann")

    arms = set()
    for _ in range(24):
        ids = {"task_id": str(uuid4()), "user_id": "ann"}
        told = post(api, path, ids)
        post(other_process, "tasks", {**ids, "receipts": [told.pop("receipt")], "reward": 1})
        trace, shown = machine.traces.get(ids["task_id"]), "find_order" in str(told)
        arms.add(shown)
        assert trace.lessons_shown == [item.id for item in trace.recalled] == [lesson.id] * shown
        assert trace.lessons_withheld == [lesson.id] * (not shown)
    assert arms == {True, False}


def test_a_receipt_is_for_its_own_task_and_recall_for_its_own_user(api, machine):
    machine.memories.add("Ann is allergic to nuts.", user_id="ann")
    ids = {"task_id": str(uuid4()), "input": "Any nuts?"}
    told = post(api, "context", {**ids, "user_id": "ann"})

    assert "allergic" in told["text"]
    assert "allergic" not in post(api, "context", {**ids, "user_id": "bo"})["text"]
    refused = api.post("/v1/tasks", json=task(receipts=[told["receipt"]]))
    assert (refused.status_code, "receipt" in refused.json()["message"]) == (400, True)


def test_tenants_are_kept_apart(api, machine):
    sent = task(tenant_id="acme", thread_id="t", tool_calls=FIXED_CALL)
    post(api, "tasks", sent)
    machine.flush()

    for path in ("context", "learnings"):
        asked = [{"task_id": str(uuid4()), "user_id": "ann", "tenant_id": id} for id in ("acme", "b", None)]
        assert ["find_order" in str(post(api, path, each)) for each in asked] == [True, False, False]
    assert api.post("/v1/tasks", json=sent | {"tenant_id": "b"}).status_code == 409
    thread = {"user_id": "ann", "thread_id": "t", "score": 1}
    for other in (thread, thread | {"tenant_id": "b"}, {"trace_id": sent["task_id"], "tenant_id": "b"}):
        assert api.post("/v1/rewards", json={"score": 1} | other).status_code == 404
    post(api, "rewards", thread | {"tenant_id": "acme"})
    post(api, "rewards", {"trace_id": sent["task_id"], "score": 1})


@pytest.mark.parametrize("user", ["ann", None])
def test_a_task_that_is_sent_again_is_stored_once(serve, make_machine, user):
    machine = make_machine()
    apis = [serve(machine), serve(make_machine())]
    sent = task(user_id=user, input="Hello", tool_calls=FIXED_CALL)
    with ThreadPoolExecutor(6) as pool:
        statuses = sorted(pool.map(lambda api: post(api, "tasks", sent)["status"], apis * 3))

    assert statuses == ["duplicate"] * 5 + ["stored"]
    assert machine.traces.count() == 1
    for other in ({"user_id": "bo"}, {"input": "Goodbye"}):
        assert apis[0].post("/v1/tasks", json=sent | other).status_code == 409


def test_a_retry_does_not_bring_back_a_forgotten_user(api, machine):
    sent = task(input="Hello", started_at=datetime.now(UTC).isoformat())
    post(api, "tasks", sent)
    machine.forget("ann")

    assert post(api, "tasks", sent)["status"] == "forgotten"
    assert machine.traces.count() == 0


def test_agents_are_registered_and_tasks_rewarded(api, machine):
    post(api, "agents", {"name": "support", "system_prompt": "Be brief.", "tools": ["find_order"]})
    id = post(api, "tasks", task(agent="support", error="Timed out"))["trace_id"]
    post(api, "rewards", {"trace_id": id, "score": 0, "reason": "No answer."})

    trace = machine.traces.get(id)
    assert (trace.status, trace.error, trace.reward) == ("error", "Timed out", 0)
    assert machine.traces.definition(trace).system_prompt == "Be brief."


@pytest.mark.folder_only
def test_a_locked_store_is_a_503_and_nothing_is_held_in_memory(api, machine, storage):
    post(api, "tasks", task())
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "step"}
    bodies = {"tasks": task(), "traces": {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}}
    with closing(sqlite3.connect(storage / "learning.db")) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")
        answers = [*pool.map(lambda path: api.post(f"/v1/{path}", json=bodies[path]), bodies)]

    assert [(each.status_code, each.headers["Retry-After"]) for each in answers] == [(503, "1")] * 2
    assert post(api, "tasks", bodies["tasks"])["status"] == "stored"


def test_recall_from_a_store_that_cannot_be_opened_is_a_503(serve, make_machine, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "learning.db").write_text("This is no database. " * 100)
    api = serve(make_machine(storage=tmp_path / "broken"))

    for path in ("context", "learnings"):
        assert api.post(f"/v1/{path}", json={"task_id": str(uuid4())}).status_code == 503


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"),
    [
        ("tasks", task(), {"Authorization": "Bearer wrong"}, 401, "Authorization"),
        ("traces", {}, {"Authorization": ""}, 401, "Authorization"),
        ("tasks", task(), {"Content-Type": "text/plain"}, 415, "Content-Type"),
        ("tasks", task(), {"Content-Encoding": "br"}, 415, "gzip"),
        ("tasks", task(), {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        ("tasks", b'{"task_id', {}, 400, "not valid JSON"),
        pytest.param("tasks", b"[" * 100_000, {}, 400, "not valid JSON", id="deep"),
        ("tasks", [], {}, 400, "body"),
        ("tasks", task(userId="ann"), {}, 400, "userId"),
        ("tasks", task(user_id=True), {}, 400, "user_id"),
        ("tasks", task(user_id="a\0"), {}, 400, "NUL"),
        ("tasks", task(tenant_id="*"), {}, 400, "tenant_id"),
        ("tasks", task(task_id="7"), {}, 400, "task_id"),
        ("tasks", task(reward=5), {}, 400, "reward"),
        ("tasks", task(receipts=["nonsense"]), {}, 400, "receipt"),
        ("tasks", task(tool_calls=[{}]), {}, 400, "tool_calls.0.name"),
        ("tasks", task(started_at="0001-01-01T00:00:00+14:00"), {}, 400, "started_at"),
        ("agents", {"name": "a", "tools": [{}]}, {}, 400, "tool"),
        ("rewards", {"score": 1}, {}, 400, "trace_id"),
        ("rewards", {"score": 1, "trace_id": "unknown"}, {}, 404, "no trace"),
        ("traces", {"spans": []}, {}, 400, "resourceSpans"),
        ("traces", {"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}, {}, 400, "traceId"),
        ("traces", {"resourceSpans": [{"scopeSpans": [{"spans": [{}] * 10_001}]}]}, {}, 413, "10,000"),
        ("metrics", {}, {}, 404, "not found"),
    ],
)
def test_a_bad_request_is_told_its_cause(api, machine, path, body, headers, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = api.post(f"/v1/{path}", content=content, headers=JSON | headers)

    assert response.status_code == status
    assert cause in response.json()["message"]
    assert machine.traces.count() == 0


def test_a_body_past_the_limit_is_refused_compressed_or_not(api):
    def send(size):
        body = gzip.compress(json.dumps(task()).ljust(size).encode(), 1)
        return api.post("/v1/tasks", content=body, headers=JSON | {"Content-Encoding": "gzip"}).status_code

    assert (send(LIMIT), send(LIMIT + 1)) == (200, 413)
    for size, status in ((LIMIT, 200), (LIMIT + 1, 413)):
        chunks = iter([json.dumps(task()).ljust(size).encode()])
        assert api.post("/v1/tasks", content=chunks, headers=JSON).status_code == status
    with closing(HTTPConnection(api.base_url.host, api.base_url.port)) as connection:
        connection.request("POST", "/v1/tasks", headers=JSON | AUTH | {"Content-Length": str(LIMIT + 1)})
        assert connection.getresponse().status == 413  # Before any of the body was sent.


def test_the_description_matches_the_requests_and_the_answers(api):
    description = api.get("/openapi.json").json()
    ids = {"task_id": str(uuid4()), "user_id": "ann"}
    bodies = {
        "/v1/agents": {"name": "support"},
        "/v1/tasks": task(**ids, tool_calls=FIXED_CALL),
        "/v1/context": ids,
        "/v1/learnings": ids,
        "/v1/rewards": {"trace_id": ids["task_id"], "score": 1},
    }

    def is_valid(value, part):
        schema = {**part["content"]["application/json"]["schema"], "components": description["components"]}
        return jsonschema.Draft202012Validator(schema).is_valid(value)

    assert description["paths"].keys() == {*bodies, "/v1/traces"}
    for path, body in bodies.items():
        operation = description["paths"][path]["post"]
        assert is_valid(body, operation["requestBody"])
        assert not is_valid({**body, "other": 1}, operation["requestBody"])
        assert is_valid(api.post(path, json=body).json(), operation["responses"]["200"])
        assert is_valid(api.post(path, json={}).json(), operation["responses"]["4XX"])
    assert httpx.get(api.base_url.join("/openapi.json"), trust_env=False).status_code == 401


def test_it_needs_a_token_and_listens_on_loopback(machine, monkeypatch):
    monkeypatch.delenv("LG_LEARNING_TOKEN", raising=False)
    for token in (None, "", "short"):
        with pytest.raises(ConfigurationError, match="LG_LEARNING_TOKEN"):
            create_app(machine, token)
    with Server(machine, TOKEN) as server:
        assert server.url.startswith("http://127.0.0.1:")
