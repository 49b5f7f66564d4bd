"""What counts as a fix, fixes inside commands and queries, and rules that contradict each other."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.lessons.runs import converse, fails, told, works


def shell(folder, command):
    # Only the shell's own commands, and the scripts in the folder.
    done = subprocess.run(
        ["/bin/sh", "-c", command],
        cwd=folder,
        env={"PATH": str(folder)},
        capture_output=True,
        text=True,
        check=False,
    )
    return (
        fails("shell", done.stderr, command=command)
        if done.returncode
        else works("shell", done.stdout, command=command)
    )


def sql(query):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("CREATE TABLE ord_hdr (id, amt, cust); CREATE TABLE cust (id, nm, total)")
        try:
            return works("run_sql", str(db.execute(query).fetchall()), query=query)
        except sqlite3.Error as error:
            return fails("run_sql", error, query=query)


@pytest.mark.parametrize(
    ("error", "failed", "says", "retried"),
    [
        ("Below the minimum", 10, "Then 1000.", 1000),
        ("Below the minimum, in cents", 10, "Then 1000.", 1000),
        ("Unter dem Mindestbetrag", 10, "Dann tausend.", 1000),
        ("The flight is full", "2025-03-04", "Take 3 April.", "2025-04-03"),
        ("No seats on that date", "04/03/2025", "The third of April.", "03/04/2025"),
        ("The flight is full", "4 March 2025", "A month on.", "2025-04-03"),
        ("No such room", "12", "Sorry, B-12.", "B-12"),
    ],
)
def test_a_value_that_changed_because_the_user_spoke_is_no_fix(machine, error, failed, says, retried):
    converse(machine, "ann", fails("book", error, date=failed), thread="t")
    converse(machine, "ann", works("book", date=retried), thread="t", says=says)
    assert told(machine, "ann") == f'book can fail with "{error}".'


@pytest.mark.parametrize(
    ("error", "argument", "failed", "fixed", "rule"),
    [
        ("must be a whole number of cents", "amount", 12.5, 1250, "Give amount in cents (multiply by 100)."),
        ("importe en centavos", "importe", "$12.50", 1250, "Give importe in cents"),
        ("rejected", "wait_seconds", 2, 120, "Give wait_seconds in seconds."),
        ("must be between 0 and 1", "rate", 15, 0.15, "Give rate as a fraction (divide by 100)."),
        ("Below the minimum", "amount", 10, 1000, None),
        ("Too recent", "amount", 12.5, 1250, None),
        ("at most 100 dollars", "amount", 10000, 100, None),
    ],
)
def test_a_change_of_unit_needs_the_unit_named(machine, error, argument, failed, fixed, rule):
    converse(machine, "ann", fails("pay", error, **{argument: failed}), works("pay", **{argument: fixed}))
    assert (rule or "pay can fail with") in told(machine, "ann")


@pytest.mark.parametrize(
    ("error", "between", "is_rule"),
    [
        ("The subscription is not ready", "cancel_subscription", False),
        ("1 test failed in file app.py", "write_file", False),
        ("Not logged in? Log in first", "log_in", True),
        ("Open a session first", "open_session", True),
        ("Zuerst get_token aufrufen", "get_token", True),
    ],
)
def test_another_tool_comes_first_only_if_the_error_points_to_it(machine, error, between, is_rule):
    converse(machine, "ann", fails("check", error, id=4), works(between), works("check", id=4))
    assert f"Call {between} first" in told(machine, "ann") if is_rule else not told(machine, "ann")


@pytest.mark.parametrize(
    ("old", "new", "old_rule", "new_rule"),
    [
        (("ab{}", "AB{}"), ("AB{}", "ab{}"), "upper case", "lower case"),
        (("7{}", "ORD-7{}"), ("ORD-7{}", "7{}"), '"ORD-"', "digits only"),
        (("2025-03-2{}", "2{}/03/2025"), ("2{}/03/2025", "2025-03-2{}"), "DD/MM/YYYY", "YYYY-MM-DD"),
    ],
)
@pytest.mark.parametrize("error", ["not found", "the API has changed"])
def test_of_two_contradictory_rules_the_one_that_works_now_wins(machine, old, new, old_rule, new_rule, error):
    def teach(user, forms, error):
        wrong, right = (form.format(user) for form in forms)
        converse(machine, f"u{user}", fails("find", error, id=wrong), works("find", id=right))

    for user in range(5):
        teach(user, old, "not found")
    assert old_rule in told(machine, "new")
    teach(5, new, error)
    assert not any(old_rule in told(machine, user) for user in ("u0", "u5", "new"))
    teach(6, new, error)
    assert all(new_rule in told(machine, user) for user in ("u0", "u5", "new"))


@pytest.mark.parametrize(
    ("failed", "fixed", "rule"),
    [
        ("python report.py", "python3 report.py", "Use `python3`, not `python`."),
        ("echo hi && python -V", "echo hi && python3 -V", "Use `python3`, not `python`."),
        ("pytest -q tests", "python3 -m pytest -q tests", "Use `python3 -m pytest`, not `pytest`."),
        ("sudo python3 report.py", "python3 report.py", "Leave out `sudo`, which is not installed."),
    ],
)
def test_a_missing_program_teaches_the_one_that_worked(machine, tmp_path, failed, fixed, rule):
    (tmp_path / "python3").write_text("#!/bin/sh\necho done\n")
    (tmp_path / "python3").chmod(0o755)
    for user in ("ann", "bob", "cy"):
        assert not told(machine, "dee")
        converse(machine, user, *(shell(tmp_path, each) for each in (failed, "echo report.py", fixed)))
        assert told(machine, user) == f"When calling shell: {rule}"
    assert told(machine, "dee") == f"When calling shell: {rule}"


@pytest.mark.parametrize(
    ("failed", "fixed", "rule"),
    [
        (
            "SELECT * FROM orders WHERE cust = 'Ann'",
            "SELECT * FROM ord_hdr WHERE cust = 'Ann'",
            "`orders` does not exist; `ord_hdr` does.",
        ),
        (
            "SELECT count(*) FROM orders",
            "select count(*) as n from ord_hdr;",
            "`orders` does not exist; `ord_hdr` does.",
        ),
        (
            "SELECT sum(total) FROM ord_hdr",
            "SELECT sum(amt) FROM ord_hdr",
            "In `ord_hdr`, `total` does not exist; `amt` does.",
        ),
        (
            "SELECT c.name FROM cust c JOIN ord_hdr o ON o.cust = c.id",
            "SELECT c.nm FROM cust c JOIN ord_hdr o ON o.cust = c.id",
            "In `cust`, `name` does not exist; `nm` does.",
        ),
        ("SELECT total FROM ord_hdr", "SELECT total FROM cust", None),
        ("SELECT id FROM cust, ord_hdr", "SELECT nm FROM cust, ord_hdr", None),
        ("SELECT amt FROM ord_hdr LIMIT", "SELECT amt FROM ord_hdr", None),
    ],
)
def test_a_missing_table_or_column_teaches_the_one_that_worked(machine, failed, fixed, rule):
    converse(machine, "ann", sql(failed), sql("SELECT name FROM sqlite_master"), sql(fixed))
    assert told(machine, "ann") == (f"When calling run_sql: {rule}" if rule else "")


@pytest.mark.parametrize(
    ("error", "failed", "fixed", "rule"),
    [
        (
            "bash: python: Befehl nicht gefunden",
            "python a.py",
            "python3 a.py",
            "Use `python3`, not `python`.",
        ),
        (
            "ls: unrecognized option '--colour'",
            "ls --colour src",
            "ls --color src",
            "With `ls`, use `--color`, not `--colour`.",
        ),
        (
            "'Series' object has no attribute 'iteritems'",
            "print(s.iteritems())",
            "print(s.items())",
            "Use `items`, not `iteritems`.",
        ),
        (
            'relation "orders" does not exist',
            "SELECT 1 FROM orders",
            "SELECT 1 FROM ord_hdr",
            "`ord_hdr` does.",
        ),
        ("cat: notes: No such file or directory", "cat notes", "cat memo", None),
        ("awk: cannot open x (No such file or directory)", "awk -f x data", "gawk -f x data", None),
        ("Malformed command", "LS -l docs", "ls -l docs", None),
    ],
)
def test_only_a_name_that_the_error_calls_unknown_is_replaced(machine, error, failed, fixed, rule):
    converse(machine, "ann", fails("run", error, command=failed), works("run", command=fixed))
    assert told(machine, "ann").endswith(rule) if rule else not told(machine, "ann")


def test_wrong_guesses_at_one_name_share_a_sentence_with_its_spelling_and_no_other_querys_error(machine):
    converse(machine, "ann", sql("SELECT nothing_like_it FROM cust"))
    for guess, name in (("total", "Amt"), ("price", "Amt"), ("cost", "Amt")):
        converse(machine, "ann", sql(f"SELECT {guess} FROM ord_hdr"), sql(f"SELECT {name} FROM ord_hdr"))
    assert told(machine, "ann") == (
        "When calling run_sql: In `ord_hdr`, `cost`, `price`, `total` do not exist; `Amt` does."
    )


def test_a_name_that_starts_to_fail_is_no_longer_recommended(machine):
    for gone, came in (("orders", "ord_hdr"), ("ord_hdr", "orders")):
        failure = fails("db", f"no such table: {gone}", sql=f"SELECT 1 FROM {gone}")
        converse(machine, "ann", failure, works("db", sql=f"SELECT 1 FROM {came}"))
    assert told(machine, "ann") == "When calling db: `ord_hdr` does not exist; `orders` does."


@pytest.mark.parametrize(
    ("key", "value", "condition"),
    [
        ("path", "/charges", "When path is /charges"),
        ("url", "https://api.example.com/v1/users/{}/charges", "When url is /v1/users/{id}/charges"),
        ("action", "charge", "When action is charge"),
    ],
)
def test_a_rule_for_a_general_tool_keeps_its_condition(machine, key, value, condition):
    for user in range(3):
        where = {key: value.format(user + 100)}
        failure = fails("api_post", "amount must be in cents", **where, body={"amount": 12.5})
        converse(machine, f"u{user}", failure, works("api_post", **where, body={"amount": 1250}))
    assert f"{condition}, give body.amount in cents" in told(machine, "new")


def test_a_fix_is_learned_after_many_kinds_of_error_and_a_users_lessons_stay_bounded(machine):
    words = [
        f"{one}{two}" for one in ("red", "tall", "odd", "new", "old") for two in ("fox", "elk", "owl", "ant")
    ]
    for word in words:
        converse(machine, "ann", fails("book", f"the {word} is closed", id=1))
    converse(machine, "ann", fails("book", "bad day", day="14/03/2025"), works("book", day="2025-03-14"))
    assert "Write day as YYYY-MM-DD" in told(machine, "ann")
    assert len(machine.learnings.list(user_id="ann")) <= 12
