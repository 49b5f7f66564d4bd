"""Looking, correcting, moving and erasing, from the command line."""

import pytest
from langchain.agents import create_agent

from lg_learning import ExtractionConfig, LearningMachine
from lg_learning.testing import HashEmbeddings, ScriptedModel
from tests.manage.support import chat, failing_chat, jsonl, take, traces_of

HOSTILE = "[bold red]loud[/] [/x] :smile: \x1b[2J\x1b]0;title\x07 \u202eevil\r{braces}"


def test_support_finds_why_corrects_it_and_moves_the_data(cli, make_machine, tmp_path):
    vegan = {"user_memory": [{"message": 1, "quote": "I am vegan", "text": "Is vegan"}]}
    machine = make_machine(model=ScriptedModel(vegan))
    [trace] = machine.remember(
        chat("I am vegan this month.", "Noted.")["messages"], user_id="jonas", thread_id=1
    )
    machine.memories.add("Rows", user_id="bo")
    machine.flush()

    [fact] = cli.json("learn", "list", "--scope", "user", "--scope-id", "jonas")
    assert fact["id"] in [hit["id"] for hit in cli.json("search", "vegan", "--user", "jonas")]
    assert f"user, trace {trace.id[-8:]}: I am vegan this month." in cli("show", fact["id"])
    [corrected] = cli.json("edit", fact["id"], "Is vegetarian")
    assert [each["text"] for each in cli.json("show", corrected["id"])["history"]] == [
        "Is vegan",
        "Is vegetarian",
    ]

    cli("export", tmp_path / "jonas.jsonl", "--user", "jonas")
    cli("import", tmp_path / "jonas.jsonl", "--storage", tmp_path / "new")
    with LearningMachine(storage=tmp_path / "new", embeddings=HashEmbeddings()) as moved:
        assert moved.memories.list(status="all") == machine.memories.list(user_id="jonas", status="all")
        assert (
            moved.recall("vegetarian", user_id="jonas").text
            == machine.recall("vegetarian", user_id="jonas").text
        )
        assert moved.records.sources(fact["id"]) == machine.records.sources(fact["id"])


def test_a_trace_is_listed_and_shown_with_its_failure(cli, machine):
    take(machine, failing_chat("ann", "AB-1", reward=0.25), chat("Hi", user_id="bo"))
    [row] = cli("traces", "--failures").splitlines()[2:]
    assert "2, 1 failed" in row
    tree = cli("show", row.split()[0])
    for line in ("find_order (failed)", 'input: {"id":"ab-1"}', "output: Shipped", "reward: 0.25 from app"):
        assert line in tree
    assert [each["user_id"] for each in cli.json("traces", "--user", "bo")] == ["bo"]
    assert [each["id"] for each in cli.json("users")] == ["bo", "ann"]
    assert cli.json("report")["runs"] == 2


def test_fields_are_edited_and_records_deleted(cli, machine):
    entity = machine.entities.add(name="Halvorsen", facts=["pays late"], user_id="ann")
    assert "--set" in cli.refusal("edit", entity.id, "Halvorsen pays on time")
    assert "no field user_id" in cli.refusal("edit", entity.id, "--set", "user_id=bo")
    [edited] = cli.json("edit", entity.id, "--set", 'facts=["pays on time"]', "--set", "kind=company")
    assert edited["text"] == "Halvorsen (company): pays on time"
    cli.refusal("delete", edited["id"], 999)
    assert machine.entities.count() == 1
    cli("delete", edited["id"])
    assert machine.entities.count() == 0


def test_search_covers_every_agents_lessons(cli, machine):
    for agent in ("sales", "support"):
        machine.learnings.add(f"Refunds in {agent} need a receipt.", agent=agent)
    machine.flush()
    assert len(cli.json("search", "refund receipt")) == 2
    assert len(cli.json("search", "refund receipt", "--agent", "sales")) == 1


def test_stored_text_stays_text(cli, machine):
    take(machine, failing_chat(HOSTILE, "AB-1", HOSTILE, agent=HOSTILE))
    lesson = machine.learnings.add(HOSTILE, agent=HOSTILE)
    machine.flush()
    trace = machine.traces.list()[0].id
    commands = [("learn", "list"), ("traces",), ("users",), ("report",), ("search", "loud braces")]
    for command in (*commands, ("show", trace), ("show", lesson.id), ("review", "reject", lesson.id)):
        printed = cli(*command)
        assert "[bold red]loud[/] [/x] :smile:" in printed
        assert not set(printed) & set("\x1b\x07\r\u202e")
    assert cli.json("users")[0]["id"] == HOSTILE


def test_a_bad_line_is_named_and_fails_the_command_but_the_rest_go_in(cli, machine):
    log = jsonl(chat("Hi", user_id="ann"), chat("Ho", user_id="bo", date="01/02/2024"))
    problem, _ = cli.run("import", "-", stdin=log, code=1).stderr.splitlines()
    assert problem.startswith("line 2: The date '01/02/2024'")
    assert "--date-order" in problem
    result = cli.json("import", "-", "--date-order", "dmy", stdin=log)
    assert (result["conversations"], result["known"]) == (1, 1)
    assert machine.traces.list(user_id="bo")[0].started_at.month == 2


def test_a_bad_lines_own_keys_are_not_shown_as_flags(cli):
    logged = cli.run("import", "-", stdin=jsonl({"user_id": "ann", "max_tokens": 5}), code=1).stderr
    assert "this has user_id, max_tokens." in logged


def test_a_reward_added_to_the_log_is_reported(cli):
    cli("import", "-", stdin=jsonl(chat("Hi", user_id="ann")))
    assert "with a new reward: 1." in cli("import", "-", stdin=jsonl(chat("Hi", user_id="ann", reward=1)))


def test_a_decision_on_several_says_which_were_made_before_one_was_refused(cli, machine):
    first, second = (machine.learnings.add(text) for text in ("Be brief.", "Offer 5% off."))
    machine.learnings.update(second, "Offer no discount.")
    take(machine, chat("Hi", user_id="ann"))
    [turn] = machine.records.list(store="turn")
    assert "past turn" in cli.refusal("review", "reject", first.id, turn.id)
    assert machine.learnings.get(first).status == "active"
    result = cli.run("review", "reject", first.id, second.id, code=1)
    assert (result.stdout, "superseded" in result.stderr) == (f"Rejected {first.id}: Be brief.\n", True)


def test_a_misspelt_project_is_pointed_out(cli, make_machine):
    make_machine(project="shop").memories.add("Rows", user_id="bo")
    assert "The store has shop." in cli.run("users", "--project", "shpo").stderr


def test_a_fact_past_its_end_is_not_called_active(cli, machine):
    fact = machine.memories.add("Is in Oslo", user_id="noor", at="2024-01-01", until="2024-01-07")
    assert cli("learn", "list").split()[-1] == "expired"
    assert "status: expired" in cli("show", fact.id)


def test_several_versions_of_a_record_are_deleted_together(cli, machine):
    old = machine.memories.add("Lives in Ghent", user_id="ann")
    cli("delete", old.id, machine.memories.update(old, "Lives in Porto").id)
    assert machine.records.list(status=None) == []


def test_the_report_shows_the_start_of_a_long_lesson_that_has_no_spaces(cli, machine):
    machine.learnings.add("退款前先核对货币。" * 20)
    assert "退款前先核对货币。" in cli("report")


def test_an_export_can_be_piped_into_an_import(cli, make_machine, tmp_path):
    for project in ("shop", "bank"):
        make_machine(project=project).memories.add(f"Uses the {project}", user_id="ann")
    new = ("--storage", tmp_path / "new")
    assert cli.json("import", "-", *new, stdin=cli("export"))["projects"] == ["bank", "shop"]
    assert "Give --project" in cli.refusal("users", *new)
    assert "Uses the bank" in cli("learn", "list", "--project", "bank", *new)


def test_forget_says_what_it_removed_and_what_it_cannot_reach(cli, make_machine, storage):
    machine = make_machine(project="shop")
    take(machine, chat("I breed quokkas.", user_id="dario"))
    printed = cli("forget", "--user", "dario")
    assert ("Removed: traces 1, turns 1." in printed, "checkpoints" in printed) == (True, True)
    assert traces_of(machine, storage, "quokka", "dario") == []


def test_prune_says_what_it_kept(cli, machine):
    take(machine, chat("Old", user_id="ann", time="2024-01-01"))
    assert "Kept 1 trace not yet learned from" in cli("prune", "--older-than", "30d")
    cli("learn")
    assert cli.json("prune", "--older-than", "30d")["traces"] == 1


def test_the_doctor_fails_on_failed_jobs_and_retries_them(cli, make_machine):
    model = ScriptedModel([RuntimeError("out of quota"), {}])
    machine = make_machine(model=model, extraction=ExtractionConfig(max_calls=1))
    machine.remember(chat("I keep bees.")["messages"], user_id="ann")
    machine.flush()
    assert "out of quota" in cli.refusal("doctor")
    assert cli.json("doctor", "--retry")["retried"] == 1
    assert not machine.flush()
    assert len(model.requests) == 2


@pytest.mark.folder_only
@pytest.mark.parametrize(
    "command",
    [
        *("learn", "learn list", "review", "traces", "show 1", "search x", "users", "report", "export"),
        *("forget --user ann", "prune --older-than 1d", "doctor", "reindex", "import missing.jsonl"),
    ],
)
def test_a_missing_store_or_file_is_named_and_no_store_is_made(cli, storage, command):
    assert ("missing.jsonl" if "import" in command else str(storage)) in cli.refusal(*command.split())
    assert not storage.exists()


@pytest.mark.folder_only
def test_a_file_that_is_no_database_fails_in_one_line(cli, storage):
    storage.mkdir()
    (storage / "learning.db").write_text("Not a database. " * 100)
    assert "not a database" in cli.refusal("doctor")


def test_a_facts_evidence_and_a_dropped_item_are_shown(cli, make_machine):
    items = [{"quote": "keep bees", "text": "Keeps bees"}, {"quote": "keep bees", "text": "Has 40 hives"}]
    machine = make_machine(model=ScriptedModel({"user_memory": items}))
    [trace] = machine.remember([("user", "I keep bees.")], user_id="ann")
    machine.flush()
    [fact] = machine.memories.list(user_id="ann")
    assert '"40" is not in the conversation' in cli("show", trace.id)
    assert "quote: keep bees" in cli("show", fact.id)


def test_the_listed_id_of_each_run_opens_that_run(cli, machine):
    agent = create_agent(ScriptedModel("Hello."), middleware=[machine.middleware()])
    agent.batch([{"messages": word} for word in ("first", "second")])

    rows = [line.split() for line in cli("traces").splitlines() if "success" in line]

    assert {cli.json("show", row[0])["input"] for row in rows} == {"first", "second"}


def test_an_empty_storage_is_not_taken_for_the_default(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lessons.yaml").write_text("agent: a\ntenant: '*'\nlessons: [{text: Be brief.}]\nformat: 1\n")

    assert "--storage is empty" in cli.refusal("lessons", "sync", "lessons.yaml", "--storage", "")
    assert not (tmp_path / ".lg_learning").exists()
