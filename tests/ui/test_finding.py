"""Paging, searching, and pages that explain themselves."""

import re

import pytest

from tests.lessons.runs import record
from tests.ui import sample

RULE = "Amounts to refund are given in cents."


def test_a_page_past_the_end_is_the_last_page(machine, visitor):
    lesson = machine.learnings.add("Be brief.")
    for number in range(52):
        machine.learnings.add(f"Depot has gate G{number}.")
        machine.memories.add(f"Owns locker G{number}.", user_id="ann")
        record(machine, user=f"G{number}", shown=[lesson], reward=1)
    machine.flush()

    for path, query, name, last in (
        ("/lessons", {}, "page", 2),
        ("/traces", {}, "page", 2),
        ("/users", {}, "page", 2),
        ("/user", {"id": "ann", "store": "user_memory"}, "page", 2),
        (f"/records/{lesson.id}", {}, "evidence", 6),
    ):
        expected = visitor.get(path, **query, **{name: last}).text
        assert "51–5" in expected
        for number in (last + 1, "9" * 30):
            assert visitor.get(path, **query, **{name: number}).text == expected, path


def test_approving_all_of_the_last_page_leads_to_the_one_before(machine, visitor):
    for number in range(52):
        with machine.task(user_id="ann") as task:
            task.tool(f"tool_{number}", error="not today")
    machine.flush()
    second = visitor.get("/review", page=2, all=1)
    ticked = [each["value"] for _, each in second.elements if "checked" in each]

    page = visitor.submit(second, {"approve": "selected", "selected": ticked})

    assert "Approved 2 items" in page.text
    assert len(page.all("blockquote", "class")) == 50


@pytest.mark.parametrize("search", ["refund cents", " CENTS  refund ", '"cents", refund', "#{}", " {} "])
def test_records_are_found_by_words_in_any_order_or_by_id(machine, visitor, search):
    for path, query, store, ids in (
        ("/lessons", {}, machine.learnings, {}),
        ("/user", {"id": "ann"}, machine.memories, {"user_id": "ann"}),
    ):
        wanted = store.add(RULE, **ids)
        store.add("A refund takes a week.", **ids)

        page = visitor.get(path, **query, q=search.format(wanted.id))

        assert (RULE in page.text, "takes a week" in page.text) == (True, False)


def test_a_search_that_the_filters_hide_leads_to_its_results(machine, visitor):
    lesson = machine.learnings.retire(machine.learnings.add(RULE, agent="sales"))

    page = visitor.get("/lessons", q=f"#{lesson.id}", agent="help")

    assert "there is 1 lesson" in page.text
    assert RULE in visitor.follow(page.link("status=all")).text
    assert "None has that id, or all those words" in visitor.get("/lessons", q="euros").text


@pytest.fixture
def runs(machine):
    for user, tenant, name in (
        ("ann", None, "Café order, late"),
        ("bo ", None, None),
        ("cy.lee", "acme", "Late fee"),
    ):
        with machine.task(
            user_id=user, tenant_id=tenant, thread_id=f"t-{user[:2]}", thread_name=name
        ) as task:
            task.input(f"Asked {user[:2]}")
    machine.sessions.add("Waits for an espresso machine.", user_id="ann", thread_id="t-an")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"user": "ann "}, {"an"}),
        ({"user": "bo "}, {"bo"}),
        ({"thread": " t-bo "}, {"bo"}),
        ({"thread": "LATE CAFÉ"}, {"an"}),
        ({"thread": "late"}, {"an", "cy"}),
        ({"thread": "late", "tenant": "acme"}, {"cy"}),
        ({"thread": "%"}, set()),
    ],
)
def test_traces_are_found_by_a_trimmed_id_or_a_threads_name(runs, visitor, query, found):
    assert set(re.findall(r"Asked (\w+)", visitor.get("/traces", **query).text)) == found


def test_users_are_found_by_trimmed_words(runs, visitor):
    assert visitor.get("/users", q="ann ").link("id=ann")
    assert visitor.get("/users", q="LEE cy").link("id=cy.lee")
    assert "of another agent or tenant" in visitor.get("/users", q="ann", tenant="acme").text


@pytest.mark.parametrize("typed", ["Straße", "STRASSE", "josé", "JOSÉ strass"])
def test_a_user_is_found_in_any_letter_case_of_any_alphabet(machine, typed):
    machine.memories.add("Keeps bees.", user_id="José.Straße")

    assert [each.id for each in machine.users(typed)] == ["José.Straße"]


@pytest.mark.parametrize(("typed", "meant"), [("Ann", "ann"), ("cy.lee", "cy.lee in acme"), ("zed", None)])
def test_an_unknown_user_is_explained_wherever_one_is_typed(runs, visitor, typed, meant):
    for page in (
        visitor.get("/traces", user=typed),
        visitor.get("/user", id=typed),
        visitor.post("/playground", {"message": "Hello", "user": typed}),
    ):
        assert f"Nothing is stored about the user “{typed}”" in page.text
        assert re.findall(r"Did you mean (.*?) ?\?", page.text) == ([meant] if meant else [])


def test_the_playground_takes_a_threads_name_and_says_when_there_is_none(runs, visitor):
    found, missing = (
        visitor.post("/playground", {"message": "Hello", "user": " ann", "thread": thread})
        for thread in ("café order", "tea order")
    )

    assert ("espresso" in found.text, "no thread" in found.text) == (True, False)
    assert ("espresso" in missing.text, "no thread" in missing.text) == (False, True)


def test_what_has_expired_is_marked_and_can_be_brought_back(machine, visitor):
    ended = machine.memories.add("Is in Oslo.", user_id="ann", at="2020-01-01", until="2020-01-05")
    machine.memories.add("Keeps bees.", user_id="ann")
    machine.learnings.add(RULE, at="2020-01-01", until="2020-01-05")

    assert "Memories 1, and 1 expired" in visitor.get("/user", id="ann").text
    assert machine.users()[0].records == 1
    assert [RULE in visitor.get("/lessons", status=each).text for each in ("in use", "expired")] == [
        False,
        True,
    ]
    page = visitor.get(f"/records/{ended.id}")
    assert "no longer recalled" in page.text
    visitor.submit(visitor.follow(page.link("/edit")), {"no_end": "on"})
    assert machine.memories.count(user_id="ann") == 2


def test_a_lesson_that_lives_on_as_a_shared_one_leads_there(machine, visitor):
    private = sample.save_in_a_run(machine, "ann", RULE)
    shared = machine.learnings.approve(private, "Refund in cents.")

    page, refusal = visitor.get(f"/records/{private.id}"), visitor.post(f"/records/{private.id}/restore")

    assert f"It has been shared as lesson #{shared.id}" in page.text
    assert "Restore" not in page.text
    assert "which serves more users" in refusal.text
    assert all(each.link(f"/records/{shared.id}?") for each in (page, refusal))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" ", "The lesson's text cannot be empty."),
        ("x" * 20_000, "This lesson has"),
        ("Taken.", "already says"),
    ],
    ids=["empty", "long", "taken"],
)
def test_a_refusal_is_in_plain_words(machine, visitor, text, words):
    lesson = machine.learnings.add(RULE)
    machine.learnings.add("Taken.")

    for path in ("/lessons/new", f"/records/{lesson.id}/edit"):
        page = visitor.post(path, {"field.text": text})
        assert (page.status, words in page.text, "learned_knowledge" in page.text) == (400, True, False)
