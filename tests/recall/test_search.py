from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.runnables import RunnableLambda

from lg_learning import EntityMemoryConfig, LearningMode, UserMemoryConfig
from tests.support.internals import set_limit


def texts(hits):
    return [hit.text for hit in hits]


def test_money_back_finds_refunds_first_and_volcanoes_find_nothing(semantic):
    refunds = semantic.learnings.add("Check the currency before issuing a refund.")
    semantic.learnings.add("CSV exports need a header row.")
    semantic.learnings.add("Visitors park in lot B.")
    found = semantic.learnings.search("money back")
    assert found[0].id == refunds.id
    assert 1 >= found[0].score == max(each.score for each in found) > 0
    assert semantic.learnings.search("volcanoes") == []
    assert len(semantic.recall("volcanoes").lessons_shown) == 3  # So few lessons all fit.
    for number in range(60):
        semantic.learnings.add(f"Invoices of series {number} are sent to the accounts office by post.")
    assert semantic.recall("volcanoes").text == ""


def test_text_in_other_languages_is_found_and_shown_unescaped(semantic, say):
    say(semantic, "我对花生过敏", user_id="mei")
    for name in ("王芳", "李强"):
        semantic.entities.add(name, user_id="mei")
    semantic.memories.add("Föredrar fönsterplats på tåget", user_id="mei")
    assert "我对花生过敏" in semantic.search("花生", user_id="mei")[0].text
    assert semantic.search("李强", user_id="mei")[0].text == "李强"
    assert semantic.search("王芳的电话", user_id="mei")[0].text == "王芳"
    context = semantic.recall("FONSTERPLATS", user_id="mei").text
    assert "Föredrar fönsterplats på tåget" in context
    assert "我对花生过敏" in context


def test_an_id_outranks_its_neighbour(machine):
    for part in ("KX-411", "KX-410", "KX-412"):
        machine.memories.add(f"Ordered part {part}", user_id="ann")
    assert machine.search("kx410", user_id="ann")[0].text == "Ordered part KX-410"


def test_a_fact_and_its_turn_are_one_dated_hit(machine, say):
    say(machine, "I started keeping bees.", id="m1", at="2025-03-04")
    fact = machine.memories.add("Keeps bees", user_id="ann", sources=["m1"], at="2025-03-04")
    [hit] = machine.search("bees", user_id="ann")
    assert (hit.id, hit.kind, hit.text, hit.sources) == (fact.id, "user_memory", "Keeps bees", ["m1"])
    assert hit.at == datetime(2025, 3, 4, tzinfo=UTC)


def test_what_a_fact_left_out_of_its_turn_is_still_found(machine, say):
    say(machine, "I work as a nurse. My locker code is 4471.", id="m1")
    machine.memories.add("Works as a nurse", user_id="ann", sources=["m1"])
    [hit] = machine.search("locker code", user_id="ann")
    assert "4471" in hit.text


def test_an_answer_is_found_by_its_question_and_the_assistant_is_labelled(machine):
    machine.remember([("assistant", "Which country were you born in?"), ("user", "Sweden.")], user_id="ann")
    assert {*texts(machine.search("country born", user_id="ann"))} == {
        "Assistant: Which country were you born in?",
        "User: Sweden.",
    }


@pytest.mark.parametrize(
    ("query", "city"),
    [("conference in March", "Oslo"), ("conference on 9 June 2025", "Lyon"), ("conference in 2024", "Riga")],
)
def test_a_date_in_the_query_picks_the_turn(machine, say, query, city):
    for each, at in (
        ("Riga", "2024-10-01"),
        ("Oslo", "2025-03-04"),
        ("Lyon", "2025-06-10"),
        ("Bern", "2025-06-28"),
    ):
        say(machine, f"The conference was in {each}.", thread_id=each, at=at)
    assert city in machine.search(query, user_id="ann")[0].text


def test_a_named_speaker_picks_the_turn(machine):
    turns = [("user", "Ida", "I play the cello."), ("assistant", "Max", "I play the drums.")]
    machine.remember([{"role": r, "name": n, "content": text} for r, n, text in turns], user_id="ann")
    assert "cello" in machine.search("What does Ida play?", user_id="ann")[0].text
    assert "drums" in machine.search("What does Max play?", user_id="ann")[0].text


def test_of_a_long_turn_the_matching_part_is_shown_and_the_cut_is_marked(machine, say):
    log = "\n".join(f"line {n}: worker heartbeat received" for n in range(100))
    say(machine, f"{log}\nThe vault password hint is marmalade.\n{log}\nI'm on call on Fridays")
    for query, part in (("vault hint", "marmalade"), ("When am I on call?", "Fridays")):
        text = machine.search(query, user_id="ann")[0].text
        assert part in text
        assert "[…]" in text
        assert len(text) < 600


@pytest.mark.parametrize("how", ["supersede", "delete", "expire"])
def test_a_fact_that_no_longer_holds_takes_its_exchange_along(machine, say, monkeypatch, how):
    say(machine, "I am staying in Ghent.", "Enjoy Ghent!", id="m1")
    until = datetime.now(UTC) + timedelta(days=3)
    fact = machine.memories.add("Stays in Ghent", user_id="ann", sources=["m1"], until=until)
    assert len(machine.search("Ghent", user_id="ann")) == 2
    if how == "expire":
        monkeypatch.setattr("time.time", lambda: until.timestamp() + 1)
    elif how == "delete":
        machine.memories.delete(fact.id)
    else:
        machine.memories.supersede(fact.id, "Stays in Porto")
    assert not [text for text in texts(machine.search("staying in Ghent", user_id="ann")) if "Ghent" in text]


def test_turns_are_searchable_only_while_everything_may_be_remembered(make_machine, say):
    say(make_machine(), "I keep bees.")
    assert make_machine().search("bees", user_id="ann")
    assert not make_machine(user_memory=UserMemoryConfig(mode=LearningMode.AGENTIC)).search(
        "bees", user_id="ann"
    )
    assert not make_machine(user_memory=False).search("bees", user_id="ann")


def test_another_users_records_neither_show_nor_move_the_scores(machine):
    machine.memories.add("Has a client called Fernwick", user_id="ann")
    machine.flush()
    before = machine.search("Fernwick", user_id="ann")
    for number in range(5):
        machine.memories.add(f"Fernwick order {number}", user_id="anna")
    assert machine.search("Fernwick", user_id="ann") == before


@pytest.mark.parametrize("namespace", [None, "crm"])
def test_an_entity_brings_its_relations_in_both_directions(make_machine, namespace):
    machine = make_machine(embeddings=None, entity_memory=EntityMemoryConfig(namespace=namespace))
    owned = [{"relation": "owns", "target": "Petrel"}]
    machine.entities.add("Halvorsen Marine", aliases=["HM"], relations=owned, user_id="ann")
    machine.entities.add("Petrel", facts=["painted blue"], user_id="ann")
    machine.entities.add("Greta", relations=[{"relation": "audits", "target": "hm"}], user_id="ann")
    machine.entities.add("Zurich Dental", user_id="ann")
    context = machine.recall("Draft a polite note to Halvorsen Marine about the delay", user_id="ann")
    assert sorted(item.text.partition(":")[0] for item in context.items) == [
        "Greta",
        "Halvorsen Marine",
        "Petrel",
    ]
    assert bool(machine.search("Halvorsen", user_id="bob")) == bool(namespace)


def test_a_write_loads_only_its_own_rows(machine, make_machine):
    machine.remember([("user", f"Note number {n}.") for n in range(50)], user_id="ann")
    machine.flush()
    machine.search("note", user_id="ann")
    loaded = machine.status().index["rows_loaded"]
    make_machine().memories.add("Keeps bees", user_id="ann")
    assert machine.search("bees", user_id="ann")[0].text == "Keeps bees"
    assert machine.status().index["rows_loaded"] - loaded <= 2


def test_the_cache_is_bounded_and_a_dropped_user_is_loaded_again(machine, monkeypatch):
    set_limit(monkeypatch, "cache_bytes", 60_000)
    for user in [*range(20), 0]:
        machine.memories.add(f"Has locker {user}", user_id=user)
        assert texts(machine.search("locker", user_id=user)) == [f"Has locker {user}"]
    assert 0 < machine.status().index["cached_bytes"] <= 60_000


WORDS = st.lists(
    st.sampled_from(["bees", "cello", "Oslo", "rowing", "tea?", "KX-410"]), min_size=1, max_size=3
)
STEPS = st.lists(
    st.tuples(st.sampled_from(["say", "say", "add", "update", "delete", "restore"]), WORDS), max_size=14
)


@settings(derandomize=True, max_examples=15, deadline=None, suppress_health_check=list(HealthCheck))
@given(steps=STEPS)
def test_a_cache_that_followed_every_write_answers_as_a_fresh_one(
    machine, make_machine, say, monkeypatch, steps
):
    set_limit(monkeypatch, "unsorted_postings", 8)
    user, said = uuid4(), []
    for number, (step, words) in enumerate(steps):
        text = f"{' '.join(words)} {number}"
        facts = machine.memories.list(user_id=user, status="superseded" if step == "restore" else "active")
        if step == "say":
            said.append(f"m{number}")
            say(machine, text, f"Noted {words[0]} {number}", user_id=user, thread_id=len(words), id=said[-1])
        elif step == "add":
            machine.memories.add(text, user_id=user, sources=said[-len(words) :])
        elif facts and step == "update":
            machine.memories.update(facts[0].id, text)
        elif facts:
            getattr(machine.memories, step)(facts[0].id)
        machine.search("bees", user_id=user)

    def answer(asked):
        hits = asked.search("bees or tea in Oslo", user_id=user, limit=50)
        return sorted((hit.id, hit.text, pytest.approx(hit.score, abs=1e-4)) for hit in hits)

    followed = answer(machine)
    with make_machine() as fresh:
        assert [(*rest, score.expected) for *rest, score in answer(fresh)] == followed


async def test_the_retriever_serves_shared_lessons_and_those_of_the_runs_user(machine):
    machine.learnings.add("Refunds need the order number.")
    [save] = [tool for tool in machine.tools() if tool.name == "save_learning"]
    ann = {"configurable": {"user_id": "ann"}}
    save.invoke({"title": "Vouchers", "learning": "Refunds of vouchers go through finance."}, ann)
    retriever = machine.as_retriever()
    assert [each.page_content for each in retriever.invoke("refunds")] == ["Refunds need the order number."]
    assert len(await retriever.ainvoke("refunds", ann)) == 2
    assert len(RunnableLambda(lambda query: retriever.invoke(query)).invoke("refunds", ann)) == 2
    assert len(retriever.invoke("refunds", {"configurable": {"user_id": "bob"}})) == 1
    assert len(machine.as_retriever(user_id="ann", k=1).invoke("refunds of vouchers")) == 1


def test_a_name_that_fills_a_history_does_not_outweigh_what_is_asked(semantic, say):
    moods = ["asleep", "awake", "hungry", "bored", "happy", "grumpy", "quiet", "noisy", "sweet", "lazy"]
    for mood in moods:
        for day in ("again", "as usual", "as ever"):
            say(semantic, f"Bartholomew is {mood} {day}.", thread_id=f"{mood} {day}")
    for number in range(30):
        say(semantic, f"Invoice {number} went to the accounts office.", thread_id=f"invoice {number}")
    say(semantic, "The vet gave him penicillin.", thread_id="vet")
    semantic.flush()
    hits = semantic.search("Which antibiotics does Bartholomew take?", user_id="ann", limit=5)
    assert "User: The vet gave him penicillin." in texts(hits)  # By plain cosines, all 30 moods come first.
    assert semantic.recall("Write a poem on Bartholomew", user_id="ann").text.count("Bartholomew") == 10
