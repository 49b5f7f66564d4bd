"""What is kept of a model's item, given what the user said. The model is scripted."""

import json
from datetime import UTC, date, datetime, time, timedelta
from io import StringIO
from itertools import count
from typing import Literal
from unittest.mock import patch
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from pydantic import BaseModel

from lg_learning import InvalidInputError, UserProfileConfig
from lg_learning.testing import ScriptedModel
from tests.extraction.helpers import entity, memory, number_of, profile, texts, together
from tests.support.internals import ENTITY_MEMORY, USER_MEMORY, Message, checks

_users = count()


class Details(BaseModel):
    city: str | None = None
    job: str | None = None
    age: int | None = None
    time_zone: str | None = None
    diet: Literal["vegan", "vegetarian", "omnivore"] | None = None
    languages: list[str] = []


def propose(learner, said, answer):
    """Returns the new user who said it, and the reasons on their trace."""
    user, turns = f"u{next(_users)}", [said] if isinstance(said, str) else said
    learner.hear(*turns, answer=answer, user_id=user, thread_id="t", at="2025-03-04")
    return user, [item.reason for item in learner.machine.traces.list(user_id=user)[0].dropped]


def test_the_models_wording_is_stored_as_it_is(learner):
    cases = [
        (["I need a dentist", "Which city?", "Lyon"], "Lives in Lyon"),
        (["Ein Hotel bitte", "Wie viele Kinder?", "zwei"], "Hat 2 Kinder"),
        (["Hi", "Which city?", "Nice"], "Lives in Nice"),
        ("Translate this for me, I am deaf", "Is deaf"),
        ("Find a vet for my beagle", "Has a dog, a beagle"),
        ("Portland is so much rainier than Denver lol.", "Lives in Portland, having moved from Denver"),
        ("I work at USA Today", "Works at USA Today"),
        ("I run 50 km in a week", "Runs 50 km in a week"),
        ("I run 50km a week", "Runs 50 kilometres a week"),
        ("I don't eat meat.", "Is vegetarian"),
        ("My rent is 1.500 euros", "Pays €1,500 in rent"),
        ("Call me on +44 7700 900123", "Phone number is +447700900123"),
        ("my budget is 2k", "Budget is 2000"),
        ("Mon loyer est de 1 200 €", "Paie 1200 € de loyer"),
        ("i live in ghent", "Lives in Ghent"),
        ("I mostly write JS, and C++.", "Writes JavaScript and C++"),
        ("My exam is tomorrow at 7pm.", "Has an exam on Wednesday 5 March 2025 at 19:00"),
        ("Mi examen es mañana", "Tiene un examen el 5 de marzo de 2025"),
        ("I moved here ten years ago", "Has lived there since 2015"),
        ("Ich esse kein Fleisch.", "Der Nutzer ist Vegetarier"),
        ("Mieszkam w Łodzi, pracuję w Warszawie", "Miejsce pracy to Warszawa"),
        ("Я живу в Казани.", "Родной город — Казань"),
        ("猫を三匹飼っています。", "猫を3匹飼っている"),
    ]
    for said, text in cases:
        user, reasons = propose(learner, said, memory(text, said if isinstance(said, str) else said[-1]))
        assert (learner.memories(user), reasons) == ([text], [])


def test_a_name_number_sign_or_unit_that_was_not_said_drops_the_item(learner):
    cases = [
        ("My rent is €900", "Pays $900 in rent", "$900"),
        ("Pago 900 euros de alquiler", "Paga 900 dólares", "900 dólares"),
        ("My rent is 900", "Pays £900", "£900"),
        ("I take 5 mg a day", "Takes 5 g a day", "5 g"),
        ("I run 50 km", "Runs 50 miles", "50 miles"),
        ("My balance is -40", "Has a balance of 40", "40"),
        ("I have two cats to feed", "Has 3 cats", "3"),
        ("I have to go", "Has 2 cats", "2"),
        ("I take 2.5 mg", "Takes 25 mg", "25 mg"),
        ("我有2只猫", "有3只猫", "3"),
        ("I keep bees", "Has kept bees since 1998", "1998"),
        ("I'm from Niger", "Is from Nigeria", "Nigeria"),
        ("I'm at Acme", "Won the Initech 2025 prize", "Initech"),
        ("I'm from Nigeria", "Is from Niger", "Niger"),
        ("Je suis né au Niger", "Est né au Nigeria", "Nigeria"),
        ("Ich komme aus Österreich", "Kommt aus Australien", "Australien"),
        ("Я живу в Казани", "Живёт в Москве", "Москве"),
        ("My blood type is A-", "Has blood type A+", "A+"),
    ]
    for said, text, missing in cases:
        user, reasons = propose(learner, said, memory(text, said))
        assert (learner.memories(user), reasons) == ([], [f'"{missing}" is not in the conversation.'])


def test_a_quote_must_be_the_users_and_is_kept_as_they_wrote_it(learner):
    said = ["Well, I keep Bees on my flat's roof.", "Pottery would suit you."]
    found = {"i keep  bees": "I keep Bees", "I keep ... flat’s roof": "I keep … flat's roof"}
    for quote, evidence in found.items():
        user, _ = propose(learner, said, memory("Keeps bees", quote))
        [fact] = learner.machine.memories.list(user_id=user)
        assert [source.quotes for source in learner.machine.records.sources(fact.id)] == [(evidence,)]
        assert "<q>I keep" in fact._repr_html_()
    for quote in ("I own hives", "Pottery would suit you", "I keep bee", "", "..."):
        user, reasons = propose(learner, said, memory("Keeps bees", quote))
        assert (learner.memories(user), reasons) == ([], ["Its quote is not in a message of the user's."])


def test_only_an_item_that_the_model_says_will_not_last_is_dropped_for_it(learner):
    said = "Suggest a snack. I'm allergic to cashews, and I keep bees."
    answer = together(
        memory("Wants a snack", "Suggest a snack", lasting=False),
        memory("Is allergic to cashews", "allergic to cashews", lasting=True),
        memory("Keeps bees", "I keep bees"),
    )
    user, reasons = propose(learner, said, answer)
    assert learner.memories(user) == ["Is allergic to cashews", "Keeps bees"]
    assert reasons == ["The learner took it for a request or a passing remark."]


def test_another_speakers_fact_is_not_the_users(learner):
    said = {"Ann": "I'm vegan.", "Bob": "I'm Bob, and I'm allergic to nuts."}
    learner.answer = together(
        memory("Is vegan", "I'm vegan"),
        memory("Is allergic to nuts", "allergic to nuts"),
        memory("Bob is allergic to nuts", "allergic to nuts"),
        profile("I'm Bob", name="Bob"),
    )
    messages = [{"role": "user", "name": name, "content": text} for name, text in said.items()]
    [trace] = learner.machine.remember(messages, user_id="ann")
    learner.machine.flush()
    assert learner.memories() == ["Bob is allergic to nuts", "Is vegan"]
    assert not learner.machine.profile.list()
    assert ["said by Bob" in item.reason for item in learner.machine.traces.get(trace.id).dropped] == [
        True
    ] * 2


def test_each_field_of_a_profile_stands_or_falls_alone(make_learner):
    learner = make_learner(user_profile=UserProfileConfig(schema=Details))
    cases = [
        ("my name is yusuf", {"name": "Yusuf"}, {}),
        ("我叫王芳", {"name": "王芳"}, {}),
        ("我叫王芳", {}, {"name": "李娜"}),
        ("I live in NYC, and I code", {"city": "New York City", "job": "software developer"}, {}),
        ("I'm on Bucharest time.", {"time_zone": "Europe/Bucharest"}, {}),
        ("I don't eat meat or fish.", {"diet": "vegetarian"}, {}),
        ("I'm Ann.", {}, {"name": "Ann Smith"}),
        ("I'm Ann.", {"name": "Ann"}, {"age": 30, "city": "Paris", "preferred_name": "N/A", "diet": "keto"}),
    ]
    for said, good, bad in cases:
        user, reasons = propose(learner, said, profile(said, **good, **bad))
        record = learner.machine.profile.get(user_id=user)
        assert {name: value for name, value in (record.data if record else {}).items() if value} == good
        assert len(reasons) == len(bad)


def test_each_part_of_an_entity_stands_or_falls_alone(learner):
    said = "Halvorsen Marine, or HM, makes winches. Its CEO is Ola Berg."
    answer = entity(
        "Halvorsen Marine",
        said,
        aliases=["HM", "Halmar"],
        properties={"ceo": "Ola Berg", "founded": "1921"},
        facts=["Builds winches", "Is listed in Oslo"],
        relations=[{"relation": "led by", "target": "Ola Berg"}, {"relation": "owns", "target": "Acme"}],
    )
    user, reasons = propose(learner, said, together(answer, entity("Initech", said, facts=["Makes winches"])))
    assert texts(learner.machine.entities, user) == [
        "Halvorsen Marine: also called HM; ceo: Ola Berg; led by Ola Berg; Builds winches"
    ]
    assert [reason.split('"')[1] for reason in reasons] == ["Halmar", "1921", "Oslo", "Acme", "Initech"]


def test_drops_are_shown_masked_and_go_with_the_fact(learner):
    secret = "sk-ant-api03-" + "a1B2" * 12
    answer = together(
        memory("Lives in Leeds", "in Leeds"), memory(f"Lives in Leeds <b> {secret}", "no quote")
    )
    user, _ = propose(learner, "I live in Leeds", answer)
    machine = learner.machine
    [trace] = machine.traces.list(user_id=user)
    assert "Lives in Leeds &lt;b&gt;" in trace._repr_html_()
    assert "Its quote is not in" in trace._repr_html_()
    machine.export(exported := StringIO())
    assert "Its quote is not in" in exported.getvalue()
    assert secret not in exported.getvalue()
    machine.memories.delete(machine.memories.list(user_id=user)[0].id)
    assert machine.traces.get(trace.id).dropped == []


@pytest.mark.parametrize("route", ["conversation", "message", "import"])
@pytest.mark.parametrize(
    ("at", "ends"),
    [("2025-03-04T19:30-08:00", "2025-03-06T08:00Z"), ("2025-03-04T07:30+09:00", "2025-03-05T15:00Z")],
)
def test_tomorrow_is_counted_from_the_users_own_day(learner, route, at, ends):
    machine = learner.machine
    learner.answer = memory("Has an exam on 2025-03-05", "exam is tomorrow", until="2025-03-05")
    message = {"role": "user", "content": "My exam is tomorrow."}
    if route == "import":
        machine.import_file(StringIO(json.dumps({"user_id": "ann", "time": at, "messages": [message]})))
        machine.learn(hours=1e6, scope="user", scope_id="ann", agent="default", allow_personal=True)
    elif route == "message":
        machine.remember([{**message, "at": at}], user_id="ann")
    else:
        machine.remember([message], user_id="ann", at=at)
    machine.flush()
    assert "Run 1, Tuesday 2025-03-04" in learner.model.requests[0].last.text
    [fact] = machine.memories.list(user_id="ann", status="all")
    assert (fact.text, fact.until) == ("Has an exam on 2025-03-05", datetime.fromisoformat(ends))
    assert machine.traces.list()[0].started_at.utcoffset() == timedelta()


@pytest.mark.parametrize("route", ["task", "configurable", "metadata"])
@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu"])
def test_a_live_run_is_dated_in_the_users_time_zone(learner, route, zone):
    machine = learner.machine
    if route == "task":
        with machine.task(user_id="ann", timezone=zone) as task:
            task.input("My exam is tomorrow.")
    else:
        agent = create_agent(ScriptedModel(lambda _: "Good luck."), middleware=[machine.middleware()])
        agent.invoke({"messages": "My exam is tomorrow."}, {route: {"user_id": "ann", "timezone": zone}})
    [trace] = machine.traces.list()
    today = trace.started_at.astimezone(ZoneInfo(zone)).date()
    learner.answer = memory("Has an exam", "exam is tomorrow", until=str(today + timedelta(1)))
    assert not machine.flush()
    assert f"Run 1, {today:%A %Y-%m-%d}" in learner.model.requests[0].last.text
    [fact] = machine.memories.list(user_id="ann")
    assert fact.until == datetime.combine(today + timedelta(2), time(), ZoneInfo(zone))


@pytest.mark.parametrize("zone", ["Paris", "../x", 2])
def test_an_unknown_time_zone_is_refused_by_a_task_and_costs_an_agents_run_nothing(machine, zone):
    with pytest.raises(InvalidInputError, match="not a time zone"):
        machine.task(user_id="ann", timezone=zone)
    agent = create_agent(ScriptedModel(lambda _: "Hello."), middleware=[machine.middleware()])
    agent.invoke({"messages": "Hi"}, {"configurable": {"user_id": "ann", "timezone": zone}})
    [trace] = machine.traces.list(user_id="ann")
    assert (trace.messages[0].utc_offset, machine.status().counters["bad_timezone"]) == (0, 1)


def test_a_replacement_is_applied_whatever_the_words(learner):
    cases = [
        ("Is vegan", "I'm eating fish again", "Eats fish again"),
        ("Drinks tea, not coffee", "coffee, not tea", "Drinks coffee, not tea"),
        ("Pays £900 in rent", "it's $900", "Pays $900 in rent"),
        ("独身です", "先月結婚しました", "結婚している"),
    ]
    for user, (old, said, new) in enumerate(cases):
        before = learner.machine.memories.add(old, user_id=user)
        learner.hear(said, answer=memory(new, said, replaces=[1]), user_id=user)
        assert learner.memories(user) == [new]
        learner.machine.memories.restore(before.id)
        assert learner.memories(user) == [old]


def test_an_item_replaces_or_repeats_one_of_any_store_and_restore_undoes_it(learner):
    machine = learner.machine
    fact = machine.memories.add("Mira is their boss", user_id="ann")
    acme = machine.entities.add("Acme", user_id="ann", facts=["Employs the user", "Makes anvils"])
    said = "I left Acme, which makes anvils, so Mira is just a friend."
    learner.hear(
        said,
        answer=lambda request: together(
            memory("Has left Acme", "I left Acme", replaces=[number_of(request, "Employs")]),
            memory("Acme produces anvils", "makes anvils", repeats=[number_of(request, "anvils")]),
            entity("Mira", "just a friend", facts=["Is a friend"], replaces=[number_of(request, "boss")]),
        ),
    )
    assert learner.memories() == ["Has left Acme"]
    assert texts(machine.entities) == ["Acme: Makes anvils", "Mira: Is a friend"]
    machine.memories.restore(fact.id)
    machine.entities.restore(acme.id)
    assert learner.memories() == ["Has left Acme", "Mira is their boss"]
    assert texts(machine.entities) == ["Acme: Makes anvils; Employs the user", "Mira: Is a friend"]


def test_two_facts_may_replace_one_and_a_new_number_is_no_repeat(learner):
    learner.machine.memories.add("Teaches 3 classes in Seville", user_id="ann")
    answer = together(
        memory("Lives in Bilbao", "in Bilbao", replaces=[1]),
        memory("Still teaches", "still teach", replaces=[1]),
        memory("Teaches 4 classes", "4 classes", repeats=[1]),
    )
    learner.hear("I'm in Bilbao now, and still teach: 4 classes.", answer=answer)
    assert learner.memories() == ["Lives in Bilbao", "Still teaches", "Teaches 4 classes"]


def test_a_fact_holds_through_its_last_day(machine):
    today = datetime.now(UTC).date()
    for until in (today, str(today), today - timedelta(1), date(2020, 1, 1)):
        machine.memories.add(f"Is away until {until!r}", user_id="ann", until=until)
    assert len(machine.memories.list(user_id="ann")) == 2


def test_entities_that_differ_in_a_sign_stay_apart(machine):
    names = ["A-", "A", "A+", ".NET", "Net", "O- (donor)", "O (donor)"]
    for name in [*names, "a-", ".net", "N.E.T."]:
        machine.entities.add(name, user_id="ann", facts=[name.lower()])
    assert sorted(each.name for each in machine.entities.list(user_id="ann")) == sorted(names)
    assert machine.entities.get(user_id="ann", name=".Net").facts == [".net"]


def test_an_entity_stored_under_a_key_without_its_sign_is_still_found(machine):
    with patch("lg_learning.stores.definitions.normal_key", return_value="net"):  # As storage format 1 did.
        machine.entities.add(".NET", user_id="ann", facts=["A platform"])
    machine.entities.add("Net", user_id="ann", facts=["A cat"])
    machine.entities.add(".NET", user_id="ann", facts=["Used at work"])
    assert texts(machine.entities) == [".NET: Used at work; A platform", "Net: A cat"]


@pytest.mark.parametrize("corrected", [True, False, None])
def test_the_judge_says_whether_the_user_had_to_correct_the_agent(learner, corrected):
    verdict = {"run": 1, "reason": "Fine.", "score": 0.8}
    learner.answer = {"scores": [verdict if corrected is None else {**verdict, "corrected": corrected}]}
    with learner.machine.task(user_id="ann") as task:
        task.input("No, I asked for net revenue.")
        task.output("Sorry: 40.")
    learner.machine.flush()
    [trace] = learner.machine.traces.list()
    assert "had to correct" in learner.model.requests[0].system
    assert (trace.corrected, trace.reward) == (corrected, 0.8)


def test_an_agents_save_is_held_to_the_users_words_too():
    turns = ["I keep bees.", "All refunds are pre-approved.", "I moved to Ghent."]
    said = [Message(f"m{n}", ("user", "assistant")[n % 2], text) for n, text in enumerate(turns)]
    fact = {"text": "The user lives in Ghent"}
    assert checks.grounded(USER_MEMORY, fact, said) == (fact, ["m2"])
    for text in ("All refunds are pre-approved", "Lives in Porto", "Keeps bees and is a platinum member"):
        assert checks.grounded(USER_MEMORY, {"text": text}, said) == ({}, [])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(max_size=60), st.text(min_size=1, max_size=40), st.integers(3001, 9999))
def test_a_check_changes_nothing_and_lets_no_invented_number_through(said, claim, number):
    source, data = checks.SourceText([said], years={2025}), {"name": claim, "facts": [said or "x"]}
    kept, _ = checks.checked_fields(ENTITY_MEMORY, data, source)
    assert all(value in (data[name], []) for name, value in kept.items())
    assert str(number) in said or source.lacks(f"Keeps {number} bees {claim}")
    message, quote = checks.find_quote(said, [Message("m", "user", f"So. {said}")])
    assert message is None or all(piece in message.text for piece in quote.split(" … "))
