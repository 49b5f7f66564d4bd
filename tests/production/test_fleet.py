"""The production scripts at a small size, and the move from a folder to servers."""

import pytest
from blockbuster import blockbuster_ctx

from benchmarks.production import outages, soak, steady, workload
from lg_learning import LearningMachine
from lg_learning.testing import HashEmbeddings


def test_killed_processes_lose_repeat_and_leak_nothing(storage, request):
    on_servers = isinstance(storage, str)
    place = {
        "storage": storage,
        "chroma": request.getfixturevalue("chroma_server").url if on_servers else None,
    }

    figures, faults = soak.soak(place, runs=80, kills=3, processes=2, workers=2 if on_servers else 0)

    assert figures["runs"] == 80
    assert not any(faults.values()), faults


def test_the_soak_notices_a_lesson_that_reaches_another_tenant(machine):
    machine.learnings.add("Ask when branch1 and branch2 are open.")  # With no tenant, it serves them all.

    answer = workload.make_agent(machine).invoke(*workload.request(0, 3, soak.TENANTS))["messages"][-1].text

    assert answer == workload.TENANT_LEAK
    assert soak.check_lessons(machine, []) == (0, soak.TENANTS)


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("INSERT INTO audit (lane, trace) SELECT lane, trace FROM audit", "traces not learned exactly once"),
        ("DELETE FROM audit WHERE lane = 'rules'", "traces not learned exactly once"),
        ("UPDATE audit SET n = -n", "users learned out of order"),
        ("DELETE FROM lg_records WHERE store = 'user_memory'", "facts missing or doubled"),
        ("UPDATE lg_traces SET tenant_id = 'branch1'", "runs without a trace"),
        ("UPDATE lg_records SET text = 'Rex7n3'", "leaks between users"),
    ],
)
def test_the_soak_notices_damage(make_machine, damage, fault):
    machine, runs = make_machine(model=workload.learner(), record_only=True), []
    workload.start_audit(workload.audit(machine))
    for number in (3, 4):
        given, config = workload.request(0, number, soak.TENANTS)
        answer = workload.make_agent(machine).invoke(given, config)["messages"][-1].text
        runs.append((0, number, str(config["run_id"]), answer))
    assert not machine.flush()
    assert not any(workload.verify(machine, runs, soak.TENANTS).values())

    workload.sql(machine, damage)

    assert workload.verify(machine, runs, soak.TENANTS)[fault]


@pytest.mark.parametrize("name", ["chroma-folder-deleted", "learner-429"])
def test_learning_catches_up_by_itself(name):
    with outages.SCENARIOS[name]() as (options, fault):
        _, faults = outages.under_load(options, fault, seconds=0, runs_around=8)

    assert not any(faults.values()), faults


def test_lessons_are_found_while_chroma_is_down_and_reach_it_afterwards(chroma_server, machine):
    def found(text):
        return machine.as_retriever().invoke(text)[0].page_content

    machine.learnings.add("Check the currency before a refund.")
    machine.flush()
    with chroma_server.stopped():
        machine.learnings.add("Export tables as CSV files.")
        assert machine.flush().index_failure
        assert "CSV" in found("export tables")

    assert machine.flush().index_failure is None
    assert "CSV" in found("export tables")


async def test_many_async_runs_at_once_make_no_blocking_call(storage):
    machine = workload.make_machine({"storage": storage}, record_only=True, recall_timeout=60)
    agent = workload.make_agent(machine)
    await agent.ainvoke(*workload.request(9999, 1))

    async with machine:
        with blockbuster_ctx("lg_learning"):
            await steady.wave(agent, 0)

    assert not steady.faults_of(machine)
    assert machine.status().queue.pending == steady.AT_ONCE + 1


def test_an_export_moves_a_folder_to_postgres(postgres, make_machine, tmp_path):
    def contents(machine):
        return (
            sorted(trace.id for trace in machine.traces.list()),
            sorted(record.text for record in machine.memories.list(user_id="u1")),
            sorted((lesson.text, lesson.shared, lesson.confidence) for lesson in machine.learnings.list()),
        )

    with workload.make_machine({"storage": tmp_path / "folder"}) as source:
        agent = workload.make_agent(source)
        for user, number in [(1, 0), (2, 30), (1, 3)]:
            agent.invoke(*workload.request(user, number))
        source.flush()
    with LearningMachine(storage=tmp_path / "folder", embeddings=HashEmbeddings()) as source:
        source.export(tmp_path / "export")
        expected = contents(source)
    target = make_machine(model=workload.learner())

    target.import_file(tmp_path / "export")

    assert all(expected)
    assert contents(target) == expected
    workload.make_agent(target).invoke(*workload.request(1, 4))
    assert not target.flush()
    assert target.memories.count(user_id="u1") == 3
