"""One store under a master that has used its machine and then forks, as gunicorn's does with --preload."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest

from benchmarks.production import workload
from tests.support.waiting import run_script

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")

_MACHINE = """
import os, signal, sys, threading
from lg_learning import LearningMachine, StorageError
from lg_learning.runtime import concurrency
from lg_learning.testing import HashEmbeddings

machine = LearningMachine(storage=sys.argv[1], embeddings=HashEmbeddings())

def fork(work):
    if pid := os.fork():
        return pid
    signal.alarm(100)
    work()
    sys.stdout.flush()
    os._exit(0)
"""

_APP = """
import os
from benchmarks.production import workload

machine = workload.audit(workload.make_machine({"storage": os.environ["STORAGE"]}))
agent = workload.make_agent(machine)
machine.learnings.add("Confirm the town before looking anything up.")
agent.invoke(*workload.request(0, 1000))

def app(environ, start_response):
    given, config = workload.request(*map(int, environ["PATH_INFO"].split("/")[1:]))
    answer = agent.invoke(given, config)["messages"][-1].text
    start_response("200 OK", [])
    return [f"{config['run_id']}|{answer}".encode()]
"""


def test_what_a_child_writes_survives_its_parent_closing_the_database(storage, machine):
    script = """
machine.memories.add("Fact of the parent", user_id="ann")
(has_written, written), (has_closed, closed) = os.pipe(), os.pipe()

def child():
    machine.memories.add("First fact of the child", user_id="ann")
    os.write(written, b".")
    os.read(has_closed, 1)
    machine.memories.add("Second fact of the child", user_id="ann")

pid = fork(child)
os.close(written)
os.read(has_written, 1)
machine.close()
os.write(closed, b".")
assert os.waitpid(pid, 0)[1] == 0
"""
    run_script(_MACHINE + script, storage)

    assert machine.memories.count(user_id="ann") == 3


def test_forking_amid_other_threads_runs_neither_hangs_nor_loses_anything(storage, machine):
    script = """
stop, count = threading.Event(), []

def run(user):
    with machine.task(user_id=user, thread_id="t") as task:
        task.input("Where is my parcel?")
        task.tool("track", {"id": "x1"}, error="id must be upper case")
        task.get_learnings()

def keep_running():
    while not stop.wait(0.005):
        count.append(run("parent"))

def child():
    run("child")
    machine.flush(0.2)
    assert not machine.status().counters.keys() & {"trace_held", "trace_dropped", "recall_failed"}

run("warm-up")
threads = [threading.Thread(target=keep_running) for _ in range(2)]
for thread in threads:
    thread.start()
statuses = [os.waitpid(fork(child), 0)[1] for _ in range(6)]
stop.set()
for thread in threads:
    thread.join()
assert statuses == [0] * 6, statuses
print(len(count))
"""
    parents = int(run_script(_MACHINE + script, storage))

    assert len(machine.traces.list(user_id="child")) == 6
    assert len(machine.traces.list(user_id="parent", limit=100_000)) == parents
    assert not machine.flush()


@pytest.mark.parametrize("client", ["named_model", "model", "embeddings"])
def test_a_child_does_not_use_its_parents_http_connection(tmp_path, client):
    script = """
from langchain_openai import OpenAIEmbeddings
from tests.support.loopback import Loopback, Reply

class Provider(Loopback):
    def respond(self, path, body):
        callers.append(threading.current_thread())  # Each connection has its own.
        if "embeddings" not in path:
            return super().respond(path, body)
        return Reply(), "application/json", json.dumps({"data": [{"embedding": [1, 2]}] * len(body["input"])})

def call(user):
    machine.remember([{"role": "user", "content": f"I am {user}, and I keep bees."}], user_id=user)
    assert not machine.flush()

callers, server = [], Provider({})
os.environ |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
options = {
    "named_model": {"model": "openai:any"},
    "model": {"model": server.chat_model()},
    "embeddings": {"embeddings": OpenAIEmbeddings(base_url=server.url, check_embedding_ctx_length=False)},
}[sys.argv[2]]
machine = LearningMachine(storage=sys.argv[1], **{"embeddings": HashEmbeddings(), **options})
call("ann")
parents, before = set(callers), len(callers)
assert os.waitpid(fork(lambda: call("bo")), 0)[1] == 0
assert callers[before:] and parents.isdisjoint(callers[before:])
call("cy")
assert callers[-1] in parents
"""
    run_script(_MACHINE + "import json" + script, tmp_path, client)


def test_a_child_forked_inside_a_transaction_refuses_the_folder(tmp_path):
    script = """
def child():
    try:
        machine.memories.list()
    except StorageError as error:
        print(error)

with machine._db.write():
    os.waitpid(fork(child), 0)
"""
    assert "forked" in run_script(_MACHINE + script, tmp_path)


def test_gunicorn_with_preload_a_notebook_and_the_cli_share_one_store(storage, tmp_path):
    (tmp_path / "app.py").write_text(_APP)
    command = [Path(sys.executable).with_name("lg-learning"), "traces"]
    environment = {**os.environ, "STORAGE": str(storage), "LG_LEARNING_STORAGE": str(storage)}
    environment |= {"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[2]}", "HOME": str(tmp_path)}
    notebook = workload.audit(workload.make_machine({"storage": storage}))
    workload.start_audit(notebook)

    def ask(number):
        with urlopen(f"http://127.0.0.1:{port}/{number % 5}/{number}", timeout=200) as response:
            return number % 5, number, *response.read().decode().split("|")

    with notebook, socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(4) as pool:
        port = listener.getsockname()[1]
        # Each worker is replaced after a few requests, so the master forks while it is learning too.
        options = (
            f"--preload --workers 3 --max-requests 8 --timeout 200 --bind fd://{listener.fileno()} app:app"
        )
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options.split()],
            cwd=tmp_path,
            env=environment,
            pass_fds=[listener.fileno()],
        )
        listener.close()
        try:
            runs = [ask(40)]
            answers = pool.map(ask, range(40))
            notebook.learnings.add("Ask about the permit first.")
            subprocess.run(command, env=environment, check=True, capture_output=True)
            runs += answers
        finally:
            server.terminate()
            server.wait(200)

        assert not notebook.flush()
        faults = workload.verify(notebook, runs)
        assert not any(faults.values()), faults
        assert "permit" in notebook.as_retriever().invoke("Ask about the permit")[0].page_content
