"""The dashboard in Chromium."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from lg_learning import LearnedKnowledgeConfig, LearningMode
from tests.ui import sample
from tests.ui.visitor import fill_with_markup

RULE = "Check the currency of an order before refunding it."
SECTIONS = ("Overview", "Lessons", "Review", "Traces", "Users", "Playground")


@pytest.fixture
def machine(make_machine):
    return make_machine(learned_knowledge=LearnedKnowledgeConfig(mode=LearningMode.PROPOSE))


def go(page, section):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(section)


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def recall(page, user, message):
    go(page, "Playground")
    page.get_by_label("Message").fill(message)
    page.get_by_role("textbox", name="User", exact=True).fill(user)
    press(page, "Recall")
    return page.locator("section", has_text="Recalled")


def test_an_approved_lesson_is_in_the_next_recall(page, machine):
    assert sample.save_in_a_run(machine, "ann", RULE).status == "pending"
    expect(recall(page, "bram", "refunding an order")).to_contain_text("Nothing would be recalled")

    go(page, "Review")
    press(page, "Approve")

    expect(page.get_by_role("status")).to_contain_text(RULE)
    expect(recall(page, "bram", "refunding an order")).to_contain_text(RULE)
    assert RULE in machine.recall("refunding an order", user_id="bram").text


def test_the_queue_can_be_rejected_in_bulk(page, machine):
    sample.save_in_a_run(machine, "ann", RULE)
    sample.save_in_a_run(machine, "bram", "Couriers park at the north gate.")

    go(page, "Review")
    page.get_by_role("checkbox").first.press("Enter")
    press(page, "Select all on this page", "link")
    press(page, "Reject selected")

    expect(page.get_by_text("Nothing awaits review")).to_be_visible()
    assert machine.learnings.count(status="rejected") == 2


def test_a_lesson_is_added_edited_retired_and_restored(page, machine):
    go(page, "Lessons")
    press(page, "Add a lesson", "link")
    page.get_by_label("Text The rule").fill(RULE)
    page.get_by_label("Tags").fill("refunds\nmoney")
    press(page, "Save")
    press(page, "Edit", "link")
    page.get_by_label("Text The rule").fill("Check the currency first.")
    press(page, "Save")

    expect(page.locator("section", has_text="History")).to_contain_text([RULE])
    assert [(each.text, each.tags) for each in machine.learnings.list()] == [
        ("Check the currency first.", ["refunds", "money"])
    ]
    press(page, "Retire")
    expect(page.get_by_role("status")).to_contain_text("Retired")
    assert machine.learnings.list() == []
    press(page, "Restore", "link")
    press(page, "Restore")
    expect(page.get_by_role("status")).to_contain_text("Restored")
    assert machine.learnings.count() == 1


def test_a_trace_is_scored(page, machine):
    with machine.task(user_id="ann") as task:
        task.input("Where is my parcel?")

    go(page, "Traces")
    press(page, "Where is my parcel?", "link")
    page.get_by_role("spinbutton").fill("0.25")
    page.get_by_label("Reason").fill("It never looked.")
    press(page, "Save the score")

    expect(page.get_by_role("status")).to_have_text("Scored this run 0.25.")
    trace = machine.traces.get(task.id)
    assert (trace.reward, trace.reward_reason) == (0.25, "It never looked.")


def test_a_user_is_exported_and_forgotten_only_after_confirming(page, machine):
    for user, fact in (("ann/../x", "Keeps bees."), ("anna", "Plays the oboe.")):
        machine.memories.add(fact, user_id=user)
    go(page, "Users")
    press(page, "ann/../x", "link")
    with page.expect_download() as download:
        press(page, "Export", "link")
    rows = [json.loads(line).get("row", {}) for line in Path(download.value.path()).read_text().splitlines()]
    assert [row["text"] for row in rows if "text" in row] == ["Keeps bees."]

    press(page, "Forget", "link")
    press(page, "Forget this user")
    assert machine.memories.count() == 2
    page.get_by_role("checkbox").check()
    press(page, "Forget this user")

    expect(page.get_by_role("heading", level=1)).to_have_text("Forgot ann/../x")
    assert [each.text for each in machine.memories.list()] == ["Plays the oboe."]


def test_a_browser_that_has_used_the_dashboard_still_needs_the_token(page, machine):
    machine.learnings.add(RULE)
    go(page, "Lessons")

    assert page.goto(page.url.partition("?")[0]).status == 403
    assert RULE not in page.content()


def test_markup_stays_text_and_no_page_is_wider_than_a_phone(page, machine):
    fill_with_markup(machine)
    sample.save_in_a_run(
        machine, "ann", f"Couriers park at the north gate: {'long' * 40} <script>alert(1)</script>"
    )
    page.set_viewport_size({"width": 375, "height": 700})

    for section in SECTIONS:
        go(page, section)
        if section != "Playground":
            expect(page.get_by_role("main")).to_contain_text("<script>alert(1)</script>")
        assert page.locator("main script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375, section


def click_twice(page, button, apart):
    """Two clicks on one spot, some milliseconds apart, or the second once the next page has "loaded"."""
    button.hover()
    box = button.bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    # The page's time stands still, so that on a slow machine too the second click comes just after the first.
    devtools = page.context.new_cdp_session(page)
    devtools.send("Animation.enable")
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    before = page.url
    page.mouse.click(*spot)
    if apart == "loaded":
        page.wait_for_url(lambda url: url != before)
    else:
        page.wait_for_timeout(apart)
    page.mouse.click(*spot)
    page.wait_for_timeout(1000)


@pytest.mark.parametrize(
    ("button", "apart"), [("Approve", 400), ("Approve", 0), ("Approve", "loaded"), ("Reject", "loaded")]
)
def test_two_clicks_on_a_row_decide_that_row_alone(page, machine, button, apart):
    tips = [
        "Couriers park at gate 4.",
        "Invoices close on Fridays.",
        "Pallets weigh 20 kg.",
        "Ask for the size.",
    ]
    waiting = [sample.save_in_a_run(machine, f"u{at}", tip) for at, tip in enumerate(tips)][::-1]
    go(page, "Review")
    # The page now has a notice, so the next row will lie exactly under the pointer.
    press(page, "Reject selected")

    click_twice(page, page.get_by_role("button", name=button, exact=True).first, apart)

    expect(page.get_by_role("status")).to_contain_text(f"lesson #{waiting[0].id}: “{waiting[0].text}”")
    assert machine.learnings.review() == waiting[1:]


@pytest.mark.parametrize("apart", [0, 400])
def test_two_clicks_on_forget_show_what_was_erased(page, machine, apart):
    machine.memories.add("Keeps bees.", user_id="ann")
    go(page, "Users")
    press(page, "ann", "link")
    press(page, "Forget", "link")
    page.get_by_role("checkbox").check()

    click_twice(page, page.get_by_role("button", name="Forget this user"), apart)

    expect(page.get_by_role("heading", level=1)).to_have_text("Forgot ann")
    expect(page.locator("section", has_text="Removed")).to_contain_text("Memories1")


def test_back_from_a_hit_returns_to_the_playgrounds_results(page, machine):
    machine.learnings.add(RULE)
    message = "refunding an order " + "très long " * 8000
    recall(page, "ann", message)
    press(page, RULE, "link")

    page.go_back()

    expect(page.locator("section", has_text="Recalled")).to_contain_text(RULE)
    expect(page.get_by_label("Message")).to_have_value(message)


def test_an_edit_that_another_tab_overtook_keeps_its_text_and_links_to_the_lesson(page, machine):
    lesson = sample.save_in_a_run(machine, "ann", RULE)
    go(page, "Review")
    other = page.context.new_page()
    other.goto(page.url)
    press(page, "Edit", "link")
    page.get_by_label("Text The rule").fill("Ann's card ends in 4417.")
    press(other, "Approve")
    expect(other.get_by_role("status")).to_contain_text("Approved")

    press(page, "Save")

    expect(page.get_by_label("Text The rule")).to_have_value("Ann's card ends in 4417.")
    page.get_by_role("alert").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Lesson #{lesson.id}")
    assert [each.text for each in machine.learnings.list(status="all")] == [RULE]


def test_a_failed_call_is_one_click_away_in_a_long_run(page, machine):
    with machine.task(user_id="ann") as task:
        for number in range(180):
            task.tool("step", {"number": number}, error="the disk is full" if number == 150 else None)
    go(page, "Traces")
    page.get_by_role("link", name="Run").first.click()

    press(page, "1 failed call", "link")

    expect(page.get_by_text("the disk is full")).to_be_in_viewport()
