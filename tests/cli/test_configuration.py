"""What a command may do without the app's own machine, and the worker."""

import json
import signal
import subprocess
import sys
import time

import pytest
from pydantic import BaseModel

from lg_learning import LearnedKnowledgeConfig, LearningMachine, UserProfileConfig
from tests.manage.support import chat, failing_chat, jsonl, rows
from tests.support.internals import create_app, open_machine
from tests.ui.visitor import TOKEN, Visitor

APP = """
from lg_learning import LearningMachine

class Lengths:
    def embed_query(self, text):
        return [len(text), 1]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

print("The app is loading")
machine = LearningMachine(embeddings=Lengths(), share_after=1, record_only=True)
"""


def fail(machine, user="ann"):
    machine.remember(failing_chat(user, "AB-1")["messages"], user_id=user)


def start(folder, storage, *words):
    command = [sys.executable, "-m", "lg_learning", *words, "--storage", str(storage)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_without_the_machine_commands_leave_the_queue_and_the_embedder_alone(cli, make_machine):
    app = make_machine(record_only=True, share_after=1)
    lesson = app.learnings.add("Be brief.")
    app.flush()
    fail(app)
    before = rows(app)
    for command in (
        "learn list",
        "review",
        "traces",
        "report",
        "doctor",
        "search brief",
        f"show {lesson.id}",
    ):
        cli(*command.split())
    assert "(embeddings" in cli.refusal("reindex").replace("chroma, ", "")
    for command in ("learn", "worker --once"):
        assert "share_after" in cli.refusal(*command.split())
    assert rows(app) == before

    own = cli.app(lambda: make_machine(record_only=True, share_after=1))
    assert "a worker with a model" in cli("worker", "--once", *own)
    assert cli.json("reindex", *own)["unembedded"] == 0
    assert [each.shared for each in app.learnings.list()] == [True, True]


def test_editing_needs_the_apps_schema_and_importing_its_mask(cli, make_machine):
    class Customer(BaseModel):
        seats: int | None = None

    def make():
        return make_machine(
            user_profile=UserProfileConfig(schema=Customer), mask=lambda _, text: text.replace("X-9", "***")
        )

    app = make()
    profile = app.profile.update(user_id="ann", seats=3)
    assert "user_profile.schema" in cli.refusal("edit", profile.id, "--set", "seats=4")
    cli("edit", profile.id, "--set", "seats=4", *cli.app(make))
    assert app.profile.get(user_id="ann").seats == 4
    log = jsonl(chat("My badge is X-9", user_id="ann"))
    assert "(mask)" in cli.run("import", "-", stdin=log, code=1).stderr
    cli("import", "-", *cli.app(make), stdin=log)
    assert app.traces.list()[0].input == "My badge is ***"


@pytest.mark.parametrize("options", [{"embeddings": None}, {"share_after": 1}])
def test_a_script_leaves_the_apps_mask_in_force_until_the_app_is_named(cli, make_machine, options):
    make_machine(mask=lambda _, text: text.replace("X-9", "***")).learnings.add("Be brief.")
    make_machine(record_only=True, **options).memories.add("Rows", user_id="bo")
    log = jsonl(chat("My badge is X-9", user_id="ann"))
    assert "(mask)" in cli.run("import", "-", stdin=log, code=1).stderr

    make_machine().flush()
    cli("worker", "--once", *cli.app(make_machine))  # The app has given up its mask.
    cli("import", "-", stdin=log)
    assert make_machine().traces.count() == 1


def test_the_dashboard_stores_no_reason_that_the_apps_mask_has_not_seen(make_machine, storage):
    app = make_machine(mask=lambda _, text: text.replace("X-9", "***"))
    [trace] = app.remember(chat("Hi")["messages"], user_id="ann")
    with open_machine(str(storage), None) as opened:
        visitor = Visitor(create_app(opened.machine, TOKEN, opened.permit))
        assert visitor.post("/trace", {"score": 0, "reason": "Badge X-9"}, id=trace.id).status == 409
        assert app.traces.get(trace.id).reward is None
        visitor.post("/trace", {"score": 0}, id=trace.id)
    assert app.traces.get(trace.id).reward == 0


def test_the_apps_only_agent_project_and_namespace_are_found(cli, make_machine):
    app = make_machine(
        agent="support", project="shop", learned_knowledge=LearnedKnowledgeConfig(namespace="team")
    )
    app.learnings.add("Refunds need a receipt.")
    app.flush()
    assert len(cli.json("search", "refund receipt")) == 1
    cli("import", "-", stdin=jsonl(chat("Hi", user_id="ann")))
    assert app.traces.count(agent="support") == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("shop", "module:attr"),
        ("nowhere:machine", "No module named"),
        ("shop:other", "other"),
        ("os:sep", "is a str"),
    ],
)
def test_a_machine_that_cannot_be_loaded_is_named(cli, make_machine, name, cause):
    cli.app(make_machine)
    assert cause in cli.refusal("traces", "--machine", name)


def test_a_machine_with_other_storage_is_not_used_in_silence(cli, tmp_path):
    elsewhere = cli.app(lambda: LearningMachine(storage=tmp_path / "elsewhere"))
    assert "keeps its data at" in cli.refusal("forget", "--user", "ann", *elsewhere)


@pytest.mark.folder_only
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_worker_learns_what_others_record_and_stops_cleanly(make_machine, storage, tmp_path, stop):
    (tmp_path / "app.py").write_text(APP)
    web = make_machine(record_only=True, share_after=1)
    with start(tmp_path, storage, "worker", "--machine", "app:machine", "--json") as worker:
        try:
            fail(web)
            while not web.learnings.count() and worker.poll() is None:
                time.sleep(0.1)
        finally:
            worker.send_signal(stop)
        printed, logged = worker.communicate(timeout=60)
    assert (worker.returncode, "Traceback" in logged) == (0, False)
    assert json.loads(printed)["failed"] == 0
    assert web.learnings.list()[0].shared


@pytest.mark.folder_only
def test_a_plain_worker_stops_when_an_app_with_settings_of_its_own_appears(make_machine, storage, tmp_path):
    script = make_machine(keep_embedder=True, record_only=True)
    script.memories.add("Rows", user_id="bo")
    script.flush()  # With vectors of another embedder stored, the worker loads none.
    with start(tmp_path, storage, "worker") as worker:
        try:
            assert "Working on" in worker.stderr.readline()
            fail(app := make_machine(record_only=True, share_after=1))
            logged = worker.communicate(timeout=60)[1]
        finally:
            worker.kill()
    assert (worker.returncode, "share_after" in logged.splitlines()[-1]) == (1, True)
    assert (app.learnings.review(), app.status().queue.pending) == ([], 1)
