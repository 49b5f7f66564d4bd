import io
import json
import tempfile
from dataclasses import asdict, replace

import pytest
import typer
from langchain_core.embeddings import Embeddings
from rich.console import Console
from typer.testing import CliRunner

from lg_learning import ConfigurationError, LearningError
from lg_learning.testing import HashEmbeddings
from tests.support.internals import (
    CUSTOMERS,
    TOOLS,
    DemoCall,
    DemoLesson,
    Round,
    Visit,
    demo,
    demo_command,
    render,
    run_demo,
)
from tests.support.loopback import Loopback, Reply


@pytest.fixture(scope="module")
def result():
    return run_demo(embeddings=HashEmbeddings())


def printed(result, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(render(result))
    return console.file.getvalue()


def failed_customers(served):
    return [visit.customer for visit in served.visits if visit.first_attempt != "right"]


def test_each_mistake_stops_once_two_customers_have_met_it(result):
    assert len(failed_customers(result.without_learning)) == 17
    assert failed_customers(result.with_learning) == [each.name for each in CUSTOMERS[:6]]
    assert (result.without_learning.tool_errors, result.without_learning.tool_calls) == (17, 35)
    assert (result.with_learning.first_attempt_failures, result.with_learning.error_rate) == (6, 6 / 24)


def test_each_tool_has_one_shared_lesson_with_no_customers_value(result):
    assert [(each.tool, each.shared) for each in result.lessons] == [(tool.name, True) for tool in TOOLS]
    text = " ".join(each.text for each in result.lessons).upper()
    assert not [each for each in CUSTOMERS for value in each.arguments.values() if str(value) in text]


def test_the_analyst_stops_guessing_once_three_colleagues_have_used_a_table(result):
    before, after = result.analyst.without_learning, result.analyst.with_learning
    assert (before.right_first_time, before.tool_calls) == (0, 36)
    assert [visit.first_attempt for visit in after.visits[6:]] == ["right"] * 6
    text = " ".join(each.text for each in result.analyst.lessons)
    assert "fct_orders(ord_city, ord_total, ...)" in text and "Oslo" not in text
    assert "fct_orders(ord_city, ord_total, ...)" in printed(result, width=100)


def test_the_search_finds_the_lesson_on_dates(result):
    assert result.search.found.tool == "book_pickup"


def test_the_output_shows_failures_lessons_and_both_rates_and_owns_up_to_the_stand_in(result):
    output = " ".join(printed(result, width=300).split())
    for expected in ("is a stand-in", "DD/MM/YYYY", "17 of 35 49%", "6 of 24 25%"):
        assert expected in output
    assert all(each.text in output for each in result.lessons)
    assert "stand-in" not in printed(replace(result, model="gpt", stand_in=False))


def test_each_customer_takes_one_line_of_a_standard_terminal(result):
    lines = printed(result).splitlines()
    assert all(any(each.request in line for line in lines) for each in CUSTOMERS)


def test_what_a_model_wrote_is_printed_as_text(result):
    text = "[/red][bold]x\x1b[2J"
    served = Round.of([Visit("Ann", "Hi", [DemoCall("refund", {"amount": text}, text)], "failed")])
    lessons = [DemoLesson("refund", text, False, None)]
    changed = replace(
        result, model=text, stand_in=False, without_learning=served, with_learning=served, lessons=lessons
    )
    output = printed(changed, width=200)
    assert output.count("[/red][bold]x") == 5
    assert "\x1b" not in output


def test_it_learns_without_an_embedding_model_and_leaves_no_file(result, tmp_path, monkeypatch):
    class Missing(Embeddings):
        def embed_query(self, text):
            raise OSError("offline")

        embed_documents = embed_query

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LG_LEARNING_STORAGE", str(tmp_path / "own"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    offline = run_demo(embeddings=Missing())
    assert offline.with_learning == result.with_learning
    assert offline.search.found.tool == "book_pickup"
    assert list(tmp_path.iterdir()) == []


def test_a_server_plays_the_model_and_a_looping_one_is_stopped():
    with Loopback(Reply(tool_calls=[("refund", {"amount": 1.5})])) as server:
        result = run_demo("llama3.2:3b", server.url, embeddings=HashEmbeddings())
    assert (result.model, result.stand_in) == ("llama3.2:3b", False)
    assert {request["model"] for request in server.requests} == {"llama3.2:3b"}
    assert result.with_learning.tool_errors == 3 * len(CUSTOMERS)
    assert "cents" in server.requests[-1]["messages"][0]["content"]


def test_an_accepted_wrong_value_or_no_call_is_not_counted_as_right():
    def answer(body):
        last = body["messages"][-1]
        asked = last["role"] == "user" and "$12.50" in str(last["content"])
        return Reply(tool_calls=[("refund", {"amount": 12})]) if asked else "Hello"

    with Loopback(answer) as server:
        result = run_demo("openai:any", server.url, embeddings=HashEmbeddings())
    assert [each.first_attempt for each in result.with_learning.visits[1:3]] == ["no call", "wrong value"]
    assert (result.with_learning.right_first_time, result.lessons) == (0, [])
    assert "WRONG: the tool took the call" in printed(result)


def test_a_model_that_cannot_be_used_is_a_clear_error():
    with pytest.raises(ConfigurationError, match="Cannot use nonsense"):
        run_demo("nonsense")
    with Loopback(Reply("Bad key", status=401)) as server, pytest.raises(LearningError, match="Bad key"):
        run_demo("any", server.url)


def test_the_command_prints_the_result_as_json(result, monkeypatch):
    monkeypatch.setattr(demo, "run_demo", lambda *_, **__: result)
    app = typer.Typer()
    app.command()(demo_command)
    assert json.loads(CliRunner().invoke(app, ["--json"]).stdout) == asdict(result)
    assert "What changed" in CliRunner().invoke(app, []).stdout
