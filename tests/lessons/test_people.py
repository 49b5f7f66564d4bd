"""A person whom two users' errors both name is still not named to a third."""

import pytest

from tests.lessons.runs import converse, fails, seen_by, works


def shared_after(machine, *steps):
    for user in ("u1", "u2"):
        converse(machine, user, *steps)
    [text] = seen_by(machine, "u3")
    return text


@pytest.mark.parametrize(
    ("error", "personal", "fixed"),
    [
        ("document is locked by ivasquez", "ivasquez", "is locked by"),
        ("Access denied for user 'mreyes'@'10.4.2.17'", "mreyes", "Access denied"),
        ("Access denied from 10.4.2.17", "10.4", "Access denied"),
        ("Only @sandra_k can approve this", "sandra", "can approve"),
        ("Cannot write to /home/jokafor/out", "jokafor", "Cannot write"),
        ("Payee mismatch: expected JOHN OKAFOR", "OKAFOR", "mismatch"),
        ("no card on file for maria lopez", "maria", "no card on file"),
        ("Waiting for a reply from Oyelaran", "Oyelaran", "Waiting for a reply"),
        ("The slot clashes with 'Szczepanik' at noon", "Szczepanik", "clashes with"),
        ("Refunds must be approved by Oyelaran", "Oyelaran", "must be approved by"),
        ("Refunds must be approved by Thandeka Oyelaran", "Oyelaran", "must be approved by"),
        ("Only Thandeka Oyelaran can approve this", "Thandeka", "can approve"),
        ("Only Oyelaran can approve this", "Oyelaran", "can approve"),
        ("Thandeka is editing this page", "Thandeka", "is editing"),
        ("Thandeka's calendar is full", "Thandeka", "calendar is full"),
        ("reviewer must be one of: Oyelaran, Thandeka", "Thandeka", "must be one of"),
        ("客户王芳的账户已冻结", "王", "账户已冻结"),
    ],
)
def test_a_login_or_a_name_in_any_case_is_left_out(machine, error, personal, fixed):
    text = shared_after(machine, fails("act", error, page=4))

    assert personal not in text
    assert fixed in text


@pytest.mark.parametrize(
    "error",
    [
        "The record is locked by another user",
        "Argument 'user' must be given as user=self or omitted",
        "owner: String should have at least 3 characters",
        "Warehouse has no stock",
        "recipient country must be one of: Norway, Kenya",
        "Voucher was declined",
        "Coupon is expired",
        "colour must be one of: Teal, Mauve",
        "Leider ist die Lieferadresse gesperrt",
        "city must be one of: victoria, regina",
        "Die Bestellung wurde nicht gefunden. Ungültige Nummer",
    ],
)
def test_wording_that_names_nobody_stays(machine, error):
    assert error in shared_after(machine, fails("act", error, page=4))


def test_a_first_name_that_is_also_a_word_is_left_out(machine):
    for user, name in [("u1", "Will Turner"), ("u2", "Will Baker")]:
        converse(machine, user, fails("act", "Customer Will has no plan", name=name))

    assert ["Will" in text for text in seen_by(machine, "u3")] == [False]


def test_a_name_that_only_the_profile_gives_away_is_left_out(machine):
    for user in ("u1", "u2"):
        machine.profile.add(user_id=user, name="Thandeka")

    assert "Thandeka" not in shared_after(machine, fails("act", "Thandeka has no card on file", page=4))


def test_a_colleague_is_not_taught_as_a_keyword(machine):
    steps = fails("assign", "invalid assignee", assignee="me"), works("assign", assignee="priyanka")

    assert "priyanka" not in shared_after(machine, *steps)
