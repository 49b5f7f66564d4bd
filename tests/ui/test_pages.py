"""What the dashboard's pages show and change."""

import re
from typing import Literal

import pytest
from pydantic import BaseModel

from lg_learning import LearningMode, StorageError, UserMemoryConfig, UserProfileConfig
from tests.ui import sample
from tests.ui.visitor import MARKUP, crawl, fill_with_markup

RULE = "Check the currency of an order before refunding it."


def test_an_empty_store_has_every_page(visitor):
    pages = crawl(visitor)

    assert {page.status for page in pages.values()} == {200}
    assert len(pages) == 8


def test_every_link_works_and_stored_markup_stays_text(machine, visitor):
    sample.fill(machine, runs=6)
    fill_with_markup(machine)

    pages = crawl(visitor)
    pages["recall"] = visitor.post("/playground", {"message": MARKUP, "user": MARKUP})

    assert [address for address, page in pages.items() if page.status != 200 or not page.is_inert] == []
    assert sum(MARKUP in page.text for page in pages.values()) > 15
    assert all(source.startswith("/") for page in pages.values() for source in page.all("link", "href"))


def test_reading_changes_nothing(machine, visitor):
    sample.fill(machine, runs=3)
    before = machine.records.list(status="all"), machine.traces.list()

    crawl(visitor)
    visitor.post("/playground", {"message": "I keep bees.", "user": "ann"})

    assert (machine.records.list(status="all"), machine.traces.list()) == before


def test_paging_reaches_each_item_once_and_keeps_the_filter(machine, visitor):
    for number in range(120):
        machine.learnings.add(f"Depot {'north' if number else 'south'} has gate G{number}.")
        machine.memories.add(f"Owns locker G{number}.", user_id="ann")
        with machine.task(user_id=f"G{number}", thread_id="gates"):
            pass

    def seen(path, **query):
        return sorted(
            int(number)
            for page in visitor.pages(path, **query)
            for number in re.findall(r"G(\d+)", page.text)
        )

    assert seen("/lessons", q="NORTH") == list(range(1, 120))
    assert seen("/traces", thread="gates") == list(range(120))
    assert seen("/users") == list(range(120))
    assert seen("/user", id="ann", store="user_memory") == list(range(120))


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"user": "ann"}, {"first"}),
        ({"agent": "sales"}, {"second"}),
        ({"thread": "t1"}, {"first", "third"}),
        ({"outcome": "error"}, {"third"}),
        ({"outcome": "a tool failed"}, {"second"}),
        ({"outcome": "reward up to 0.5"}, {"first"}),
        ({"outcome": "not scored", "thread": "t1", "user": ""}, {"third"}),
    ],
)
def test_traces_are_filtered(machine, visitor, query, found):
    with machine.task(user_id="ann", thread_id="t1") as task:
        task.input("Asked first")
        task.reward(0.2)
    with machine.task(user_id="bram", agent="sales") as task:
        task.input("Asked second")
        task.tool("quote", error="no such product")
    task = machine.task(user_id="chen", thread_id="t1").start()
    task.input("Asked third")
    task.end("The model timed out.")

    assert set(re.findall(r"Asked (\w+)", visitor.get("/traces", **query).text)) == found


def test_a_lesson_shows_its_evidence_history_and_source_traces(machine, visitor):
    sample.fill(machine, runs=18)
    lesson = next(each for each in machine.learnings.list() if each.tool == "refund" and each.shared)
    [weighed] = machine.learnings.weigh([lesson])

    page = visitor.get(f"/records/{lesson.id}")

    assert f"in {weighed.shown} run" in page.text
    assert f"{weighed.shown} run" in visitor.get("/lessons").text
    assert page.all("polyline", "points")
    links = " ".join(page.all("a", "href"))
    assert machine.learnings.source_traces(lesson)[0].id in links
    last = machine.learnings.evidence(lesson)[0]
    assert last.trace_id in links
    assert f"{'no error' if last.outcome else 'error again'} {last.reward:.2f}" in page.text


def test_a_stale_review_page_does_not_undo_another_reviewers_decision(machine, visitor):
    approved = machine.learnings.approve(sample.save_in_a_run(machine, "ann", RULE))
    waiting = sample.save_in_a_run(machine, "bram", "Couriers park at the north gate.")

    page = visitor.post("/review", {"reject": "selected", "selected": [approved.id, waiting.id, 999]})

    assert f"Rejected lesson #{waiting.id}" in page.text
    assert f"#{approved.id} no longer awaits review" in page.text
    assert visitor.post(f"/records/{approved.id}/reject").status == 400
    assert [each.text for each in machine.learnings.list()] == [RULE]


def test_words_that_changed_since_the_page_was_loaded_are_not_approved(machine, visitor):
    loaded = sample.save_in_a_run(machine, "ann", "Send invoices to kim@post.fr.")
    assert "May be personal kim@post.fr" in visitor.get("/review").text
    machine.learnings.update(loaded, "Send invoices to nobody.")

    page = visitor.post("/review", {"approve": loaded.id})

    assert "has changed since this page was loaded" in page.text
    assert not machine.learnings.list(user_id="bram")


def test_approving_two_users_copies_together_shares_one_lesson(machine, visitor):
    ids = [sample.save_in_a_run(machine, user, RULE).id for user in ("ann", "bram")]

    page = visitor.post("/review", {"approve": "selected", "selected": ids})

    assert "Approved 2 items" in page.text
    assert [(each.text, each.shared) for each in machine.learnings.list()] == [(RULE, True)]


def test_proposals_are_edited_and_approved_in_one_step(make_machine, visit):
    machine = make_machine(user_memory=UserMemoryConfig(mode=LearningMode.PROPOSE))
    lesson = sample.save_in_a_run(machine, "ann", RULE)
    with machine.task(user_id="ann") as task:
        task.input("I keep bees.")
        next(each for each in machine.tools() if each.name == "save_user_memory").invoke(
            {"text": "Keeps bees"}
        )
    [memory] = machine.memories.list(status="pending")

    for record, text in ((lesson, "Check the currency."), (memory, "Keeps honey bees")):
        visit(machine).post(f"/records/{record.id}/edit", {"field.text": text, "approve": ""})

    assert machine.records.to_review() == []
    assert [each.text for each in machine.memories.list()] == ["Keeps honey bees"]
    assert [(each.text, each.shared) for each in machine.learnings.list()] == [("Check the currency.", True)]


def test_a_correction_changes_only_the_fields_that_were_edited(make_machine, visit):
    class Profile(BaseModel):
        age: int | None = None
        plan: Literal["free", "pro"] | None = None
        address: str | None = None

    machine = make_machine(user_profile=UserProfileConfig(schema=Profile))
    profile = machine.profile.add(
        user_id="ann", name="Ann", age=40, plan="free", address="8 Larch Row\nGhent"
    )
    form = {"field.name": "", "field.age": "41", "field.plan": "pro", "field.address": "8 Larch Row\r\nGhent"}

    visit(machine).post(f"/records/{profile.id}/edit", form)

    now = machine.profile.get(user_id="ann")
    assert (now.name, now.age, now.plan, now.address) == (None, 41, "pro", "8 Larch Row\nGhent")


@pytest.mark.parametrize(
    ("typed", "problem"),
    [("{oops", "properties is not valid JSON"), ('["oops"]', "properties: Input should")],
)
def test_a_refused_edit_says_why_and_keeps_what_was_typed(machine, visitor, typed, problem):
    entity = machine.entities.add("Fernwick", user_id="ann")

    page = visitor.post(f"/records/{entity.id}/edit", {"field.properties": typed, "field.kind": "a client"})

    assert (page.status, problem in page.text, typed in page.text, "a client" in page.text) == (
        400,
        *[True] * 3,
    )
    assert machine.entities.list() == [entity]


def test_an_edit_of_a_record_that_has_changed_since_is_refused(machine, visitor):
    profile = machine.profile.add(user_id="ann", name="Ann")
    machine.profile.update(user_id="ann", name="Annika")

    assert visitor.post(f"/records/{profile.id}/edit", {"field.name": "Anne"}).status == 400
    assert machine.profile.get(user_id="ann").name == "Annika"


def test_a_memory_is_deleted_and_its_user_page_still_opens(machine, visitor):
    memory = machine.memories.add("Keeps bees.", user_id="ann")

    page = visitor.post(f"/records/{memory.id}/delete")

    assert (page.status, f"Deleted memory #{memory.id}." in page.text) == (200, True)
    assert machine.memories.list(status="all") == []


def test_forgetting_needs_the_confirmation(machine, visitor):
    machine.memories.add("Keeps bees.", user_id="ann")

    assert visitor.post("/user/forget", id="ann").status == 400
    assert machine.memories.count() == 1


@pytest.mark.parametrize("score", ["", "high", "1.5", "nan"])
def test_a_bad_score_is_refused(machine, visitor, score):
    with machine.task(user_id="ann") as task:
        pass

    page = visitor.post("/trace", {"score": score}, id=task.id)

    assert (page.status, "from 0 to 1" in page.text, machine.traces.get(task.id).reward) == (400, True, None)


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        ("/records/7", {}, 404, "There is no record 7."),
        (f"/records/{'9' * 30}", {}, 404, "Not Found"),
        ("/trace", {"id": "gone"}, 404, "There is no such trace."),
        ("/user", {"id": "nobody"}, 200, "Nothing is stored about the user “nobody”"),
        ("/user/export", {"id": "nobody"}, 404, "There is no data of user"),
        ("/lessons", {"status": "odd"}, 400, "status must be one of"),
    ],
)
def test_a_wrong_address_is_explained(visitor, path, query, status, words):
    page = visitor.get(path, **query)

    assert (page.status, words in page.text) == (status, True)


def test_a_failing_store_is_explained(machine, visitor, monkeypatch):
    def fail(**_):
        raise StorageError("The database is locked.")

    monkeypatch.setattr(machine.records, "count", fail)
    page = visitor.get("/lessons")

    assert (page.status, "The database is locked." in page.text) == (503, True)


def test_a_machine_with_its_stores_off_has_every_page(make_machine, visit):
    sample.fill(make_machine(), runs=3)
    bare = make_machine(learned_knowledge=False, user_memory=False, entity_memory=False)

    statuses = {address: page.status for address, page in crawl(visit(bare)).items()}

    assert {address for address, status in statuses.items() if status != 200} == {
        address for address, status in statuses.items() if status == 409 and "/records/" in address
    } | {"/lessons/new?token=the-token"}
