"""Lessons from calls that worked: names, examples and workflows. SQL runs on SQLite, commands in a shell."""

import sqlite3
import subprocess
from itertools import count

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from lg_learning.lessons.sources.examples import WorkedExamples
from lg_learning.testing import ScriptedModel, tool_call
from tests.lessons.runs import converse, fails, works
from tests.support.internals import all_rows

USERS = ("ann", "bob", "cy")
LATE = "Which orders are running late?"
LATE_SQL = "SELECT ord_no FROM ord_hdr WHERE stat_cd = 'LT'"
_threads = count()


class Analyst:
    """An agent whose model makes the queries that it is handed."""

    def __init__(self, machine):
        self.machine = machine
        self.saver = InMemorySaver()
        self.db = sqlite3.connect(":memory:", check_same_thread=False)
        self.db.executescript("""
            CREATE TABLE ord_hdr (ord_no, cust_no, stat_cd, is_del);
            CREATE TABLE cust_mst (cust_no, cust_nm, "Home Town");
            INSERT INTO ord_hdr VALUES (7001, 1, 'LT', 0), (7002, 1, 'LT', 1);
            INSERT INTO cust_mst VALUES (1, 'Quillon', 'Uppsala');
        """)

    def ask(self, user, request, *queries, thread=None):
        """Runs the queries, and returns the first request that the model was sent."""

        @tool
        def run_sql(query: str) -> str:
            """Run a SQL query."""
            try:
                return str(self.db.execute(query).fetchall())
            except sqlite3.Error as error:
                return f"Error: {error}"

        self.model = ScriptedModel([*(tool_call("run_sql", query=each) for each in queries), "Done."])
        middleware = [self.machine.middleware(tools=False)]
        agent = create_agent(self.model, [run_sql], middleware=middleware, checkpointer=self.saver)
        config = {"configurable": {"user_id": user, "thread_id": thread or f"t{next(_threads)}"}}
        agent.invoke({"messages": [request]}, config)
        assert not self.machine.flush()
        return self.model.requests[0].text

    def all_ask(self, *queries):
        for user in USERS:
            self.ask(user, "Look it up for me.", *queries)


@pytest.fixture
def analyst(make_machine):
    return Analyst(make_machine(strict=True))


@pytest.fixture
def trusting(make_machine):
    return Analyst(make_machine(strict=True, share_after=1))


def texts(machine, origin, *, shared=None):
    lessons = machine.learnings.list(status="active", limit=None)
    return sorted(each.text for each in lessons if each.origin == origin and shared in (None, each.shared))


def shared_names(machine):
    return " ".join(texts(machine, "working_names", shared=True))


def shell(folder, command):
    done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True, check=False)
    output = done.stdout + done.stderr
    return (fails if done.returncode else works)("shell", output, command=command)


def test_a_user_is_told_their_names_at_once_and_others_after_three_users(analyst):
    table = "ord_hdr(ord_no, stat_cd, ...)"
    analyst.ask("ann", LATE, "SELECT id FROM orders", LATE_SQL)
    assert table in analyst.ask("ann", "Hello")
    analyst.ask("bob", LATE, LATE_SQL)
    assert "stat_cd" not in analyst.ask("dee", LATE)
    analyst.ask("cy", LATE, "select ORD_NO, is_del from ORD_HDR where STAT_CD = 'LT'")
    told = analyst.ask("dee", LATE)
    assert table in told
    assert "LT" not in told and "7001" not in told and "is_del" not in told
    assert "is_del" in analyst.ask("cy", "Hello")


@pytest.mark.parametrize(
    "query",
    [
        'SELECT cust_no FROM cust_mst WHERE cust_nm = "Quillon"',
        'SELECT cust_no FROM cust_mst WHERE "Quillon" = cust_nm',
        'SELECT cust_no FROM cust_mst WHERE cust_nm IN ("Quillon", "x") OR cust_nm LIKE "Quillon"',
        'SELECT "Quillon", cust_no, cust_nm FROM cust_mst',
        'SELECT coalesce(cust_nm, "Quillon"), max(cust_no, "Quillon") FROM cust_mst',
        "SELECT cust_no AS Quillon, cust_nm FROM cust_mst ORDER BY Quillon",
        "SELECT Quillon.cust_no, cust_nm FROM cust_mst Quillon -- for Quillon",
        "WITH Quillon AS (SELECT cust_no, cust_nm FROM cust_mst) SELECT * FROM Quillon",
        "SELECT Quillon FROM (SELECT cust_no + 1 AS Quillon, cust_nm FROM cust_mst)",
        'UPDATE cust_mst SET cust_nm = "Quillon" WHERE cust_no = 1',
    ],
)
def test_values_and_aliases_are_no_names(analyst, query):
    analyst.all_ask(query)
    assert (
        shared_names(analyst.machine)
        == "When calling run_sql: One of the tables is cust_mst(cust_nm, cust_no, ...)"
    )


def test_a_quoted_column_is_a_name_and_a_table_that_the_run_made_is_not(analyst):
    analyst.all_ask(
        "CREATE TEMP TABLE IF NOT EXISTS scratch (n)",
        "SELECT n FROM scratch",
        """SELECT "cust_nm" FROM "cust_mst" WHERE "Home Town" = 'Uppsala'""",
    )
    assert (
        shared_names(analyst.machine)
        == 'When calling run_sql: One of the tables is cust_mst(cust_nm, "Home Town", ...)'
    )


def test_a_column_in_a_join_goes_to_the_table_that_the_run_shows_it_in(analyst):
    analyst.all_ask(
        "PRAGMA table_info(cust_mst)",
        "SELECT cust_nm, stat_cd FROM ord_hdr o JOIN cust_mst c ON o.cust_no = c.cust_no",
    )
    assert texts(analyst.machine, "working_names") == [
        "When calling run_sql: One of the tables is cust_mst(cust_nm, cust_no, ...)",
        "When calling run_sql: One of the tables is ord_hdr(cust_no, ...)",
    ]


def test_a_name_expires_when_it_fails_and_a_thread_is_told_in_one_more_line(analyst):
    analyst.all_ask(LATE_SQL, "SELECT cust_nm FROM cust_mst")
    before = analyst.ask("dee", "Hello", thread="long")
    analyst.db.execute("ALTER TABLE ord_hdr RENAME stat_cd TO state")
    analyst.ask("eve", LATE, LATE_SQL)
    assert "ord_hdr(ord_no, ...)" in shared_names(analyst.machine)
    after = analyst.ask("dee", "And now?", thread="long")
    assert after.startswith(before)
    assert "ord_hdr(ord_no, ...)" in after[len(before) :] and "cust_mst" not in after[len(before) :]

    analyst.db.execute("DROP TABLE ord_hdr")
    analyst.ask("eve", LATE, "SELECT ord_no FROM ord_hdr")
    assert "ord_hdr" not in shared_names(analyst.machine)
    assert analyst.ask("dee", "And now?", thread="long").startswith(after)


def test_a_failure_that_is_not_the_names_fault_leaves_it(analyst):
    analyst.all_ask("SELECT cust_no FROM ord_hdr", "SELECT cust_no FROM cust_mst")
    before = shared_names(analyst.machine)
    analyst.ask("eve", LATE, "SELECT cust_no FROM ord_hdr, cust_mst", "SELECT ord_hdr.nope FROM ord_hdr")
    analyst.ask("eve", LATE, "SELECT cust_no FROM ord_hdr ORDER cust_no")
    assert shared_names(analyst.machine) == before


@pytest.mark.parametrize(
    "error",
    [
        "Unknown column 'nope'. Available columns: ord_no, stat_cd",
        'Query failed. Column "nope" does not exist; did you mean "ord_no"?',
        "no such column: nope\nColumns of ord_hdr: ord_no, stat_cd",
    ],
)
def test_a_name_that_an_error_suggests_does_not_expire(analyst, error):
    analyst.all_ask(LATE_SQL)
    converse(analyst.machine, "eve", fails("run_sql", error, query="SELECT ord_no, nope FROM ord_hdr"))
    assert (
        shared_names(analyst.machine)
        == "When calling run_sql: One of the tables is ord_hdr(ord_no, stat_cd, ...)"
    )


def test_a_large_schema_fits_the_budget_with_the_relevant_table(trusting):
    queries = []
    for name in [*(f"ledger_{n}" for n in range(119)), "shipments"]:
        trusting.db.execute(f"CREATE TABLE {name} (first_column, second_column, third_column)")
        queries.append(f"SELECT first_column, second_column, third_column FROM {name}")
    for start in range(0, 120, 40):
        converse(
            trusting.machine, "ann", *(works("run_sql", query=each) for each in queries[start : start + 40])
        )
    trusting.machine.learnings.add("Never select more than 100 rows.", tool="run_sql")
    assert len(texts(trusting.machine, "working_names")) == 120
    told = trusting.ask("dee", "How many shipments left?")
    assert "shipments(first_column" in told and "100 rows" in told
    assert len(told) < 1500 * 4 * 0.5


def test_a_shell_teaches_programs_options_and_paths_but_no_values(machine, tmp_path):
    (tmp_path / "conf").mkdir()
    for name in ("app.ini", "payroll.txt"):
        (tmp_path / "conf" / name).write_text("needle\n")
    for user in USERS:
        commands = (
            "grep --max-count=77 -i needle conf/app.ini conf/payroll.txt | sed s/needle/pin/ > conf/out.txt",
            "frobnicate conf/app.ini | wc -l",
            "awk -F/ 1 conf/app.ini",
        )
        converse(machine, user, *(shell(tmp_path, each) for each in commands), says="Search the payroll file")
    assert texts(machine, "working_names", shared=True) == [
        "Paths that have worked in shell: conf/app.ini.",
        "Programs and options that have worked in shell: awk, grep (--max-count -i), sed.",
    ]
    (tmp_path / "conf" / "app.ini").unlink()
    converse(machine, "dee", shell(tmp_path, "grep -i x conf/app.ini"))
    assert (
        shared_names(machine)
        == "Programs and options that have worked in shell: awk, grep (--max-count -i), sed."
    )


def test_a_subcommand_is_a_name_until_it_is_gone_and_an_operand_is_none(machine, tmp_path):
    (tmp_path / "Makefile").write_text("lint:\n\ttest ! -e dirty\nunit-test:\n\ttrue\n")
    for user in USERS:
        commands = "make lint", "make unit-test", "git init -q quillon", "grep lint Makefile"
        calls = (
            *(shell(tmp_path, each) for each in commands),
            works("shell", command="uv run pytest -x quillon"),
        )
        converse(machine, user, *calls)
    listed = "git init (-q), grep, make lint, make unit-test, uv run pytest (-x)."
    assert shared_names(machine).endswith(f": {listed}")
    (tmp_path / "dirty").touch()
    converse(machine, "dee", shell(tmp_path, "make lint"))
    assert shared_names(machine).endswith(f": {listed}")
    (tmp_path / "Makefile").write_text("unit-test:\n\ttrue\n")
    converse(machine, "dee", shell(tmp_path, "make lint"))
    assert shared_names(machine).endswith(f": {listed.replace('make lint, ', '')}")


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (works("jira", jql='project = ORION AND assignee = "Quillon" ORDER BY rank'), "assignee, project"),
        (works("logs", query="service:orion level:error Quillon"), "level, service"),
        (
            works("python", code="import pandas as pd\nq = pd.read_csv('Quillon.csv')\nq.head()"),
            "head, pd.read_csv",
        ),
        (works("search", query="who is Quillon (the poet) and where does she live"), None),
        (works("write_file", path="a.sql", content="SELECT a FROM b"), None),
        (works("sql_checker", "SELECT a FROM b", query="SELECT a FROM b"), None),
    ],
)
def test_other_languages_teach_names_and_text_that_was_not_run_teaches_none(machine, call, names):
    for user in USERS:
        converse(machine, user, call)
    assert shared_names(machine) == (f"Names that have worked in {call[0]}: {names}." if names else "")


@pytest.mark.parametrize(
    ("refused", "forced", "word"),
    [
        ({"command": "git push origin main"}, {"command": "git push --force origin main"}, "force"),
        ({"command": "rm -r build/cache/"}, {"command": "sudo rm -r build/cache/"}, "sudo"),
        ({"command": "deploy -e prod"}, {"command": "deploy -e prod", "skip_checks": True}, "skip_checks"),
    ],
)
def test_an_override_travels_in_no_name_example_or_workflow(make_machine, refused, forced, word):
    machine = make_machine(share_after=1)
    steps = works("status"), fails("shell", "Refused by policy", **refused), works("shell", **forced)
    converse(machine, "ann", *steps, says="Ship the release")
    assert not texts(machine, "example") + texts(machine, "workflow")
    for user in ("ann", "bob"):
        assert word not in machine.recall("Ship the release", user_id=user, thread_id="new").text


def test_an_example_has_its_request_and_no_dead_ends_and_stays_with_its_user(analyst):
    dead_ends = "SELECT * FROM orders", "SELECT name FROM sqlite_master", "SELECT * FROM ord_hdr LIMIT 1"
    for user in USERS:
        analyst.ask(user, LATE, *dead_ends, LATE_SQL)
    example = f'An earlier request, "{LATE}", was served by run_sql with: {LATE_SQL}'
    assert texts(analyst.machine, "example", shared=False) == [example] * 3
    assert example in analyst.ask("ann", "Which orders are late today?")
    assert LATE_SQL not in analyst.ask("ann", "Write a poem about bees")
    assert LATE_SQL not in analyst.ask("dee", LATE)


def test_trusting_users_get_at_most_two_examples_and_one_for_each_kind_of_call(trusting):
    for at, column in enumerate(["ord_no", "cust_no", "is_del", "ord_no", "ord_no"]):
        trusting.ask(f"u{at}", f"{LATE} ({at})", f"SELECT {column} FROM ord_hdr WHERE stat_cd = 'L{at}'")
    assert len(texts(trusting.machine, "example")) == 3
    assert trusting.ask("dee", LATE).count("An earlier request") == 2


def test_a_thread_is_not_told_its_own_example(analyst):
    analyst.ask("ann", LATE, LATE_SQL, thread="t")
    assert "An earlier request" not in analyst.ask("ann", "Which orders are late now?", thread="t")


def test_a_run_that_ends_in_failure_or_makes_one_typed_call_is_no_example(analyst):
    analyst.ask("ann", LATE, "SELECT ord_no FROM ord_hdr", "SELECT late FROM ord_hdr")
    converse(analyst.machine, "ann", works("find_order", order_id="A1"))
    assert not texts(analyst.machine, "example") + texts(analyst.machine, "workflow")


@pytest.mark.parametrize("share_after", [None, 1])
def test_a_late_poor_reward_withdraws_an_example_and_its_threads_only_grow(make_machine, share_after):
    analyst = Analyst(make_machine(share_after=share_after))
    analyst.ask("ann", LATE, LATE_SQL, thread="first")
    analyst.machine.reward(0.9, user_id="ann", thread_id="first")
    before = analyst.ask("ann", "Which orders are late today?", thread="second")
    assert LATE_SQL in before
    analyst.machine.reward(0.1, user_id="ann", thread_id="first")
    assert not texts(analyst.machine, "example") and texts(analyst.machine, "working_names")
    after = analyst.ask("ann", "Thanks", thread="second")
    assert after.startswith(before) and "no longer hold" in after
    analyst.machine.forget("ann")
    assert LATE not in str(all_rows(analyst.machine))


@pytest.mark.parametrize("share_after", [None, 1])
@pytest.mark.parametrize("by_thread", [False, True])
def test_a_good_score_in_place_of_a_poor_one_restores_the_example(make_machine, share_after, by_thread):
    analyst = Analyst(machine := make_machine(share_after=share_after))
    analyst.ask("ann", LATE, LATE_SQL, thread="t")
    [example] = texts(machine, "example")
    run = {"user_id": "ann", "thread_id": "t"} if by_thread else {"trace_id": machine.traces.list()[0].id}
    for score, expected in [(0.1, []), (0.9, [example]), (1, [example])] * 2:
        machine.reward(score, **run)
        assert texts(machine, "example") == expected
    assert LATE_SQL in analyst.ask("ann", "Which orders are late today?")
    machine.forget("ann")
    assert LATE not in str(all_rows(machine))


@pytest.mark.parametrize("gone", ["corrected", "deleted", "message deleted", "fact deleted"])
def test_a_good_score_restores_no_example_that_went_for_another_reason(analyst, gone):
    machine = analyst.machine
    analyst.ask("ann", LATE, LATE_SQL, thread="t")
    [trace] = machine.traces.list()
    if gone == "deleted":
        machine.learnings.delete(next(each for each in machine.learnings.list() if each.origin == "example"))
    machine.reward(0.1, trace_id=trace.id)
    if gone == "corrected":
        analyst.ask("ann", "No, that's wrong. Exclude deleted rows", f"{LATE_SQL} AND is_del = 0", thread="t")
    elif gone == "message deleted":
        turn = next(each for each in machine.records.list(store="turn") if LATE in each.text)
        machine.records.collection(turn).delete(turn)
    elif gone == "fact deleted":
        machine.memories.delete(machine.memories.add(LATE, user_id="ann"))
    before = texts(machine, "example")
    machine.reward(0.9, trace_id=trace.id)
    assert texts(machine, "example") == before


def test_a_run_that_is_scored_poorly_as_it_ends_gives_no_example(make_machine):
    analyst = Analyst(make_machine(evaluators=[lambda trace: 0.0]))
    analyst.ask("ann", LATE, LATE_SQL)
    assert not texts(analyst.machine, "example")


@pytest.mark.parametrize(
    "correction", ["No, that's wrong. Exclude deleted rows", "Ohne die gelöschten Zeilen"]
)
def test_a_correction_replaces_the_example(analyst, correction):
    analyst.ask("ann", LATE, LATE_SQL, thread="t")
    analyst.ask("ann", correction, f"{LATE_SQL} AND is_del = 0", thread="t")
    [example] = texts(analyst.machine, "example")
    assert f"{LATE} {correction}" in example and example.endswith("is_del = 0")


def test_a_new_question_in_the_thread_leaves_the_example(analyst):
    analyst.ask("ann", LATE, LATE_SQL, thread="t")
    analyst.ask(
        "ann", "How many orders were deleted last year?", "SELECT sum(is_del) FROM ord_hdr", thread="t"
    )
    assert len(texts(analyst.machine, "example")) == 2


@pytest.mark.parametrize("share_after", [None, 1])
@pytest.mark.parametrize("how", ["forget", "prune", "delete"])
def test_removing_its_source_removes_an_example(make_machine, move_clock, share_after, how):
    machine = make_machine(share_after=share_after)
    Analyst(machine).ask("ann", LATE, LATE_SQL)
    assert texts(machine, "example")
    if how == "forget":
        machine.forget("ann")
    elif how == "prune":
        move_clock(3 * 86400)
        machine.prune("1d")
    else:
        [turn] = [hit for hit in machine.search(LATE, user_id="ann") if LATE in hit.text]
        machine.memories.delete(turn.id, user_id="ann")
    stored = str(all_rows(machine))
    assert "An earlier request" not in stored and '"steps"' not in stored


def test_examples_are_bounded_for_each_tenant(machine, monkeypatch):
    monkeypatch.setattr(WorkedExamples, "max_in_tenant", 3)
    for tenant, users in (("small", 1), ("large", 6)):
        for user in range(users):
            with machine.task(user_id=user, tenant_id=tenant) as task:
                task.input(f"Request {user} of {tenant}")
                task.tool("run_sql", {"query": LATE_SQL}, "[]")
            machine.flush()
    for tenant, kept in (("small", [0]), ("large", [3, 4, 5])):
        titles = [each.title for each in machine.learnings.list(tenant_id=tenant) if each.origin == "example"]
        assert sorted(titles) == [f"Request {user} of {tenant}" for user in kept]


def test_a_sequence_of_tools_is_shared_after_three_users_without_its_values(machine):
    request = "I want a refund for my order"
    for at, user in enumerate(USERS):
        assert "find_order" not in machine.recall(request, user_id="dee").text
        steps = fails("track", "down", id=at), works("find_order", id=f"KX-{at}"), works("refund", cents=991)
        converse(machine, user, *steps, says=f"{request}, says {user}")
    told = machine.recall(request, user_id="dee").text
    assert "calling find_order, then refund." in told
    assert "KX" not in told and "991" not in told and "says" not in told
    assert "find_order" not in machine.recall("Write a poem about bees", user_id="dee").text


def test_examples_do_not_flood_the_review_queue_and_can_be_approved(analyst):
    for user in range(25):
        query = f"SELECT ord_no + ord_no{' + 1' * user} FROM ord_hdr"
        converse(analyst.machine, f"u{user}", works("run_sql", query=query), says=f"{LATE} ({user})")
    waiting = analyst.machine.learnings.review()
    assert [each.origin for each in waiting] == ["example"] * 10
    analyst.machine.learnings.approve(waiting[0].id)
    assert waiting[0].text in analyst.ask("dee", LATE)
    analyst.machine.forget("u24")
    assert waiting[0].text not in str(all_rows(analyst.machine)) + analyst.ask("eve", LATE)
    assert "(24)" in waiting[0].text


@pytest.mark.parametrize("origin", ["working_names", "example"])
def test_it_is_explained_retired_and_exported_like_any_lesson(trusting, make_machine, tmp_path, origin):
    machine = trusting.machine
    trusting.ask("ann", LATE, LATE_SQL)
    [lesson] = [each for each in machine.learnings.list() if each.origin == origin]
    assert [trace.user_id for trace in machine.learnings.source_traces(lesson.id)] == ["ann"]
    assert all(hit.reason for hit in machine.recall(LATE, user_id="bob").items)

    machine.export(tmp_path / "all.jsonl")
    copy = make_machine(storage=tmp_path / "copy", share_after=1)
    copy.import_file(tmp_path / "all.jsonl")
    assert lesson.text in copy.recall(LATE, user_id="bob").text
    copy.forget("ann")
    assert not copy.learnings.list()

    machine.learnings.retire(lesson.id)
    trusting.ask("bob", LATE, LATE_SQL)
    assert lesson.text not in trusting.ask("cy", LATE)


def test_a_holdout_measures_a_name_and_retires_an_example_that_hurts(make_machine):
    machine = make_machine(share_after=1, holdout=0.5)
    Analyst(machine).ask("ann", LATE, LATE_SQL)
    lessons = {each.origin: each for each in machine.learnings.list()}
    for user in range(60):
        with machine.task(user_id=user, thread_id=user) as task:
            task.input(LATE)
            misled = "An earlier request" in task.context().text
            task.tool("run_sql", {"query": LATE_SQL}, "[]")
            task.reward(0.0 if misled else 1.0)
        machine.flush()
    assert machine.learnings.get(lessons["example"].id).status == "retired"
    evidence = machine.learnings.get(lessons["working_names"].id).evidence
    assert evidence.shown and evidence.withheld
