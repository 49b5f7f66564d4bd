import random
from datetime import UTC, datetime, timedelta
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lg_learning import InvalidInputError, LearnedKnowledgeConfig, NotFoundError
from lg_learning.types import ModelCall
from tests.lessons.runs import converse, fails, only_lesson, record, reflect, works
from tests.support import internals
from tests.support.internals import Tally, statistics


def now(machine, lesson):
    machine.flush()
    return machine.learnings.get(lesson.id)


def tally(outcomes):
    return sum((Tally(1, 1, each, each**2) for each in outcomes), Tally())


@pytest.mark.parametrize("failures_first", [True, False])
def test_a_bad_lesson_retires_a_good_one_rises_and_an_unused_one_stays(machine, failures_first):
    a, b, c = (machine.learnings.add(f"Lesson {name}.") for name in "abc")
    for lesson, score in [(a, 0), (b, 1)][:: 1 if failures_first else -1]:
        for _ in range(10):
            machine.reward(score, trace_id=record(machine, shown=[lesson]).id)
    a, b, c = (now(machine, each) for each in (a, b, c))
    assert (a.status, b.status, c.status) == ("retired", "active", "active")
    assert a.confidence < 0.1 < c.confidence == 0.5 < 0.7 < b.confidence
    history = machine.learnings.confidence_history(a.id)
    assert (history[0].confidence, history[-1].event, history[-1].runs) == (0.5, "retired", 10)


def test_a_reward_counts_once_and_a_second_replaces_it(machine):
    lesson = machine.learnings.add("Be brief.")
    trace = record(machine, shown=[lesson])
    machine.reward(0, trace_id=trace.id)
    after_one = now(machine, lesson).confidence
    machine.reward(0, trace_id=trace.id)
    assert now(machine, lesson).confidence == after_one < 0.5
    machine.reward(1, trace_id=trace.id, reason="It was right after all.")
    assert now(machine, lesson).confidence > 0.5
    assert [row.outcome for row in machine.learnings.evidence(lesson.id)] == [1]
    assert machine.traces.get(trace.id).reward_reason == "It was right after all."


def test_a_hard_task_does_not_retire_good_advice(machine):
    lesson = machine.learnings.add("Check the fare rules.")
    for number in range(90):
        hard = number % 3 > 0
        record(machine, shown=[lesson] * hard, reward=float(number % 9 < 2 or number % 9 == 4 or not hard))
    assert now(machine, lesson).status == "active"


@pytest.mark.parametrize("namespace", [None, "team"])
@pytest.mark.parametrize("tenant", [None, "acme"])
def test_a_lesson_is_compared_only_with_the_tenants_that_it_serves(make_machine, tenant, namespace):
    machine = make_machine(learned_knowledge=LearnedKnowledgeConfig(namespace=namespace))
    own, common = machine.learnings.add("Be brief.", tenant_id=tenant), machine.learnings.add("Be kind.")
    for _ in range(12):
        record(machine, reward=1, tenant_id="the acme")
        record(machine, reward=0, tenant_id=tenant)
        record(machine, shown=[own], reward=0, tenant_id=tenant)
        record(machine, shown=[common], reward=0.5, tenant_id="the acme")
    own, common = now(machine, own), now(machine, common)
    assert (own.status, own.evidence.baseline) == ("active", 0)
    assert common.evidence.baseline == pytest.approx(1 / 3)


def test_failures_with_nothing_to_compare_retire_nothing(machine):
    lesson = machine.learnings.add("Check the fare rules.")
    for _ in range(30):
        record(machine, shown=[lesson], reward=0)
    assert now(machine, lesson).status == "active"


def test_one_long_bad_conversation_counts_once(machine):
    lesson = machine.learnings.add("Be brief.")
    for _ in range(20):
        record(machine, reward=1)
        record(machine, shown=[lesson], reward=0, thread="long")
    assert now(machine, lesson).status == "active"
    assert len(machine.learnings.evidence(lesson.id)) == 20


def test_a_thread_reward_covers_every_turn_and_replaces_the_last(machine):
    early, late = machine.learnings.add("Ask first."), machine.learnings.add("Sum up.")
    first = record(machine, shown=[early], thread="t")
    scored = record(machine, shown=[early], thread="t", reward=0.25)
    second = record(machine, thread="t")
    machine.reward(0, thread_id="t", user_id="ann")
    third = record(machine, shown=[late], thread="t")
    machine.reward(1, thread_id="t", user_id="ann")
    machine.flush()
    assert {row.trace_id: row.outcome for row in machine.learnings.evidence(early.id)} == {
        first.id: 1,
        scored.id: 0.25,
    }
    assert [row.outcome for row in machine.learnings.evidence(late.id)] == [1]
    assert [machine.traces.get(each.id).reward for each in (first, scored, second, third)] == [
        None,
        0.25,
        None,
        1,
    ]


def test_the_app_outranks_evaluators_and_they_the_judge(make_machine):
    machine = make_machine(evaluators=[lambda _: (0.2, "Slow."), lambda _: 0.4, lambda _: None])
    lesson = machine.learnings.add("Be brief.")
    trace = record(machine, shown=[lesson])
    machine.flush()
    assert not internals.judge(machine, trace, 0.9)
    assert (trace.reward, trace.reward_reason, trace.reward_source) == (
        pytest.approx(0.3),
        "Slow.",
        "evaluator",
    )
    machine.reward(0.1, trace_id=trace.id)
    machine.flush()
    assert [(row.outcome, row.source) for row in machine.learnings.evidence(lesson.id)] == [(0.1, "app")]


@pytest.mark.parametrize(
    "evaluator", [lambda _: 1 / 0, lambda _: 7, lambda _: "good", lambda _: float("nan")]
)
def test_a_broken_evaluator_leaves_the_run_unscored(make_machine, evaluator):
    machine = make_machine(evaluators=[evaluator])
    converse(machine, "ann", fails("find", "not found", id="a"))
    assert machine.traces.list()[0].reward is None
    assert only_lesson(machine)


def test_bad_rewards_are_refused(machine, make_machine):
    trace = record(machine, thread="t")
    for score in (-0.1, 1.1, float("nan"), "1", None):
        with pytest.raises(InvalidInputError):
            machine.reward(score, trace_id=trace.id)
    with pytest.raises(InvalidInputError):
        machine.reward(1, user_id="ann")
    for target in (
        {"trace_id": "nope"},
        {"thread_id": "t"},
        {"thread_id": "t", "user_id": "bob"},
        {"trace_id": trace.id, "user_id": "bob"},
    ):
        with pytest.raises(NotFoundError):
            machine.reward(1, **target)
    with pytest.raises(NotFoundError):
        make_machine(project="other").reward(1, trace_id=trace.id)
    assert machine.traces.get(trace.id).reward is None


def test_poor_runs_and_recoveries_call_for_reflection(machine):
    runs = [record(machine, reward=score) for score in (0.9, None, 0.2, 0.9, 0.9)]
    wanted = [internals.wants_reflection(machine, run) for run in runs]
    assert wanted == [False, False, True, True, False]


def shared_tool_lesson(machine, successes=0):
    for _ in range(successes):
        converse(machine, "cy", works("find", id="OK1"))
    for user in ("ann", "bob"):
        converse(machine, user, fails("find", "not found", id="a1"), works("find", id="A1"))
    return only_lesson(machine)


def test_a_tool_lesson_is_not_judged_by_runs_in_which_its_tool_gave_no_answer(machine):
    lesson = shared_tool_lesson(machine)
    for calls in ([works("other")], [fails("find", "timed out")], []):
        record(machine, reward=1)
        record(machine, shown=[lesson], calls=calls, reward=0)
    assert (now(machine, lesson).confidence, machine.learnings.evidence(lesson.id)) == (0.5, [])


@pytest.mark.parametrize("scored", [False, True])
def test_a_tool_lesson_earns_credit_for_its_error_where_the_score_is_the_same(machine, scored):
    lesson = shared_tool_lesson(machine)
    reward = 1 if scored else None
    for number in range(15):
        failure = [fails("find", "not found", id=f"b{number}"), works("find", id=f"B{number}")]
        record(machine, withheld=[lesson], calls=failure, reward=reward)
        record(
            machine, shown=[lesson], calls=[works("find"), fails("find", "card is declined")], reward=reward
        )
    assert now(machine, lesson).confidence > 0.9
    rows = [row for row in machine.learnings.evidence(lesson.id) if row.shown]
    assert {(row.outcome, row.source, row.reward) for row in rows} == {(1, "error", reward)}


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("avoids_the_tool", [False, True])
def test_a_tool_lesson_that_lowers_the_score_retires_though_its_error_stays_away(
    make_machine, late, avoids_the_tool
):
    machine = make_machine(holdout=0.3)
    lesson = shared_tool_lesson(machine)
    for number in range(60):
        with machine.task(user_id=f"user{number}", thread_id=number) as task:
            told = bool(task.get_learnings()["active"])
            if not told:
                task.tool("find", {"id": f"c{number}"}, None, error="Error: not found")
            if not (told and avoids_the_tool):
                task.tool("find", {"id": f"C{number}"}, "ok")
            if not late:
                task.reward(float(not told))
        if late:
            machine.reward(float(not told), trace_id=task.id)
    lesson = now(machine, lesson)
    assert (lesson.status, lesson.confidence < 0.1) == ("retired", True)
    assert machine.learnings.lift(lesson.id).estimate == -1


def test_without_a_holdout_a_tool_lesson_is_compared_with_the_scores_of_its_tool_before_it(machine):
    converse(machine, "ann", fails("find", "not found", id="a1"), works("find", id="A1"))
    record(machine, shown=[only_lesson(machine)], calls=[works("find")], reward=0.9)  # While it is her own.
    for number in range(60):
        record(machine, user=f"user{number}", calls=[works("find")], reward=0.9)
        record(machine, user=f"user{number}", calls=[works("other")], reward=0.1)
    converse(machine, "bob", fails("find", "not found", id="b1"), works("find", id="B1"))
    [lesson] = [each for each in machine.learnings.list() if each.tool == "find" and each.shared]
    for number in range(60):
        record(machine, user=f"user{number}", shown=[lesson], calls=[works("find")], reward=0.6)
    lesson = now(machine, lesson)
    assert (lesson.status, lesson.evidence.baseline) == ("retired", pytest.approx(0.9))


@pytest.mark.parametrize(("later_models", "status"), [("new", "active"), ("old old old spare", "retired")])
def test_a_tool_lesson_is_not_blamed_for_a_change_of_model(machine, later_models, status):
    def runs(models, reward, shown=()):
        for number, name in zip(range(60), cycle(models.split())):
            run = {"calls": [works("find")], "model_calls": [ModelCall(name)]}
            record(machine, user=f"user{number}", shown=shown, reward=reward, **run)

    runs("old", 0.9)
    lesson = shared_tool_lesson(machine)
    runs(later_models, 0.6, [lesson])
    assert now(machine, lesson).status == status
    events = [point.event for point in machine.learnings.confidence_history(lesson.id)]
    assert events.count("model changed") == (status == "active")
    runs(later_models, 0.6, [lesson])
    assert now(machine, lesson).status == status


@pytest.mark.parametrize("failing", [0, 4])
@pytest.mark.parametrize("scored", [False, True])
def test_the_runs_that_created_a_tool_lesson_earn_it_no_credit(machine, failing, scored):
    def run(user, number, *, fail, shown=()):
        calls = [fails("find", "not found", id=f"d{number}")] * fail + [works("find", id=f"D{number}")]
        record(machine, user=user, shown=shown, calls=calls, reward=float(not fail) if scored else None)

    for number, user in enumerate(("ann", "bob")):
        run(user, number, fail=True)
    machine.flush()
    lesson = only_lesson(machine)
    for number in range(2, 42):  # The agent goes on as it would have without the lesson.
        run(f"user{number}", number, fail=bool(failing) and number % failing == 0, shown=[lesson])
    lesson = now(machine, lesson)
    assert (lesson.status, lesson.evidence.shown, lesson.evidence.baseline) == ("active", 40, None)
    assert lesson.confidence == (0.5 if failing else 0.55)


def test_the_run_that_a_lesson_was_written_from_is_not_its_baseline(machine):
    lesson = reflect(machine, "ann", "Confirm the date first.").record
    machine.reward(0, trace_id=machine.learnings.source_traces(lesson.id)[0].id)
    for _ in range(30):
        record(machine, shown=[lesson], reward=0.8)
    lesson = now(machine, lesson)
    assert (lesson.evidence.baseline, lesson.confidence <= 0.55) == (None, True)
    machine.learnings.retire(lesson.id)
    machine.learnings.restore(lesson.id)
    record(machine, shown=[lesson], reward=0.8)
    assert now(machine, lesson).evidence.baseline == pytest.approx(0.8)


@pytest.mark.parametrize(("successes_before", "status"), [(0, "active"), (15, "retired")])
def test_a_returning_error_retires_a_lesson_only_if_it_was_rarer_before(machine, successes_before, status):
    lesson = shared_tool_lesson(machine, successes_before)
    for _ in range(12):
        record(machine, shown=[lesson], calls=[fails("find", "not found", id="zz")])
    assert now(machine, lesson).status == status
    assert now(machine, lesson).confidence < 0.3


def test_a_changed_schema_puts_a_tool_lesson_back_on_trial(machine):
    def release(kind, description):
        parameters = {"type": "object", "properties": {"id": {"type": kind, "description": description}}}
        machine.register_agent(
            "default", "", [{"name": "find", "description": description, "parameters": parameters}]
        )
        record(machine)
        return now(machine, lesson)

    lesson = shared_tool_lesson(machine, 15)
    release("string", "The id.")
    for _ in range(12):
        record(machine, shown=[lesson], calls=[fails("find", "not found", id="zz")])
    assert release("string", "The order's id.").status == "retired"
    changed = release("integer", "The order's id.")
    assert (changed.status, changed.confidence) == ("active", 0.5)
    assert machine.learnings.confidence_history(lesson.id)[-1].event == "schema changed"
    assert not machine.learnings.evidence(lesson.id)


def test_a_restored_lesson_is_not_retired_again_by_old_runs(machine):
    lesson = machine.learnings.add("Be brief.")
    for _ in range(10):
        record(machine, reward=1)
        old = record(machine, shown=[lesson], reward=0)
    assert now(machine, lesson).status == "retired"
    machine.learnings.restore(lesson.id)
    machine.reward(0.1, trace_id=old.id)
    record(machine, reward=1)
    assert (now(machine, lesson).status, now(machine, lesson).confidence) == ("active", 0.5)


def test_a_holdout_gives_a_lift_that_the_report_shows(machine):
    lesson = machine.learnings.add("Be brief.")
    assert machine.learnings.lift(lesson.id) is None
    for number in range(200):
        if number % 5:
            record(machine, shown=[lesson], reward=float(number % 20 > 2))
        else:
            record(machine, withheld=[lesson], reward=float(number % 20 == 0))
    machine.flush()
    lift = machine.learnings.lift(lesson.id)
    assert 0 < lift.low < lift.estimate == pytest.approx(0.875 - 0.25)
    [row] = machine.report().lessons
    assert (row.shown, row.withheld, row.outcome, row.baseline, row.lift) == (160, 40, 0.875, 0.25, lift)
    assert machine.learnings.get(lesson.id).evidence == only_lesson(machine).evidence == row
    assert str(lift) in str(machine.report())


def test_a_settled_lesson_is_seldom_rewritten(machine):
    lesson = machine.learnings.add("Be brief.")
    for _ in range(100):
        record(machine, reward=0.5)
        machine.reward(1, trace_id=record(machine, shown=[lesson]).id)
    assert len(machine.learnings.confidence_history(lesson.id)) < 15


def test_running_sums_equal_a_recount_after_any_mix_of_rewards(machine):
    draw = random.Random(4)
    record(machine, calls=[works("find")], reward=1)
    lessons = [
        shared_tool_lesson(machine),
        machine.learnings.add("Be brief."),
        reflect(machine, "ann", "Ask.").record,
    ]
    lessons.append(machine.learnings.add("Look it up.", tool="find"))
    runs = machine.traces.list()
    for _ in range(120):
        who = {"user": draw.choice(["ann", "bob"]), "thread": f"t{draw.randrange(20)}"}
        selected = draw.sample(lessons, draw.randrange(5))
        withheld = [each for each in selected if each is not lessons[2] and draw.random() < 0.3]
        shown = [each for each in selected if each not in withheld]
        calls = draw.choice([[], [works("find")], [fails("find", "not found", id="e1")]])
        runs.append(record(machine, shown=shown, withheld=withheld, calls=calls, **who))
        past = draw.choice(runs)
        target = draw.choice([{"trace_id": past.id}, {"thread_id": past.thread_id, "user_id": past.user_id}])
        machine.reward(draw.randrange(5) / 4, **target)
    machine.flush()

    kept = internals.tallies(machine)
    internals.learn_again(machine, machine.traces.list(limit=200))
    assert internals.tallies(machine) == kept
    internals.recount(machine)
    assert internals.tallies(machine) == pytest.approx(kept)


def test_the_report_follows_rewards_and_tool_errors_over_time(machine):
    start = datetime(2025, 3, 3, 12, tzinfo=UTC)
    for day, score, call in ((0, 0, fails("find", "no")), (0, 0.5, works("pay")), (30, 1, works("find"))):
        record(machine, calls=[call], reward=score, started_at=start + timedelta(days=day))
    machine.flush()
    report = machine.report()
    assert (report.runs, report.reward, report.error_rate) == (3, 0.5, 1 / 3)
    assert [(each.start.month, each.reward, each.error_rate) for each in report.days] == [
        (3, 0.25, 0.5),
        (4, 1, 0),
    ]
    assert [(tool.name, [day.error_rate for day in tool.days]) for tool in report.tools] == [
        ("find", [1, 0]),
        ("pay", [0]),
    ]
    assert "Tool calls: 3, of which 1 failed (33.3%)" in str(report)


def test_the_learning_curve_has_groups_of_equal_size_however_close_the_runs(machine):
    for number in range(10):
        record(machine, reward=float(number > 2))
    assert [(each.runs, each.reward) for each in machine.report().periods] == [(3, 0), (3, 1), (4, 1)]


def test_an_empty_store_has_a_report(machine):
    assert str(machine.report()).startswith("Runs: 0")


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.97])
def test_a_lesson_that_changes_nothing_is_rarely_retired_however_often_it_is_checked(rate):
    retired = 0
    for seed in range(60):
        draw, arms = random.Random(seed), [Tally(), Tally()]
        for _ in range(300):
            arms[draw.random() < 0.2] += tally([float(draw.random() < rate)])
            if statistics.hurts(*arms, alike=True):
                retired += 1
                break
    assert retired <= 2


outcomes = st.lists(st.floats(0, 1), min_size=1, max_size=30).map(tally)


@settings(derandomize=True, deadline=None)
@given(outcomes, outcomes)
def test_the_interval_holds_its_estimate_and_is_symmetric(shown, without):
    lift, mirrored = statistics.lift(shown, without), statistics.lift(without, shown)
    assert -1 <= lift.low <= lift.estimate <= lift.high <= 1
    assert mirrored.high == pytest.approx(-lift.low)
    assert 0 <= statistics.confidence(shown, without) <= 1


@pytest.mark.parametrize("rate", [0.5, 0.9, 1])
def test_a_lesson_that_changes_nothing_does_not_end_up_trusted(rate):
    trusted = 0
    for seed in range(200):
        draw = random.Random(seed)
        arms = [tally(float(draw.random() < rate) for _ in range(threads)) for threads in (160, 40)]
        trusted += statistics.confidence(*arms) > 0.8
    assert trusted <= 6


def test_a_lesson_loses_its_credit_when_the_agent_does_as_well_without_it(machine):
    lesson = machine.learnings.add("Be brief.")
    for _ in range(10):
        record(machine, shown=[lesson], reward=1)
    assert 0.5 < now(machine, lesson).confidence <= 0.55
    for _ in range(10):
        record(machine, reward=1)
    assert now(machine, lesson).confidence < 0.5
