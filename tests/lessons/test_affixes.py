"""A prefix or suffix on someone's number or name is the tool's if all agree on it, and else their own."""

import pytest

from tests.lessons.runs import converse, fails, only_lesson, works


def fix(machine, user, argument, old, new, says="Please help."):
    steps = fails("notify", "rejected", **{argument: old}), works("notify", **{argument: new})
    converse(machine, user, *steps, says=says)


@pytest.mark.parametrize(
    ("argument", "form", "rule"),
    [
        ("mobile", "+44{}", 'the prefix "+44"'),
        ("phone", "+1{}", 'the prefix "+1"'),
        ("recipient", "whatsapp:{}", 'the prefix "whatsapp:"'),
        ("member_id", "member/{}", 'the prefix "member/"'),
        ("account", "{}-00", 'the suffix "-00"'),
    ],
)
def test_an_affix_that_two_users_needed_is_the_tools_convention(machine, argument, form, rule):
    for user, number in (("ann", "7700900123"), ("bob", "7911123456")):
        fix(machine, user, argument, number, form.format(number), says=f"Mine is {number}.")
    lesson = only_lesson(machine)
    assert lesson.shared
    assert rule in lesson.text
    assert "7700" not in lesson.text
    assert "7911" not in lesson.text


def test_one_users_affix_is_not_shared_even_where_all_is_shared_at_once(make_machine):
    machine = make_machine(share_after=1)
    fix(machine, "ann", "mobile", "7700900123", "+447700900123")
    assert "Give mobile with its prefix" in only_lesson(machine).text
    assert "44" not in only_lesson(machine).text


def test_an_affix_that_varies_is_not_settled_by_a_majority(machine):
    for user, code, number in (("ann", 44, 7700900123), ("bob", 44, 7911123456), ("cy", 33, 612345678)):
        fix(machine, user, "mobile", str(number), f"+{code}{number}")
    assert "Give mobile with its prefix" in only_lesson(machine).text
    assert "44" not in only_lesson(machine).text


@pytest.mark.parametrize(
    ("argument", "form", "says", "own"),
    [
        ("phone", "415-{}", "Please help.", "415"),
        ("phone", "+1415{}", "Please help.", "415"),
        ("phone", "20 {}", "My area code is 20.", "20"),
        ("login", "{}.okonkwo", "We are the okonkwo family.", "okonkwo"),
    ],
)
def test_what_two_users_have_in_common_is_still_their_own(machine, argument, form, says, own):
    for user, value in (("ann", "5550132"), ("bob", "5559876")):
        fix(machine, user, argument, value, form.format(value), says=says)
    lesson = only_lesson(machine)
    assert lesson.shared
    assert f"Give {argument} with its" in lesson.text
    assert own not in lesson.text


def test_a_convention_outlives_one_of_the_users_who_taught_it(machine):
    for user, number in (("ann", "7700900123"), ("bob", "7911123456")):
        fix(machine, user, "mobile", number, f"+44{number}")
    machine.forget(user_id="ann")
    assert 'the prefix "+44"' in only_lesson(machine).text
