"""Lessons go from one store to another through a file. Production is the store that may be Postgres."""

import re
from itertools import count

import pytest
import yaml
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException
from pydantic import BaseModel

from lg_learning import InvalidInputError, LearnedKnowledgeConfig, LearningMode
from lg_learning.testing import ScriptedModel, tool_call
from tests.lessons.runs import fails, record, reflect, turn, works
from tests.support import internals

USERS = ("ann", "bob", "cyd")
UPPER = (fails("find_order", "No order ab-1 for Quillon", id="ab-1"), works("find_order", id="AB-1"))
LOWER = (fails("find_order", "Order CD-2 is malformed", id="CD-2"), works("find_order", id="cd-2"))
QUERY = works("run_sql", query="SELECT ord_no FROM ord_hdr WHERE cust_nm = 'Quillon'")
REFUND = (works("find_customer", name="Quillon"), works("refund", amount=5))
FORCED = (fails("close", "Has open tickets", id="7"), works("close", id="7", force=True))
ADVICE = "Confirm the delivery address before shipping a replacement."
_threads = count()


@pytest.fixture
def make_staging(make_machine, tmp_path):
    return lambda **options: make_machine(storage=tmp_path / "staging", chroma=None, strict=True, **options)


@pytest.fixture
def staging(make_staging):
    return make_staging()


@pytest.fixture
def production(make_machine):
    return make_machine(strict=True)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "lessons.yaml"


def run(machine, *steps, users=USERS, tenant=None, says="Please help."):
    for user in users:
        thread = f"thread-{next(_threads)}"
        machine.remember(turn(*steps, says=says), user_id=user, tenant_id=tenant, thread_id=thread)
        assert not machine.flush()


def teach_every_kind(machine):
    machine.learnings.add("Quote prices in euros.", tags=["money"], until="2999-01-01")
    machine.learnings.add("Mention the Acme discount.", tenant_id="acme")
    for steps in (UPPER, [QUERY], REFUND):
        run(machine, *steps)
    run(machine, *FORCED, users=["ann"])
    run(
        machine, works("run_sql", query="SELECT count(*) FROM late"), users=["ann"], says="How many are late?"
    )
    for each in machine.learnings.review():
        if "force" in each.text or "How many are late" in each.text:
            machine.learnings.approve(each.id)
    for user in USERS:
        reflect(machine, user, ADVICE)
    assert not machine.flush()


def shared(machine, **options):
    return sorted(each.text for each in machine.learnings.list(**options) if each.shared)


def about(machine, tool, **options):
    lessons = machine.learnings.list(**options)
    return sorted(each.text for each in lessons if each.tool == tool and "earlier request" not in each.text)


def entries(file):
    return yaml.safe_load(file.read_bytes())["lessons"]


def edit(file, change):
    document = yaml.safe_load(file.read_bytes())
    document["lessons"] = change(document["lessons"])
    file.write_text(yaml.safe_dump(document))


def write(file, *lessons, agent="default", tenant="*"):
    file.write_text(yaml.safe_dump({"agent": agent, "tenant": tenant, "lessons": [*lessons], "format": 1}))
    return file


def actions(diff):
    return [change.action for change in diff.changes]


def ship(source, target, file):
    source.learnings.dump(file)
    return target.learnings.sync(file)


def lesson_rows(machine):
    return machine.learnings.list(status="all")


def test_staging_to_production_and_back(staging, production, file):
    teach_every_kind(staging)
    own = production.learnings.add("Offer a callback.")
    assert staging.learnings.dump(file).lessons == 8
    first = file.read_bytes()

    assert actions(production.learnings.diff(file)) == ["add"] * 8
    assert shared(production) == [own.text]
    production.learnings.sync(file)
    assert shared(production) == sorted([*shared(staging), own.text])
    assert not production.learnings.diff(file)

    [euros] = [each for each in production.learnings.list() if "euros" in each.text]
    record(production, shown=[euros], reward=1)
    production.flush()
    file.write_bytes(first.replace(b"in euros", b"in pounds"))
    edit(file, lambda all: [*(each for each in all if each["text"] != ADVICE), {"text": "Be brief."}])
    assert actions(production.learnings.sync(file)) == ["update", "add", "retire"]
    assert shared(production, status="retired") == [ADVICE]

    file.write_bytes(first)
    assert sorted(actions(production.learnings.sync(file))) == ["restore", "retire", "update"]
    assert shared(production) == sorted([*shared(staging), own.text])
    history = production.learnings.history(euros.id)
    assert [each.text.split()[-1] for each in history] == ["euros.", "pounds.", "euros."]
    assert len(production.learnings.evidence(history[-1].id)) == 1

    assert actions(ship(production, staging, file)) == ["add"]
    assert shared(staging) == shared(production)


def test_a_dump_is_the_same_from_any_store_and_holds_nothing_of_a_user(staging, make_machine, file):
    teach_every_kind(staging)
    before = lesson_rows(staging)
    staging.learnings.dump(file)
    first = file.read_bytes()
    assert lesson_rows(staging) == before
    assert not re.search(rb"\b(ann|bob|cyd)\b|Quillon|ab-1|thread-|confidence|Please help", first)

    synced, taught_alike = make_machine(project="synced"), make_machine(project="alike")
    synced.learnings.sync(file)
    teach_every_kind(taught_alike)
    for machine in (staging, synced, taught_alike):
        machine.learnings.dump(file)
        assert file.read_bytes() == first


def test_what_trusting_users_share_stays_out_until_it_is_approved(make_staging, file):
    staging = make_staging(share_after=1)
    run(staging, fails("pay", "Card of Quillon was declined", card="x"), users=["ann"])
    run(staging, QUERY, users=["ann"], says="What did Quillon order?")
    run(staging, fails("get", "Quillon: bad id 12", id="12"), works("get", id="ORD-12"), users=["ann"])
    reflect(staging, "ann", "Write to quillon@example.com about refunds.")
    reflect(staging, "ann", "Greet people by their nickname.", origin="agent")
    before = shared(staging)

    left_out = staging.learnings.dump(file).left_out
    assert not re.search("quillon|nickname", file.read_text(), re.I)
    assert "ord_hdr" in file.read_text() and "with the prefix" in file.read_text()
    assert not staging.learnings.sync(file)
    assert shared(staging) == before

    for each in left_out:
        if "nickname" in each.text or "What did" in each.text:
            staging.learnings.approve(each.id)
    assert len(staging.learnings.dump(file).left_out) == len(left_out) - 2
    assert "nickname" in file.read_text()


def test_keys_stay_when_a_lesson_is_edited_or_grows(staging, production, file):
    lesson = staging.learnings.add("Be brief.")
    run(staging, QUERY)
    ship(staging, production, file)
    keys = [each["key"] for each in entries(file)]
    staging.learnings.update(lesson.id, "Be very brief.")
    staging.learnings.add("Be brief.")
    run(staging, works("run_sql", query="SELECT is_del FROM ord_hdr"))

    changes = ship(staging, production, file).changes
    assert [each.key for each in changes if each.action == "update"] == keys
    assert shared(production) == shared(staging)


def test_a_second_sync_writes_nothing(staging, production, file):
    teach_every_kind(staging)
    staging.learnings.dump(file)
    edit(file, lambda all: [*all, {"text": "Use the key sk-proj-" + "a1B2" * 12}])
    production.learnings.sync(file)
    before = lesson_rows(production)

    assert not production.learnings.sync(file)
    assert lesson_rows(production) == before
    assert "a1B2" not in str(shared(production))


def test_a_file_syncs_into_the_store_that_it_came_from(production, file):
    teach_every_kind(production)
    production.learnings.dump(file)
    later = production.learnings.add("Added after the dump.")
    assert not production.learnings.diff(file)

    edit(file, lambda all: [each for each in all if each.get("tool") != "find_order"])
    before = {each.id: each.origin for each in production.learnings.list() if each.shared}
    [change] = production.learnings.sync(file).changes
    assert (change.action, before.pop(change.id)) == ("retire", "tool_failure")
    assert {each.id: each.origin for each in production.learnings.list() if each.shared} == before
    assert later.id in before


def test_a_dump_of_production_does_not_hand_its_lessons_to_the_file(production, file, tmp_path):
    production.learnings.add("Offer a callback.")
    production.learnings.dump(tmp_path / "a look.yaml")
    diff = production.learnings.sync(write(file))
    assert (bool(diff), diff.unmanaged, shared(production)) == (False, 1, ["Offer a callback."])


def test_entries_without_keys_and_renamed_keys_are_known_by_their_words(production, file):
    lesson = production.learnings.add("Be brief.")
    assert not production.learnings.sync(write(file, {"text": "Be brief."}))
    [change] = production.learnings.sync(write(file, {"key": "tone", "text": "Be brief."})).changes
    assert [*change.fields] == ["key"]
    production.learnings.sync(write(file, {"key": "tone", "text": "Be short."}, {"text": "Be kind."}))
    assert production.learnings.history(lesson.id)[-1].text == "Be short."
    assert actions(production.learnings.sync(write(file, {"text": "Be nice."}))) == [
        "add",
        "retire",
        "retire",
    ]


def test_entries_may_swap_their_texts_or_take_those_of_another_lesson(production, file):
    production.learnings.add("Three.")
    for texts in (["One.", "Two."], ["Two.", "One."], ["Two.", "Three."]):
        production.learnings.sync(
            write(file, *({"key": f"k{at}", "text": it} for at, it in enumerate(texts)))
        )
        assert shared(production) == sorted({*texts, "Three."})
        assert not production.learnings.diff(file)


def test_files_of_other_agents_and_tenants_leave_each_other_alone(production, tmp_path):
    whose = [("default", "*"), ("sales", "*"), ("default", "acme"), ("default", "globex"), ("default", None)]
    files = [
        write(tmp_path / f"{at}.yaml", {"key": "tone", "text": f"Rule {at}."}, agent=agent, tenant=tenant)
        for at, (agent, tenant) in enumerate(whose)
    ]
    assert [actions(production.learnings.sync(each)) for each in files] == [["add"]] * 5
    assert not any(map(production.learnings.diff, files))
    for tenant, own in (("acme", "2"), ("globex", "3"), (None, "4")):
        assert re.findall(r"Rule (\d)", production.recall(user_id="u", tenant_id=tenant).text) == ["0", own]

    assert actions(production.learnings.sync(write(files[2], tenant="acme"))) == ["retire"]
    assert shared(production, status="retired") == ["Rule 2."]
    production.learnings.dump(files[3], tenant_id="globex")
    assert [each["text"] for each in entries(files[3])] == ["Rule 3."]
    for other in (files[0], files[3]):
        with pytest.raises(InvalidInputError, match="not for the tenant 'acme'"):
            production.learnings.sync(other, tenant_id="acme")


def test_a_rollback_retires_the_lessons_of_a_tenant_that_the_old_file_does_not_name(production, file):
    production.learnings.sync(write(file, {"text": "Be brief."}, {"text": "Say Acme.", "tenant": "acme"}))
    production.learnings.sync(write(file, {"text": "Be brief."}))
    assert shared(production) == ["Be brief."]


@pytest.mark.parametrize("tenant", [None, "acme"])
@pytest.mark.parametrize("learned_first", [False, True])
@pytest.mark.parametrize("for_all", [False, True])
def test_production_does_not_learn_a_synced_lesson_again(
    make_staging, production, file, tenant, learned_first, for_all
):
    def learn(machine, tenant):
        for steps in (UPPER, [QUERY], REFUND):
            run(machine, *steps, tenant=tenant)

    staging = make_staging(project="staging")
    learn(staging, "testers" if for_all else tenant)
    staging.learnings.dump(file)
    if for_all:
        edit(file, lambda all: [{**each, "tenant": "*"} for each in all])
    if learned_first:
        learn(production, tenant)
    production.learnings.sync(file)
    learn(production, tenant)

    for tool in ("find_order", "run_sql", "refund"):
        assert about(production, tool) == about(staging, tool) != []
    assert not production.learnings.diff(file)


@pytest.mark.parametrize("same_store", [False, True])
def test_what_production_learns_later_goes_beside_a_synced_lesson(staging, production, file, same_store):
    source = production if same_store else staging
    run(source, *UPPER)
    run(source, QUERY)
    for user in USERS:
        advice = reflect(source, user, ADVICE).record
    ship(source, production, file)
    [advice] = [each for each in production.learnings.list() if each.text == advice.text]

    run(production, *UPPER)
    run(production, *LOWER)
    run(production, works("run_sql", query="SELECT is_del FROM ord_hdr"))
    for user in ("dee", "eve", "fay"):
        reflect(production, user, ADVICE)
        reflect(production, user, f"{ADVICE[:-1]} or a spare part.", refines=advice.id)

    assert not production.learnings.diff(file)
    assert shared(production).count(ADVICE) == 1
    told = production.recall(user_id="new", tools=["find_order", "run_sql"]).text
    assert "lower case" in told and "upper case" not in told
    assert "is_del" in told and told.count("cust_nm") == 1
    ship(production, staging, file)
    assert shared(staging) == shared(production)


def test_a_run_is_told_in_production_what_it_was_told_in_staging(staging, production, file):
    teach_every_kind(staging)
    ship(staging, production, file)
    production.flush()
    for query, tenant in [("How many are late?", None), ("Refund me", None), ("Hello", "acme")]:
        first, second = (
            each.recall(query, user_id="new", tenant_id=tenant) for each in (staging, production)
        )
        assert sorted(first.text.splitlines()) == sorted(second.text.splitlines()) != []


@pytest.mark.parametrize("tenant", [None, "acme"])
def test_a_synced_fix_is_given_when_its_error_comes(make_staging, make_machine, file, tenant):
    def find_order(id: str) -> str:
        """Find an order."""
        if id.islower():
            raise ToolException(f"There is no order {id} in the book.")
        return "Shipped."

    def requests(machine, user, tenant):
        model = ScriptedModel([*(tool_call("find_order", id=id) for id in ("zz-9", "ZZ-9")), "Done."])
        tool = StructuredTool.from_function(find_order, handle_tool_error=True)
        agent = create_agent(model, [tool], middleware=[machine.middleware(tools=False)])
        agent.invoke({"messages": ["Hello"]}, {"configurable": {"user_id": user, "tenant_id": tenant}})
        assert not machine.flush()
        return model.requests

    staging, production = make_staging(project="staging"), make_machine(strict=True, recall_tokens=100)
    for user in USERS:
        requests(staging, user, "testers")
    staging.learnings.dump(file)
    # The new text does not quote the error, and newer lessons crowd it out of the prompt.
    others = [{"tool": "find_order", "text": f"Advice {at}: {'be careful, ' * 6}"} for at in range(12)]
    edit(file, lambda all: [{**all[0], "tenant": "*", "text": "Write every id in capitals."}, *others])
    production.learnings.sync(file)

    assert ["capitals" in each.text for each in requests(production, "new", tenant)] == [False, True, True]


def test_a_lesson_that_did_harm_stays_retired_and_is_shown(staging, production, file):
    staging.learnings.add("Guess when unsure.")
    ship(staging, production, file)
    [lesson] = production.learnings.list()
    for _ in range(10):
        record(production, reward=1)
        record(production, shown=[lesson], reward=0)
    production.flush()

    assert actions(production.learnings.sync(file)) == ["blocked"]
    assert "runs did worse" in str(production.learnings.diff(file))
    assert shared(production) == []

    back = file.with_name("back.yaml")
    assert actions(ship(production, staging, back)) == ["retire"]

    file.write_text(file.read_text().replace("Guess", "Ask"))
    assert actions(production.learnings.sync(file)) == ["restore"]
    [lesson] = production.learnings.list()
    assert (lesson.text, lesson.confidence) == ("Ask when unsure.", 0.5)


@pytest.mark.parametrize(
    ("call", "action"),
    [("retire", "restore"), ("reject", "blocked"), ("delete", "add"), ("update", "update")],
)
def test_a_change_by_hand_is_shown_and_undone_unless_it_is_a_rejection(production, file, call, action):
    production.learnings.sync(write(file, {"text": "Be brief."}))
    [lesson] = production.learnings.list()
    getattr(production.learnings, call)(lesson.id, *["Be long."] * (call == "update"))
    edit(file, lambda all: [{**all[0], "key": lesson.meta["file_key"]}])

    assert actions(production.learnings.sync(file)) == [action]
    assert shared(production) == ["Be brief."] * (call != "reject")


def test_an_old_version_that_was_restored_by_hand_is_the_one_that_a_sync_updates(production, file):
    first = production.learnings.add("One.")
    second = production.learnings.update(first.id, "Two.")
    ship(production, production, file)
    production.learnings.retire(second.id)
    production.learnings.restore(first.id)

    assert actions(production.learnings.sync(file)) == ["update"]
    assert shared(production) == ["Two."]


def test_a_sync_approves_what_waited_in_propose_mode(staging, make_machine, file):
    production = make_machine(learned_knowledge=LearnedKnowledgeConfig(mode=LearningMode.PROPOSE))
    for machine in (staging, production):
        run(machine, *UPPER)
    assert actions(ship(staging, production, file)) == ["restore"]
    assert shared(production) == shared(staging)


def test_a_sync_that_fails_midway_changes_nothing(production, file, monkeypatch):
    production.learnings.sync(write(file, {"key": "a", "text": "One."}, {"key": "b", "text": "Two."}))
    before = lesson_rows(production)
    write(file, {"text": "Three."}, {"key": "a", "text": "Four."})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(internals.upsert, "supersede", lambda *_: 1 / 0)
        production.learnings.sync(file)
    assert lesson_rows(production) == before


def test_a_dump_that_fails_leaves_the_old_file(production, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    (folder := tmp_path / "repository").mkdir()
    production.learnings.dump(file := folder / "lessons.yaml")
    before = file.read_text()
    production.learnings.add("Be brief.")
    with monkeypatch.context() as patch, pytest.raises(InvalidInputError, match="No space"):
        patch.setattr("os.fsync", disk_full)
        production.learnings.dump(file)
    assert [each.read_text() for each in folder.iterdir()] == [before]


def test_synced_lessons_outlast_forgetting_pruning_and_an_export(staging, production, make_machine, file):
    teach_every_kind(staging)
    ship(staging, production, file)
    teach_every_kind(production)
    production.prune("2999-01-01")
    for user in USERS:
        production.forget(user)
    assert not production.learnings.diff(file)

    production.export(backup := file.with_name("backup.jsonl"))
    restored = make_machine(storage=file.with_name("restored"), chroma=None)
    restored.import_file(backup)
    assert not restored.learnings.diff(file)
    assert actions(restored.learnings.sync(write(file))) == ["retire"] * 8
    production.forget(tenant_id="acme")
    assert "Acme" not in str(shared(production, status="all"))


def test_a_store_that_syncs_its_own_dump_still_restores_and_forgets(production, file):
    teach_every_kind(production)
    production.export(backup := file.with_name("backup.jsonl"))
    before = shared(production)
    ship(production, production, file)
    production.import_file(backup)
    assert shared(production) == before
    production.forget("ann")
    assert "How many are late" not in str(shared(production, status="all"))


def test_a_namespace_and_the_apps_own_fields_travel(make_staging, make_machine, production, file):
    class Fields(BaseModel):
        key: str = "none"
        priority: int = 1

    config = LearnedKnowledgeConfig(namespace="team", schema=Fields)
    staging, sales = (
        make_staging(learned_knowledge=config),
        make_machine(agent="sales", learned_knowledge=config),
    )
    staging.learnings.add("Be brief.", key="C major", priority=0)
    ship(staging, sales, file)
    assert [each.data for each in sales.learnings.list()] == [each.data for each in staging.learnings.list()]
    with pytest.raises(InvalidInputError, match=r"line 1: .* no namespace"):
        production.learnings.sync(file)


def test_a_diff_prints_and_displays_its_texts_as_text(production, file):
    production.learnings.sync(write(file, {"key": "a", "text": "One."}, {"key": "b", "text": "Two."}))
    write(file, {"key": "a", "text": "<b>One</b>\x1b[2J"}, {"key": "c", "text": "Three.", "tenant": "acme"})
    diff = production.learnings.diff(file)
    assert str(diff).splitlines() == [
        "update  a",
        "        - text: One.",
        "        + text: <b>One</b>\\x1b[2J",
        "add     c in acme: Three.",
        "retire  b: Two.",
        "Lessons of default: update 1, add 1, retire 1; 0 unchanged.",
    ]
    assert "&lt;b&gt;One" in diff._repr_html_() and "<b>One" not in diff._repr_html_()


def test_a_diff_says_when_only_a_kind_of_space_differs(production, file):
    production.learnings.sync(write(file, {"key": "a", "text": "Be brief."}))
    write(file, {"key": "a", "text": "Be\N{NO-BREAK SPACE}brief."})
    assert "Only the spaces or line breaks differ." in str(production.learnings.diff(file))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("Be brief", "Be very brief"),
        lambda text: text.replace("lessons:\n", "lessons:\n- text: Greet by name.\n"),
        lambda text: re.sub(r"- key: .*\n  text: Be brief.\n", "", text),
    ],
    ids=["reworded", "added", "removed"],
)
def test_a_dump_does_not_overwrite_an_edit_until_it_is_synced(staging, file, edit):
    for text in ("Be brief.", ADVICE):
        staging.learnings.add(text)
    staging.learnings.dump(file)
    file.write_text(edited := edit(file.read_text()))

    with pytest.raises(InvalidInputError, match="1 change that this store lacks"):
        staging.learnings.dump(file)

    assert file.read_text() == edited
    staging.learnings.sync(file)
    assert staging.learnings.dump(file).lessons == staging.learnings.count()


def test_a_dump_does_not_overwrite_a_file_that_it_cannot_read(staging, file):
    file.write_text("Notes: half: done")

    with pytest.raises(InvalidInputError, match=r"line 1.*not replaced"):
        staging.learnings.dump(file)


def test_a_dump_replaces_its_own_file_whatever_the_store_has_done_since(staging, file):
    reworded, retired, deleted = map(staging.learnings.add, ("Be brief.", "Greet by name.", ADVICE))
    run(staging, *UPPER, QUERY)
    staging.learnings.dump(file)

    staging.learnings.update(reworded.id, "Be very brief.")
    staging.learnings.retire(retired.id)
    staging.learnings.delete(deleted.id)
    run(staging, works("run_sql", query="SELECT amt FROM ord_hdr"), users=("bob", "cyd", "dee"))
    staging.learnings.dump(file)
    staging.forget("bob")
    staging.learnings.dump(file)

    assert "very brief" in file.read_text()
    assert not staging.learnings.diff(file)
