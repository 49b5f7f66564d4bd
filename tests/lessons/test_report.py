import random
from io import StringIO

import pytest
from langchain.agents import create_agent

from lg_learning.testing import ScriptedModel, tool_call
from tests.lessons.runs import record
from tests.support.internals import ModelCall


def find(id: str) -> str:
    """Look an order up."""
    return "Shipped." if id.isupper() else "Error: not found"


def ask(machine, *ids, agent="support", tenant=None, user="ann"):
    model = ScriptedModel([*(tool_call("find", id=id) for id in ids), "Done."])
    graph = machine.wrap(create_agent(model, [find], middleware=[machine.middleware()]), agent=agent)
    graph.invoke({"messages": f"Where is {ids}?"}, {"configurable": {"user_id": user, "tenant_id": tenant}})
    machine.flush()


def tools(report):
    return {(tool.agent, tool.name): (tool.tool_calls, tool.tool_errors) for tool in report.tools}


def test_a_report_keeps_to_an_agent_and_a_tenant_also_after_an_import_and_an_erasure(make_machine, tmp_path):
    source = make_machine(model=ScriptedModel({}))
    ask(source, "a1", "A1", tenant="acme")
    ask(source, "A2", tenant="globex")
    ask(source, "A3", "A4", agent="sales", tenant="acme")
    ask(source, "A5", agent="sales")
    source.export(export := StringIO())
    copy = make_machine(storage=tmp_path / "copy")
    copy.import_file(StringIO(export.getvalue()))
    assert copy.report() == source.report()
    for machine in (source, copy):
        assert tools(machine.report()) == {("support", "find"): (3, 1), ("sales", "find"): (3, 0)}
        assert tools(machine.report(agent="sales", tenant_id="acme")) == {("sales", "find"): (2, 0)}
        filters = ({"agent": "support"}, {"tenant_id": "acme"}, {"tenant_id": None}, {"agent": "nobody"})
        reports = [machine.report(**each) for each in filters]
        assert [(each.runs, each.model_calls) for each in reports] == [(2, 5), (2, 6), (1, 2), (0, 0)]
        assert [each.cost.calls for each in reports] == [2, 2, 1, 0]
        assert [any(row.text.count("upper") for row in each.lessons) for each in reports] == [
            True,
            True,
            False,
            False,
        ]
    source.forget(user_id="ann", tenant_id="acme")
    assert tools(source.report()) == {("support", "find"): (1, 0), ("sales", "find"): (1, 0)}
    assert not source.report(tenant_id="acme").tools


def test_it_says_what_failed_calls_and_recalled_text_cost(machine):
    machine.learnings.add("Look the order up first.", tool="find", agent="support")
    ask(machine, "a1", "A1")
    [trace] = machine.traces.list()
    record(machine)  # It recorded no model call, so it is in no mean.
    tokens = [call.input_tokens + call.output_tokens for call in trace.model_calls]
    report = machine.report()
    assert (report.runs, report.model_calls_per_run, report.tokens_per_run) == (2, 3, sum(tokens))
    assert report.wasted_tokens == report.days[0].wasted_tokens == tokens[0]
    assert report.recalled_tokens == 3 * sum(item.tokens for item in trace.recalled) > 0
    assert report.savings is None
    for shown in (str(report), report._repr_html_()):
        assert "Wasted on failed calls" in shown and f"{report.recalled_tokens} tokens" in shown


@pytest.mark.parametrize(("holdout", "saved_by_each"), [(0.3, 0), (0.3, 100), (0, 100)])
def test_savings_come_only_from_a_holdout_and_not_from_harder_tasks(make_machine, holdout, saved_by_each):
    machine, draw = make_machine(holdout=holdout), random.Random(1)
    lessons = [machine.learnings.add(f"Lesson {name}.") for name in "abc"]
    for number in range(600):
        selected = lessons[: 1 + 2 * (number % 2)]  # Hard tasks get three lessons, and cost more.
        shown = [each for each in selected if draw.random() >= 0.3]
        cost = ModelCall("model", 500 + 200 * (number % 2) - saved_by_each * len(shown), 0)
        record(
            machine,
            shown=shown,
            withheld=[each for each in selected if each not in shown],
            model_calls=[cost],
        )
    savings = machine.report().savings
    if holdout:
        assert savings.tokens.low < 2 * saved_by_each < savings.tokens.high < savings.tokens.low + 120
        tokens = savings.tokens
        said = f"{tokens.estimate:.0f} fewer tokens ({tokens.low:.0f} to {tokens.high:.0f})"
        assert not saved_by_each or said in str(machine.report())
    else:
        assert savings is None
