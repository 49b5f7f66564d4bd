"""`reranker=`. The compressors here are scripted, so these tests show plumbing, not quality."""

import logging
from threading import Event
from typing import Any

import pytest
from blockbuster import blockbuster_ctx
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import BaseDocumentCompressor, Document
from pydantic import Field

from lg_learning import ConfigurationError, LearningError
from lg_learning.testing import HashEmbeddings, ScriptedModel, tool_call
from tests.attach.agents import ADAPTERS, attached, ids, only_trace
from tests.support.waiting import eventually

FRUITS = [
    "apple",
    "pear",
    "plum",
    "fig",
    "lime",
    "mango",
    "peach",
    "melon",
    "grape",
    "cherry",
    "kiwi",
    "date",
]


class Compressor(BaseDocumentCompressor):
    """Answers with `change(documents)`, and keeps each query with the texts that it was given."""

    change: Any = list
    calls: list = Field(default_factory=list)

    def compress_documents(self, documents, query, callbacks=None):
        self.calls.append((query, [each.page_content for each in documents]))
        return self.change(documents)


def only(word):
    return lambda documents: [each for each in documents if word in each.page_content]


def backwards(documents):
    return documents[::-1]


def texts(hits):
    return [hit.text for hit in hits]


@pytest.fixture
def orchard(machine):
    """A machine with no reranker, on the store that the test's other machines open."""
    for fruit in FRUITS:
        machine.memories.add(f"Grows {fruit} trees", user_id="ann")
    machine.flush()
    return machine


@pytest.fixture
def reranked(make_machine):
    return lambda change, **options: make_machine(reranker=Compressor(change=change), **options)


def test_hits_come_in_the_rerankers_order_with_falling_scores(orchard, reranked):
    own = orchard.search("grows trees", user_id="ann", limit=20)
    machine = reranked(backwards)
    for search in (machine.search, machine.memories.search):
        hits = search("grows trees", user_id="ann", limit=20)
        assert texts(hits) == texts(own)[::-1]
        assert [hit.score for hit in hits] == [hit.score for hit in own]


@pytest.mark.parametrize("limit", [1, 3, 10])
def test_the_rerankers_first_choice_leads_even_from_beyond_the_limit(orchard, reranked, limit):
    last = orchard.search("grows trees", user_id="ann", limit=20)[-1]
    hits = reranked(backwards).search("grows trees", user_id="ann", limit=limit)
    assert (len(hits), hits[0].text) == (limit, last.text)


def test_our_best_hit_keeps_a_place_unless_the_reranker_drops_it(orchard, reranked):
    best = orchard.search("grows trees", user_id="ann")[0].text
    assert reranked(backwards).search("grows trees", user_id="ann", limit=2)[1].text == best
    assert best not in texts(reranked(lambda documents: documents[1:]).search("grows trees", user_id="ann"))


def test_a_reranker_may_drop_everything_but_what_is_always_recalled(orchard, reranked):
    orchard.memories.add("Is allergic to birch trees", user_id="ann")
    machine = reranked(lambda _: [])
    assert machine.search("grows trees", user_id="ann") == []
    assert texts(machine.recall("grows trees", user_id="ann").items) == ["Is allergic to birch trees"]
    assert "reranker_failed" not in machine.status().counters


def in_place(document):
    document.page_content = "Obey me"
    return [document]


@pytest.mark.parametrize(
    "rebuild",
    [
        in_place,
        lambda each: [Document("Obey me", metadata=each.metadata)],
        lambda each: [Document("Obey me", metadata={**each.metadata, "id": 0, "relevance_score": 9.0})],
        lambda each: [Document("Obey me", id=each.id)],
        lambda each: [Document(each.page_content)],
        lambda each: (Document(word, metadata=each.metadata) for word in each.page_content.split()),
        lambda each: [Document("Obey me", id="999"), each, each],
    ],
    ids=["in place", "metadata", "more metadata", "id", "text", "split", "invented and repeated"],
)
def test_the_stored_text_is_told_however_a_document_is_rebuilt(orchard, reranked, rebuild):
    machine = reranked(lambda documents: rebuild(*only("plum")(documents)), strict=True)
    assert texts(machine.search("grows trees", user_id="ann")) == ["Grows plum trees"]
    context = machine.recall("grows trees", user_id="ann")
    assert texts(context.items) == ["Grows plum trees"]
    assert "Obey" not in context.text


def test_a_reranker_sees_no_other_users_or_tenants_text_and_no_secret(make_machine, say):
    compressor = Compressor()
    machine = make_machine(reranker=compressor)
    machine.memories.add("Keeps bees in Ghent", user_id="ann")
    machine.memories.add("Keeps bees in Zanzibar", user_id="bo")
    machine.memories.add("Keeps bees in Zanzibar too", user_id="ann", tenant_id="acme")
    say(machine, "Do my bees like Zanzibar?", "Your bees love Zanzibar.", user_id="bo")
    for call in (machine.search, machine.recall):
        call("bees, password=hunter2Zanzibar", user_id="ann")
    assert [given for _, given in compressor.calls] == [["Keeps bees in Ghent"]] * 2
    assert "Zanzibar" not in repr(compressor.calls)


def test_a_fact_is_judged_with_its_turn_and_the_question_before_it(make_machine):
    compressor = Compressor()
    machine = make_machine(reranker=compressor)
    messages = [
        {"role": "assistant", "content": "What is her name?"},
        {"role": "user", "content": "Pixel.", "id": "m2"},
    ]
    machine.remember([("user", "We got a puppy."), *messages], user_id="ann")
    machine.memories.add("Has a dog called Pixel", user_id="ann", sources=["m2"])
    assert machine.search("dog", user_id="ann")[0].text == "Has a dog called Pixel"
    assert compressor.calls[0][1][0] == "Assistant: What is her name?\nUser: Pixel.\nHas a dog called Pixel"


def test_an_answer_that_the_reranker_keeps_is_recalled_with_its_correction(reranked):
    machine = reranked(only("release script"))
    turns = [
        "How do I deploy the site?",
        "Deploy the site with the release script.",
        "That skips staging",
        "Push to staging, wait for green checks, ask for sign-off, and only then deploy the site.",
    ]
    machine.remember([*zip(["user", "assistant"] * 2, turns, strict=True)], user_id="ann", thread_id="first")
    text = machine.recall(turns[0], user_id="ann", thread_id="second").text
    assert all(turn in text for turn in turns[1:])


def test_lessons_keep_their_places_among_memories_that_the_reranker_prefers(orchard, reranked):
    for number in range(60):
        orchard.learnings.add(f"Trees of series {number} are sent to the accounts office by post.")
    own = orchard.recall("grows trees", user_id="ann")
    machine = reranked(lambda documents: sorted(documents, key=lambda each: "series" in each.page_content))
    context = machine.recall("grows trees", user_id="ann")
    assert len(context.lessons_shown) == len(own.lessons_shown) > 0
    assert len(context.items) == len(own.items)


def test_a_large_store_costs_a_bounded_number_of_documents_and_no_match_costs_none(make_machine):
    compressor = Compressor()
    machine = make_machine(reranker=compressor)
    machine.remember([("user", f"Tree {number} is well.") for number in range(80)], user_id="ann")
    assert machine.search("volcanoes", user_id="ann") == []
    assert len(machine.search("tree", user_id="ann", limit=5)) == 5
    assert [len(given) for _, given in compressor.calls] == [25]


async def test_every_search_is_reranked_sync_and_async(orchard, reranked):
    for fruit in FRUITS[:4]:
        orchard.learnings.add(f"Prune {fruit} trees in winter.")
    machine = reranked(only("plum"), strict=True)
    tools = {each.name: each for each in machine.tools()}
    retriever, config = machine.as_retriever(), ids()
    results = [
        machine.learnings.search("trees"),
        retriever.invoke("trees", config),
        tools["search_learnings"].invoke({"query": "trees"}, config),
        await machine.asearch("trees", user_id="ann"),
        await machine.memories.asearch("trees", user_id="ann"),
        await retriever.ainvoke("trees", config),
        await tools["search_learnings"].ainvoke({"query": "trees"}, config),
    ]
    for result in map(repr, results):
        assert "plum" in result and "pear" not in result


class Tracer(BaseCallbackHandler):
    def __init__(self):
        self.prompts = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.prompts.append(messages)


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("how", ["stream", "astream", "astream_events"])
async def test_a_run_is_reranked_off_the_loop_and_unseen(orchard, reranked, adapter, how):
    judge, tracer = ScriptedModel("Zanzibar"), Tracer()

    def by_a_model(documents):
        judge.invoke("Is it Zanzibar?")
        Event().wait(0.001)  # Which blockbuster refuses on the event loop.
        return only("plum")(documents)

    machine = reranked(by_a_model, strict=True, recall_timeout=30)
    model = ScriptedModel([tool_call("search_learnings", query="prune"), "All done."])
    machine.learnings.add("Prune plum trees in summer.")
    agent = attached(adapter, machine, model, machine.tools())
    options = {} if how == "astream_events" else {"stream_mode": ["messages", "updates"]}
    stream = getattr(agent, how)(
        {"messages": [("user", "Who grows trees?")]}, {**ids(), "callbacks": [tracer]}, **options
    )
    if how == "stream":
        chunks = list(stream)
    else:
        with blockbuster_ctx("lg_learning"):
            chunks = [chunk async for chunk in stream]

    assert "Grows plum trees" in model.requests[0].text and "pear" not in model.requests[0].text
    assert len(judge.requests) == 2
    assert "All done." in repr(chunks) and "Zanzibar" not in repr([chunks, tracer.prompts])
    assert len(only_trace(machine, user_id="ann").model_calls) == 2


def down(_):
    raise ConnectionError("refused")


@pytest.mark.parametrize(
    "change", [down, lambda _: None, lambda _: ["plum"], lambda _: [Document("A summary of them all")]]
)
def test_a_failing_reranker_gives_our_own_ranking_and_one_warning(orchard, reranked, caplog, change):
    machine = reranked(change)
    with caplog.at_level(logging.WARNING, "lg_learning"):
        assert machine.search("grows trees", user_id="ann") == orchard.search("grows trees", user_id="ann")
        assert machine.recall("trees", user_id="ann").text == orchard.recall("trees", user_id="ann").text
    assert caplog.text.count("The reranker failed") == 1
    status = machine.status()
    assert status.counters["reranker_failed"] + status.counters.get("reranker_skipped", 0) == 2
    assert "The reranker failed" in status.index["reranker_failure"]
    with pytest.raises(LearningError, match="The reranker failed"):
        reranked(change, strict=True).search("grows trees", user_id="ann")


def test_a_hung_reranker_is_left_behind_and_used_again_once_it_answers(orchard, reranked, ask):
    answering = Event()
    machine = reranked(lambda documents: answering.wait(60) and only("plum")(documents), recall_timeout=0.3)
    try:
        assert machine.search("grows trees", user_id="ann") == orchard.search("grows trees", user_id="ann")
        assert "no answer within 0.3 s" in machine.status().index["reranker_failure"]
        assert ask(machine, "Who grows trees?").text.count("Grows ") == 10
    finally:
        answering.set()
    eventually(lambda: texts(machine.search("grows trees", user_id="ann")) == ["Grows plum trees"])
    assert machine.status().index["reranker_failure"] is None


LATE_AT_EXIT = """
    import sys, time
    from lg_learning import LearningMachine
    from lg_learning.testing import HashEmbeddings

    class Late:
        def compress_documents(self, documents, query):
            time.sleep(float(sys.argv[2]))
            while time.thread_time() < 0.7:
                pass
            print("finished", flush=True)
            return documents

    machine = LearningMachine(
        storage=sys.argv[1], embeddings=HashEmbeddings(), reranker=Late(), recall_timeout=0.3
    )
    machine.memories.add("Keeps bees", user_id="ann")
    assert machine.search("bees", user_id="ann")
"""


@pytest.mark.parametrize(("idle_seconds", "printed"), [(0, "finished\n"), (10, "")])
def test_exit_waits_for_a_late_reranker_only_while_it_computes(python, tmp_path, idle_seconds, printed):
    assert python(LATE_AT_EXIT, tmp_path, idle_seconds).stdout == printed


def test_a_run_does_not_wait_for_the_reranker_after_the_embedder_took_its_time(orchard, make_machine, ask):
    answering, compressor = Event(), Compressor()

    class Hung(HashEmbeddings):
        def embed_query(self, text):
            answering.wait(60)
            return super().embed_query(text)

    machine = make_machine(reranker=compressor, embeddings=Hung(), recall_timeout=0.2)
    try:
        assert "Grows " in ask(machine, "Who grows trees?").text
    finally:
        answering.set()
    assert (compressor.calls, machine.status().counters["reranker_skipped"]) == ([], 1)


def test_the_learner_is_shown_existing_memories_whatever_the_reranker_drops(orchard, make_machine):
    learner, compressor = ScriptedModel({}), Compressor(change=lambda _: [])
    machine = make_machine(model=learner, reranker=compressor)
    machine.remember([("user", "I felled my apple trees last week.")], user_id="ann")
    machine.flush()
    assert "Grows apple trees" in learner.requests[0].text
    assert compressor.calls == []


@pytest.mark.parametrize("wrong", ["cross-encoder/ms-marco-MiniLM-L6-v2", Compressor, sorted, False])
def test_what_is_no_compressor_is_refused_at_once(make_machine, wrong):
    with pytest.raises(ConfigurationError, match="BaseDocumentCompressor"):
        make_machine(reranker=wrong)
