"""When reflection runs, what it is shown, and how its lessons are compared. The learner is scripted."""

import json
import re
from io import StringIO

import pytest

from lg_learning import ExtractionConfig

POLICY = " ".join(f"Rule {number}: a basic fare is never changed." for number in range(150))
RULE = "Leave refunded orders out of revenue."


def lesson(text=RULE):
    return {"learned_knowledge": [{"run": 1, "text": text}]}


def calling(query, result):
    call = {
        "id": query,
        "type": "function",
        "function": {"name": "sql", "arguments": json.dumps({"q": query})},
    }
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": query, "content": result},
    ]


def chat(objection="That counts refunded orders."):
    return [
        {"role": "system", "content": POLICY},
        {"role": "user", "content": "What was our revenue?"},
        *calling("select sum(total) from orders", "900"),
        {"role": "assistant", "content": "It was 900."},
        {"role": "user", "content": objection},
        *calling("select sum(total) from orders where kept", "700"),
        {"role": "assistant", "content": "It was 700."},
    ]


def recovery(request="Count the customers."):
    return [
        {"role": "user", "content": request},
        *calling("select count(*) from customers where is_active", "Error: no such column: is_active"),
        *calling("select count(*) from customers where deleted_at is null", "12"),
        {"role": "assistant", "content": "There are 12."},
    ]


def asked(learner, word="diagnosis"):
    return [each.last.text for each in learner.model.requests if f"{word}:" in each.system]


def written(learner, user):
    return [each.text for each in learner.machine.learnings.list(user_id=user) if each.origin == "reflection"]


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def work(learner, said, *, user="ann", thread="t", reward=None, **ids):
    with learner.machine.task(user_id=user, thread_id=thread, **ids) as task:
        task.input(said)
        task.tool("sql", {"q": "select revenue from orders"}, f"Result for {said}")
        task.output("Done.")
        if reward is not None:
            task.reward(reward)
    assert not learner.machine.flush()


def teach(learner, user, text, **verdict):
    """`verdict` has, for each relation, the words of the known lessons that stand in it."""

    def answer(request):
        if "matches:" not in request.system:
            return lesson(text)
        known = re.findall(r"^K(\d+) (.*)", request.last.text, re.MULTILINE)
        found = {name: [int(n) for n, line in known if words in line] for name, words in verdict.items()}
        return {"matches": [{"lesson": 1, **found}]}

    learner.answer = answer
    work(learner, f"Revenue without refunded orders, as in {text.lower()[:12]}", user=user, reward=0.0)


def test_a_late_reward_is_reflected_on_with_the_whole_thread_and_policy(learner):
    learner.machine.register_agent("default", POLICY, [{"name": "sql", "description": "Runs a query."}])
    for said in ("Change my fare", "Cambia mi vuelo", "Thank you"):
        work(learner, said)
    learner.machine.reward(0.0, thread_id="t", user_id="ann", reason="It changed a basic fare.")
    assert not learner.machine.flush()
    [request] = asked(learner)
    steps = ('"Change my fare', "Result for Change", '"Cambia', "Result for Cambia", '"Thank you')
    assert in_order(request, POLICY, "Runs a query.", *steps, "It changed a basic fare.")


@pytest.mark.parametrize("route", ["remember", "import"])
def test_a_conversation_held_elsewhere_is_shown_as_a_live_one(learner, route):
    if route == "remember":
        learner.machine.remember(chat(), user_id="ann", thread_id="t")
        learner.machine.reward(0.0, thread_id="t", user_id="ann")
    else:
        log = StringIO(json.dumps({"user_id": "ann", "reward": 0.0, "messages": chat()}))
        learner.machine.import_file(log, learn=True)
    assert not learner.machine.flush()
    [request] = asked(learner)
    assert in_order(
        request, POLICY, "our revenue?", "from orders", "was 900", "That counts", "kept", "was 700"
    )


TOOL = {"name": "sql", "description": "Runs a query."}


@pytest.mark.parametrize(
    "log",
    [
        {"messages": chat(), "tools": [{"type": "function", "function": TOOL}]},
        {"messages": chat()[1:], "system": [{"type": "text", "text": POLICY}], "tools": [TOOL]},
        {
            "conversations": [{"from": "human", "value": "Revenue?"}],
            "system": POLICY,
            "tools": json.dumps([TOOL]),
        },
    ],
    ids=["openai", "anthropic", "sharegpt"],
)
def test_the_prompt_and_tools_beside_a_logs_messages_are_its_policy(learner, log):
    file = StringIO(json.dumps({"user_id": "ann", "reward": 0.0, **log}))
    assert not learner.machine.import_file(file, learn=True).ignored_fields
    assert not learner.machine.flush()
    [request] = asked(learner)
    assert in_order(request, POLICY, "Runs a query.", "evenue?")


@pytest.mark.parametrize(
    ("messages", "corrected", "text"),
    [
        (chat(), True, RULE),
        (chat("Nein, ohne Erstattungen."), True, RULE),
        (recovery(), False, "Active customers are those whose deleted_at is null."),
    ],
)
def test_a_correction_or_a_recovery_teaches_though_the_score_is_good(learner, messages, corrected, text):
    learner.answer = {"scores": [{"run": 1, "score": 0.8, "corrected": corrected}], **lesson(text)}
    learner.machine.remember(messages, user_id="ann")
    assert not learner.machine.flush()
    assert (written(learner, "ann"), learner.count("reflections")) == ([text], 1)


@pytest.mark.parametrize(
    ("error", "reflections"),
    [("'DataFrame' object has no attribute 'append'", 1), ("This table is read-only", 0)],
)
def test_a_whole_rewrite_is_a_recovery_unless_it_follows_a_refusal(learner, error, reflections):
    failed = calling("df = df.append(row)", f"Error: {error}")
    rewritten = calling("df.loc[len(df.index)] = list(row.values())", "ok")
    learner.machine.remember([{"role": "user", "content": "Add it."}, *failed, *rewritten], user_id="ann")
    assert not learner.machine.flush()
    assert len(asked(learner)) == reflections


def test_a_failure_that_is_already_explained_costs_no_call(learner):
    for thread in ("a", "b"):
        learner.machine.remember(recovery(f"Count them for {thread}."), user_id="ann", thread_id=thread)
        assert not learner.machine.flush()
    by_rule = [*calling("ab-17", "Error: must be upper case"), *calling("AB-17", "Shipped")]
    learner.machine.remember([{"role": "user", "content": "Find it."}, *by_rule], user_id="bo")
    assert not learner.machine.flush()
    assert len(asked(learner)) == 1


def test_a_poor_reward_after_a_reflection_earns_one_more(learner):
    learner.machine.remember(recovery(), user_id="ann", thread_id="t")
    for score in (None, 0.1, 0.2):
        if score:
            learner.machine.reward(score, thread_id="t", user_id="ann")
        assert not learner.machine.flush()
    assert len(asked(learner)) == 2


def test_one_good_run_in_twenty_is_reflected_on(learner):
    for number in range(20):
        work(learner, f"Report {number}", thread=number, reward=1.0)
    assert len(asked(learner)) == 1


def test_reflections_are_capped_and_counted(make_learner):
    learner = make_learner(extraction=ExtractionConfig(daily_reflections=2))
    for user in ("ann", "bo", "cy"):
        work(learner, "Revenue?", user=user, reward=0.0)
    assert (len(asked(learner)), learner.count("reflections"), learner.count("reflections_skipped")) == (
        2,
        2,
        1,
    )


def test_the_contrasting_run_is_the_same_users_own(learner):
    work(learner, "Revenue for March", thread="own", reward=1.0)
    work(learner, "Revenue for April, says Bo", user="bo", reward=1.0)
    work(learner, "Revenue for April at Acme", tenant_id="acme", reward=1.0)
    work(learner, "Revenue for April", reward=0.0)
    [request] = asked(learner)
    assert ["for March" in request, "says Bo" in request, "Acme" in request] == [True, False, False]


def test_lessons_that_the_model_calls_the_same_are_shared_whole_and_recalled_for_any_request(learner):
    texts = [
        "Revenue is net of refunded orders. Filter on status.",
        "Do not count refunded orders in revenue. Sum only the rest.",
        "Leave refunded orders out of revenue. Check each row first.",
    ]
    for user, text in zip(("ann", "bo", "cy"), texts, strict=True):
        assert written(learner, "dee") == []
        teach(learner, user, text, same="refunded")
    [shared] = written(learner, "dee")
    assert shared in texts
    assert not [request for request in asked(learner) for text in texts if text in request]
    for question in ("How much did we make in the EU?", "¿Cuánto ganamos?"):
        assert shared in learner.machine.recall(question, user_id="dee").text


def test_lessons_that_the_model_tells_apart_are_no_votes_for_each_other(learner):
    for user, start in (("ann", "Always"), ("bo", "Please do"), ("cy", "Each time,")):
        teach(learner, user, f"{start} leave refunded orders out of revenue.")
    assert written(learner, "dee") == []


def test_a_contradiction_replaces_a_users_own_lesson_and_waits_if_it_opposes_a_shared_one(learner):
    opposite = "Keep refunded orders in revenue."
    teach(learner, "ann", RULE)
    teach(learner, "ann", opposite, contradicts="Leave")
    assert written(learner, "ann") == [opposite]
    learner.machine.learnings.add(RULE)
    teach(learner, "bo", opposite, contradicts="Leave")
    assert written(learner, "bo") == []
    assert [each.text for each in learner.machine.learnings.list(status="pending")] == [opposite]


def test_a_rejected_lesson_stays_refused_whatever_the_model_says(learner):
    teach(learner, "ann", RULE)
    [taught] = [each for each in learner.machine.learnings.list() if each.text == RULE]
    learner.machine.learnings.reject(taught.id)
    teach(learner, "bo", "Always leave the refunded orders out of revenue.")
    teach(learner, "cy", "Revenue is net of refunded orders.", same="Leave")
    assert written(learner, "bo") == written(learner, "cy") == []
    assert learner.count("dropped_lessons") == 2


def test_a_users_playbook_stays_short(learner):
    texts = [f"Check the {a}{b}ville orders for revenue." for a in "bcdfgh" for b in "aeio"]
    for text in texts:
        teach(learner, "ann", text)
    assert sorted(written(learner, "ann")) == texts[-20:]
