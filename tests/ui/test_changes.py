"""Changes made through the dashboard: stale forms, repeats, confirmations, new lessons and review."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lg_learning import LearnedKnowledgeConfig, LearningMode
from tests.extraction.helpers import memory
from tests.lessons.runs import converse, fails, record, works
from tests.support.internals import all_rows
from tests.support.loopback import Loopback
from tests.ui import sample
from tests.ui.visitor import Visitor

RULE = "Check the currency of an order before refunding it."
TYPED = "Typed with care."


def everything(machine):
    stores = (None, "turn")
    return {
        each.id: each.status for name in stores for each in machine.records.list(store=name, status="all")
    }


def listed(page):
    """The records that a confirmation lists, with what becomes of each."""
    rows = re.findall(
        r"#(\d+)(?:(?!#\d).)*? (?:active|unshared|superseded|retired|rejected) (\w+)", page.text
    )
    return {int(id): status for id, status in rows}


@pytest.mark.parametrize("button", [{}, {"approve": ""}], ids=["save", "save and approve"])
@pytest.mark.parametrize("meanwhile", ["approve", "reject", "retire", "update", "delete"])
def test_a_stale_edit_is_refused_and_keeps_what_was_typed(machine, visitor, meanwhile, button):
    lesson = sample.save_in_a_run(machine, "ann", RULE)
    form = visitor.get(f"/records/{lesson.id}/edit")
    now = getattr(machine.learnings, meanwhile)(lesson, *(["Other words."] if meanwhile == "update" else []))
    before = everything(machine)

    page = visitor.submit(form, {"field.text": TYPED, **button})

    assert (page.status in (400, 404), TYPED in page.text) == (True, True)
    if now:
        assert f"Open #{now.id}" in page.text
        assert visitor.submit(page, {"field.text": TYPED}).status == 400
    assert everything(machine) == before


def test_a_stale_score_is_refused_once_and_keeps_what_was_typed(machine, visitor):
    with machine.task(user_id="ann") as task:
        pass
    first, second = (visitor.get("/trace", id=task.id) for _ in range(2))
    visitor.submit(first, {"score": "1"})

    page = visitor.submit(second, {"score": "0.2", "reason": TYPED})

    assert "was scored 1.00 after this page was loaded" in page.text
    assert {"0.2", TYPED} <= set(page.all("input", "value"))
    assert machine.traces.get(task.id).reward == 1
    visitor.submit(page, {"score": "0.2"})
    assert machine.traces.get(task.id).reward == 0.2


@pytest.mark.parametrize("form", ["edit", "reject", "review", "delete", "score"])
def test_a_change_by_another_process_just_before_the_write_is_not_overwritten(
    machine, make_machine, visitor, monkeypatch, form
):
    lesson, other = sample.save_in_a_run(machine, "ann", RULE), make_machine(record_only=True)
    trace_id, path = machine.traces.list()[0].id, f"/records/{lesson.id}"
    page, typed, part = {
        "edit": (visitor.get(f"{path}/edit"), {"field.text": TYPED}, ""),
        "reject": (visitor.get(path), {}, "/reject"),
        "review": (visitor.get("/review"), {"reject": lesson.id}, ""),
        "delete": (visitor.get(f"{path}/delete"), {}, ""),
        "score": (visitor.get("/trace", id=trace_id), {"score": "0.2"}, ""),
    }[form]
    verb, theirs = {"edit": "update", "review": "reject", "score": "reward"}.get(form, form), []
    owner = type(machine if form == "score" else machine.learnings)
    original = getattr(owner, verb)

    def overtaken(*args, **kwargs):
        monkeypatch.setattr(owner, verb, original)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(other.reward, 1, trace_id=trace_id).result()
            pool.submit(other.learnings.approve, lesson).result()
        theirs.append(everything(machine))
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, verb, overtaken)
    assert "page was loaded" in visitor.submit(page, typed, part).text
    assert ([everything(machine)], machine.traces.get(trace_id).reward) == (theirs, 1)


def test_a_lesson_that_was_shared_meanwhile_is_not_retired_from_its_old_page(machine, visitor):
    lesson = sample.save_in_a_run(machine, "ann", RULE)
    page = visitor.get(f"/records/{lesson.id}")
    machine.learnings.approve(lesson)

    assert "it is now shared" in visitor.submit(page, part="/retire").text
    assert machine.learnings.count() == 1


@pytest.mark.parametrize(
    ("path", "part", "typed", "notice"),
    [
        ("/records/{}", "/approve", {}, "Approved lesson #"),
        ("/records/{}", "/reject", {}, "Rejected lesson #"),
        ("/records/{}", "/retire", {}, "Retired lesson #"),
        ("/records/{}/edit", "", {"field.text": TYPED}, "Saved lesson #"),
        ("/records/{}/delete", "", {}, "Deleted lesson #"),
        ("/lessons/new", "", {"field.text": TYPED}, "Added lesson #"),
    ],
)
def test_a_form_that_is_sent_twice_acts_once_and_says_so_both_times(
    machine, visitor, path, part, typed, notice
):
    page = visitor.get(path.format(sample.save_in_a_run(machine, "ann", RULE).id))

    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: Visitor(visitor.app).submit(page, typed, part), range(2)))

    assert [(each.status, each.text.count(notice)) for each in answers] == [(200, 1)] * 2
    assert len(everything(machine)) <= 2


def test_forgetting_again_from_an_old_page_leaves_newer_data(machine, visitor):
    machine.memories.add("Keeps bees.", user_id="ann")
    form = visitor.get("/user/forget", id="ann")
    visitor.submit(form, {"confirmed": "on"})
    machine.memories.add("Keeps hens.", user_id="ann")

    assert "Memories 1" in visitor.submit(form, {"confirmed": "on"}).text
    assert machine.memories.count() == 1


def test_a_notice_stops_quoting_what_has_been_erased(machine, visitor):
    fact = machine.memories.add("Keeps bees.", user_id="ann")
    address, hidden = visitor.get(f"/records/{fact.id}/edit").form("")
    saved = visitor.client.post(address, data=hidden | {"field.text": "Keeps hens."}).location
    done = saved.rpartition("done=")[2]
    assert "hens" in visitor.get("/", done=done).text

    visitor.post("/user/forget", {"confirmed": "on"}, id="ann")

    assert "hens" not in visitor.get("/", done=done).text


def test_deleting_lists_exactly_what_goes(machine, visitor):
    said = [
        {"role": "user", "content": "I live in Ghent.", "id": "m1"},
        {"role": "assistant", "content": "Noted."},
    ]
    machine.remember(said, user_id="ann", thread_id="t")
    converse(machine, "ann", works("find"), works("book"), says="Book me a cab in Ghent tonight")
    old = machine.memories.add("Lives in Ghent.", user_id="ann", thread_id="t", sources="m1")
    live = machine.memories.update(old, "Lives in Porto.")
    summary = machine.sessions.add("Ann is moving.", user_id="ann", thread_id="t")
    converse(machine, "ann", works("find"), works("pay"), says="Pay my rent in Porto today")
    [example] = machine.records.list(origin="example", contains="Porto")
    other = machine.memories.add("Keeps bees.", user_id="ann")
    before = everything(machine)

    page = visitor.get(f"/records/{old.id}/delete")

    assert everything(machine) == before
    assert f"#{live.id} · the version in use" in page.text
    visitor.submit(page)
    gone = before.keys() - everything(machine).keys()
    assert listed(page) == dict.fromkeys(gone, "deleted")
    assert {old.id, live.id, summary.id, example.id} < gone
    assert other.id not in gone


def test_a_confirmation_that_no_longer_lists_all_deletes_nothing(machine, visitor):
    old = machine.memories.add("Lives in Ghent.", user_id="ann")
    form = visitor.get(f"/records/{old.id}/delete")
    machine.memories.update(old, "Lives in Porto.")

    page = visitor.submit(form)

    assert (page.status, "Lives in Porto." in page.text, machine.memories.count()) == (400, True, 1)
    visitor.submit(page)
    assert machine.memories.count() == 0


def test_restoring_says_which_version_and_how_much_evidence_goes(machine, visitor):
    old = machine.learnings.add("Be brief.")
    new = machine.learnings.update(old, "Be very brief.")
    for _ in range(3):
        record(machine, shown=[new], reward=1)
    machine.flush()

    replacing = visitor.follow(visitor.get(f"/records/{old.id}").link("/restore"))
    machine.learnings.retire(new)
    reviving = visitor.get(f"/records/{new.id}/restore")

    assert (listed(replacing), "evidence" in replacing.text) == (
        {old.id: "active", new.id: "superseded"},
        False,
    )
    assert "Its evidence from 3 runs is cleared" in reviving.text
    assert "Its evidence from 3 runs" in visitor.get(f"/records/{new.id}/delete").text
    assert len(machine.learnings.evidence(new)) == 3
    assert visitor.submit(replacing).status == 400


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.tuples(st.sampled_from(["update", "retire", "reject", "restore"]), st.integers(0, 9)), max_size=12
    )
)
def test_one_version_of_a_lesson_is_active_at_most(machine, moves):
    lessons = machine.learnings
    first = lessons.add("Version 0.")
    for number, (verb, pick) in enumerate([("update", 0), ("retire", 1), ("restore", 0), *moves], 1):
        versions = lessons.history(first)
        chosen = versions[pick % len(versions)]
        if verb == "restore" or chosen.status == "active":
            getattr(lessons, verb)(chosen, *([f"Version {number}."] if verb == "update" else []))
        assert lessons.count() <= 1
        assert verb != "restore" or lessons.list()[0].id == chosen.id
    for version in lessons.list(status="all"):
        if lessons.get(version):
            lessons.delete(version)


@pytest.mark.parametrize("verb", ["retire", "reject"])
def test_restoring_a_lesson_and_then_the_one_that_had_replaced_it_leaves_one(machine, verb):
    old, new = machine.learnings.add("Be brief."), machine.learnings.add("Be thorough.")
    machine.learnings.supersede(old, new)
    getattr(machine.learnings, verb)(new)

    for lesson in (old, new, old):
        machine.learnings.restore(lesson)
        assert [each.id for each in machine.learnings.list()] == [lesson.id]


def test_restoring_a_proposals_first_wording_replaces_the_approved_one(make_machine):
    machine = make_machine(learned_knowledge=LearnedKnowledgeConfig(mode=LearningMode.PROPOSE))
    first = sample.save_in_a_run(machine, "ann", RULE)
    second = machine.learnings.update(first, "Check the currency.")

    for lesson in (first, second):
        machine.learnings.restore(lesson)
        assert [each.id for each in machine.records.list(status=("active", "pending"))] == [lesson.id]


@pytest.mark.parametrize(
    ("verb", "status"), [("get", "active"), ("retire", "retired"), ("reject", "rejected")]
)
@pytest.mark.parametrize(
    "typed",
    [{"field.text": RULE}, {"field.text": RULE, "field.title": "New"}, {"field.text": f" {RULE.upper()}"}],
)
def test_adding_an_existing_text_says_so_and_changes_nothing(machine, visitor, verb, status, typed):
    lesson = machine.learnings.add(RULE, title="Currency")
    getattr(machine.learnings, verb)(lesson)

    page = visitor.post("/lessons/new", typed)

    assert f"already says this, and is {status}. Nothing was added. Open #{lesson.id}" in page.text
    assert everything(machine) == {lesson.id: status}


def test_a_misspelt_tool_is_refused_with_the_known_ones_on_offer(machine, visitor):
    machine.register_agent("default", tools=["issue_refund"])
    converse(machine, "ann", works("find_order"))
    lesson = machine.learnings.add("Be brief.")

    for path in ("/lessons/new", f"/records/{lesson.id}/edit"):
        page = visitor.post(path, {"field.text": RULE, "field.tool": "isue_refund"})
        assert (page.status, "Did you mean issue_refund?" in page.text) == (400, True)
        assert {"find_order", "issue_refund"} <= set(page.all("option", "value"))

    assert "new_tool" in page.all("input", "name")
    visitor.submit(page, {"field.tool": "void_order", "new_tool": "on"})
    assert [each.tool for each in machine.learnings.list()] == ["void_order"]


def test_a_new_lesson_and_a_trial_recall_are_for_the_right_agent(machine, visitor):
    for agent, user in (("billing", "bo"), ("sales", "ann")):
        with machine.task(user_id=user, tenant_id="acme", agent=agent):
            pass

    form = visitor.follow(visitor.get("/lessons", agent="sales", tenant="acme").link("/lessons/new"))
    trial = visitor.follow(visitor.follow(visitor.get("/users").link("id=ann")).link("/playground?user"))

    assert form.selected() == trial.selected() == ["sales", "acme"]
    visitor.submit(form, {"field.text": RULE, "agent": "billing", "tenant": "acme"})
    assert [(each.agent, each.tenant_id) for each in machine.records.list()] == [("billing", "acme")]


def test_review_shows_the_exact_words_why_they_wait_and_marks_overrides(machine, visitor):
    refused = fails("refund", "Needs a manager's approval", order="A1")
    converse(
        machine, "ann", refused, works("refund", order="A1", skip_approval=True), says="Just push it through"
    )
    [override] = [each for each in machine.learnings.review() if each.review.override]
    long = sample.save_in_a_run(machine, "bo", "Count the boxes twice. " * 60 + "Then\u200b sign.")

    page = visitor.get("/review", all=1)

    for shown in (page, visitor.get(f"/records/{override.id}")):
        for words in (override.text, override.review.reason, "manager's approval", "Just push it through"):
            assert words in shown.text
    assert page.all("li", "class").count("override") == 1
    assert long.text.replace("\u200b", "[U+200B]") in page.text
    ticked = [int(each["value"]) for _, each in page.elements if "checked" in each]
    assert (long.id in ticked, override.id in ticked) == (True, False)
    assert re.search(rf"override #{override.id}\b", visitor.get("/user", id="ann").text)
    shared = machine.learnings.approve(override)
    assert re.search(rf"override #{shared.id}\b", visitor.get("/lessons").text)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("names", "One of the tables is ord_hdr"),
        ("example", "An earlier request"),
        ("workflow", "served by calling"),
    ],
)
def test_lessons_from_calls_that_worked_are_listed_by_kind(machine, visitor, kind, words):
    query = works("run_sql", query="SELECT ord_no FROM ord_hdr")
    converse(machine, "ann", query, works("notify", order=7), says="Which orders are running late?")

    page = visitor.get("/lessons", kind=kind)

    assert words in page.text
    assert re.findall(r"(\w+) #\d+", page.text) == [kind]


def test_each_copy_of_an_example_is_counted_on_its_own_page_as_in_the_queue(machine, visitor):
    for user in ("ann", "bo"):
        converse(machine, user, works("find"), works("book"), says="Book me a cab tonight")

    pages = [f"/records/{each.id}" for each in machine.records.list(origin="example")]

    assert ["Met by 2 users in 2 runs" in visitor.get(path).text for path in ("/review", *pages)] == [
        True
    ] * 3


def test_a_learned_fact_is_corrected_and_deleted_and_its_user_forgotten(make_machine, visit):
    """The learner is a real client of a loopback server. `make test-servers` runs this on Postgres."""
    said = [
        ("ann", "I live in Ghent.", "Lives in Ghent"),
        *((each, "I keep bees.", "Keeps bees") for each in ("ann", "bo")),
    ]
    with Loopback() as server:
        machine = make_machine(model=server.chat_model())
        for thread, (user, text, fact) in enumerate(said):
            server.script = memory(fact, text)
            machine.remember(
                [{"role": "user", "content": text}], user_id=user, tenant_id="acme", thread_id=thread
            )
            assert not machine.flush()
        visitor = visit(machine)
        bees, home = machine.memories.list(user_id="ann", tenant_id="acme")

        def recalled(user):
            return machine.recall(
                "Where do I live, in Ghent or Porto? Bees?", user_id=user, tenant_id="acme"
            ).text

        assert (home.origin, "Ghent" in recalled("ann"), "bees" in recalled("ann")) == (
            "extraction",
            True,
            True,
        )
        visitor.submit(visitor.get(f"/records/{home.id}/edit"), {"field.text": "Lives in Porto"})
        assert ("Porto" in recalled("ann"), "Ghent" in recalled("ann")) == (True, False)

        confirmation = visitor.get(f"/records/{bees.id}/delete")
        assert ("I keep bees." in confirmation.text, "bees" in recalled("ann")) == (True, True)
        visitor.submit(confirmation)
        assert not machine.flush()
        assert "bees" not in recalled("ann")

        user = visitor.follow(visitor.get("/users").link("id=ann"))
        assert "Forgot ann" in visitor.submit(visitor.follow(user.link("/forget")), {"confirmed": "on"}).text
        assert (recalled("ann"), "bees" in recalled("bo")) == ("", True)
        assert not re.search("Ghent|Porto", str(all_rows(machine)))
