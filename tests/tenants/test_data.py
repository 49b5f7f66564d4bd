"""Importing, mining, exporting, forgetting and moving, by tenant."""

import io
import json

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from lg_learning import EntityMemoryConfig, InvalidInputError
from lg_learning.testing import ScriptedModel
from tests.manage.support import chat, exported, failing_chat, rows, take, traces_of
from tests.tenants.runs import fix_a_code, told


@pytest.fixture
def machine(make_machine):
    return make_machine(entity_memory=EntityMemoryConfig(namespace="crm"))


def fill(machine, tenant, word):
    """Two users and a stranger. `word` is in all that they have."""
    for user in ("ann", "bo", None):
        trace_id = fix_a_code(machine, f"{word}-1", user_id=user, tenant_id=tenant, thread_id="t")
        machine.reward(0.9, trace_id=trace_id)
    fix_a_code(machine, tool=f"find_{word}", user_id="ann", tenant_id=tenant)
    machine.memories.add(f"Likes {word}", user_id="ann", tenant_id=tenant)
    machine.profile.update(name=f"Ann {word}", user_id="ann", tenant_id=tenant)
    for user in ("ann", "bo"):
        machine.entities.add("Port", facts=[f"{user} sails to {word}"], user_id=user, tenant_id=tenant)
    machine.learnings.add(f"Mention {word}.", tenant_id=tenant)
    machine.flush()


def test_an_import_stores_each_conversations_tenant(machine):
    logs = [
        chat("Hi", user_id="ann", thread_id="t", **ids) for ids in ({"org_id": 7}, {"tenant_id": "b"}, {})
    ]

    result = take(machine, *logs, tenant_id="default")

    assert (result.conversations, result.unread) == (3, {})
    assert machine.tenants() == ["7", "b", "default"]


def test_a_checkpointers_threads_keep_their_tenant(machine):
    agent = create_agent(ScriptedModel(lambda _: "OK"), [], checkpointer=InMemorySaver())
    for thread, ids in (("one", {"org_id": "acme"}), ("two", {})):
        agent.invoke({"messages": "Hi"}, {"configurable": {"thread_id": thread, "user_id": "ann", **ids}})

    machine.import_threads(agent, tenant_id="default")

    assert {each.thread_id: each.tenant_id for each in machine.traces.list()} == {
        "one": "acme",
        "two": "default",
    }


def test_mining_keeps_to_a_tenant_and_stores_in_it(machine):
    take(machine, *(failing_chat("ann", "AB-1", tenant_id=each) for each in ("acme", "globex", None)))
    personal = {"scope": "user", "scope_id": "ann", "agent": "default", "allow_personal": True}

    assert machine.learn(**personal, dry_run=True).traces == 1
    assert machine.learn(tenant_id="acme", approve=True).traces == 1

    assert [(each.tenant_id, each.shared) for each in machine.learnings.list()] == [("acme", True)]


def test_forgetting_a_tenant_leaves_no_byte_of_it_and_all_of_the_others(machine, storage):
    machine.learnings.add("Be brief.")
    fill(machine, "globex", "mombasa")
    fill(machine, None, "lamu")
    before = {name: len(held) for name, held in rows(machine).items()}
    fill(machine, "acme", "zanzibar")
    assert traces_of(machine, storage, "zanzibar", "acme") == ["zanzibar", "acme"]

    erasure = machine.forget(tenant_id="acme")

    assert erasure.removed["traces"] == 4
    assert traces_of(machine, storage, "zanzibar", "acme") == []
    after = {name: len(held) for name, held in rows(machine).items()}
    before["lg_properties"] += 1  # The random mark that tells other processes of a removal.
    assert after == before | {"lg_confidences": after["lg_confidences"]}
    assert "Be brief." in told(machine, "Be brief", tenant_id="acme")


def test_forgetting_a_user_leaves_their_namesakes_in_a_namespace(machine):
    fill(machine, "acme", "zanzibar")
    fill(machine, None, "lamu")

    machine.forget("ann", tenant_id="acme")

    assert machine.entities.get(name="Port", tenant_id="acme").facts == ["bo sails to zanzibar"]
    assert machine.entities.get(name="Port").facts == ["ann sails to lamu", "bo sails to lamu"]


@pytest.mark.parametrize(
    "ids",
    [
        {},
        {"tenant_id": None},
        {"tenant_id": "*"},
        *({"user_id": id, "tenant_id": "acme"} for id in (None, "")),
    ],
)
def test_an_empty_id_never_widens_an_erasure(machine, ids):
    machine.memories.add("Keeps bees", user_id="ann", tenant_id="acme")

    with pytest.raises(InvalidInputError):
        machine.forget(**ids)

    assert machine.memories.count() == 1


def test_a_forgotten_tenant_does_not_come_back_by_accident(machine, storage):
    fill(machine, "acme", "zanzibar")
    backup = exported(machine)
    with machine.task(user_id="new", tenant_id="acme") as task:
        task.input("I sail to zanzibar")
        machine.forget(tenant_id="acme")

    assert machine.import_file(io.BytesIO(backup)).erased == 1
    assert take(machine, chat("To zanzibar", tenant_id="acme", time="2020-01-01")).erased == 1
    assert traces_of(machine, storage, "zanzibar") == []


def test_a_tenants_export_holds_all_of_it_and_nothing_else(machine):
    fill(machine, "globex", "mombasa")
    fill(machine, "acme", "zanzibar")
    before = {user: told(machine, "zanzibar", user_id=user, tenant_id="acme") for user in ("ann", "new")}

    file = exported(machine, tenant_id="acme")
    machine.forget(tenant_id="acme")
    machine.import_file(io.BytesIO(file))

    assert b"mombasa" not in file
    assert {user: told(machine, "zanzibar", user_id=user, tenant_id="acme") for user in before} == before
    assert machine.traces.count(tenant_id="acme", scored=True) == 3


def test_a_moved_user_takes_all_that_is_theirs(machine):
    fill(machine, None, "lamu")
    ann = {"user_id": "ann", "tenant_id": "acme"}
    machine.profile.update(preferred_name="Annie", **ann)

    moved = machine.move_users(["ann"], tenant_id="acme")

    assert (moved["traces"], moved["user_memory"]) == (2, 1)
    text = told(machine, "Likes lamu", **ann)
    assert all(part in text for part in ("Likes lamu", "Ann lamu", "Annie", "find_lamu"))
    assert "Mention lamu" not in text
    assert machine.entities.get(name="Port", tenant_id="acme").facts == ["ann sails to lamu"]
    assert machine.entities.get(name="Port").facts == ["bo sails to lamu"]
    assert machine.forget("ann").removed == machine.move_users("ann", tenant_id="acme") == {}
    machine.reward(0.1, thread_id="t", **ann)
    assert machine.report().scored == 3


def test_a_log_that_is_imported_again_after_a_move_adds_nothing(machine):
    log = json.dumps({"user_id": "ann", "messages": [{"role": "user", "content": "I keep bees."}]})
    machine.import_file(io.StringIO(log))
    machine.move_users(["ann"], tenant_id="acme")

    assert machine.import_file(io.StringIO(log), tenant_id="acme").known == 1
    assert machine.traces.count() == len(machine.search("bees", user_id="ann", tenant_id="acme")) == 1
    assert machine.import_file(io.StringIO(log), tenant_id="other").conversations == 1


def test_conversations_with_no_user_are_known_again_after_everyone_has_moved(machine):
    said = [
        {"role": role, "content": f"Part {n}. " * 3000} for n in range(3) for role in ("user", "assistant")
    ]

    def import_log(count, **tenant):
        log = json.dumps({"thread_id": "t", "messages": said[:count]})
        return machine.import_file(io.StringIO(log), **tenant).traces

    assert import_log(4) == 2
    assert import_log(4, tenant_id="early") == 2
    machine.remember(said[:2])
    machine.move_users(everyone=True, tenant_id="acme")

    assert [import_log(count, tenant_id="acme") for count in (4, 6, 6)] == [0, 1, 0]
    assert machine.remember(said[:2], tenant_id="acme") == []
    assert import_log(4, tenant_id="other") == 2


def test_forget_says_where_the_same_id_remains_but_tells_no_tenant_of_another(machine):
    def notes(**tenant):
        return [each for each in machine.forget("ann", **tenant).out_of_reach if "tenant" in each]

    for tenant in (None, "acme", "other"):
        machine.memories.add("Keeps bees", user_id="ann", tenant_id=tenant)

    assert notes(tenant_id="acme") == ["A user with this id also has data that was stored with no tenant."]
    assert notes() == ["A user with this id also has data in 1 tenant. Name the tenant to forget them."]
    assert notes(tenant_id="acme") == notes(tenant_id="other") == notes() == []


def test_a_moved_users_votes_count_in_the_tenant_only(machine):
    fix_a_code(machine, user_id="ann")
    machine.move_users(["ann"], tenant_id="acme")

    fix_a_code(machine, user_id="ann", tenant_id="acme")
    assert machine.learnings.count() == 1
    for tenant in (None, "acme"):
        fix_a_code(machine, user_id="bo", tenant_id=tenant)

    assert "find_order" in told(machine, user_id="new", tenant_id="acme")
    assert told(machine, user_id="new") == ""


def test_moving_everyone_tells_the_tenant_what_they_were_told(machine):
    machine.learnings.add("Be brief.")
    fill(machine, None, "lamu")
    before = {user: told(machine, "lamu", user_id=user) for user in ("ann", "new", None)}
    count = machine.learnings.count()

    machine.move_users(tenant_id="acme", everyone=True)

    assert {user: told(machine, "lamu", user_id=user, tenant_id="acme") for user in before} == before
    assert [each.text for each in machine.records.list(tenant_id=None)] == ["Be brief."]
    fix_a_code(machine, "lamu-1", user_id="ann", tenant_id="acme")
    assert machine.learnings.count() == count


@pytest.mark.parametrize(
    "options",
    [{}, {"user_ids": [None]}, {"user_ids": "ann", "everyone": True}, {"user_ids": "ann", "tenant_id": ""}],
)
def test_an_unclear_move_is_refused(machine, options):
    machine.memories.add("Keeps bees", user_id="ann")

    with pytest.raises(InvalidInputError):
        machine.move_users(**{"tenant_id": "acme"} | options)

    assert machine.tenants() == []


def test_a_run_says_once_that_its_user_has_to_be_moved(machine, caplog):
    for user in ("ann", "bo"):
        machine.memories.add("Keeps bees", user_id=user)
    fix_a_code(machine, user_id="new", tenant_id="acme")
    assert "move_users" not in caplog.text

    for user in ("ann", "ann", "bo"):
        fix_a_code(machine, user_id=user, tenant_id="acme")

    assert caplog.text.count("move_users") == 1
