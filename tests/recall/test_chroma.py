import shutil
import sys
from contextlib import closing
from threading import Event
from unittest.mock import Mock

import pytest

from lg_learning import ConfigurationError
from lg_learning.retrieval import chroma, index
from lg_learning.retrieval.chroma import ChromaIndex

embedded = pytest.mark.folder_only

OTHER_PROCESS = """
    import sys
    from lg_learning import LearningMachine
    from lg_learning.testing import HashEmbeddings

    machine = LearningMachine(storage=sys.argv[1], embeddings=HashEmbeddings())
"""


@pytest.fixture
def answered(monkeypatch):
    """For each search, whether Chroma answered it."""
    answers, nearest = [], ChromaIndex.nearest

    def spy(*args):
        found = nearest(*args)
        answers.append(found is not None)
        return found

    monkeypatch.setattr(ChromaIndex, "nearest", spy)
    return answers


@pytest.fixture
def taught(make_machine):
    def teach(count=3, **options):
        machine = make_machine(**{"recall_timeout": 20, **options})
        for number in range(count):
            machine.learnings.add(f"Lesson on topic{number}")
        machine.flush()
        return machine

    return teach


def best(machine, query):
    return machine.learnings.search(query)[0].text


def collections(machine):
    mirror = machine._recall_service._chroma
    prefix, generation = mirror._names()
    return [
        each
        for each in mirror.connection.client(generation).list_collections()
        if each.name.startswith(prefix)
    ]


def test_synced_lessons_are_found_through_chroma_and_leave_it_when_removed(taught, answered, tmp_path):
    machine, path = taught(), tmp_path / "lessons.yaml"
    for text in ("Lesson on parcels", "Lesson on refunds"):
        path.write_text(f"agent: default\ntenant: '*'\nlessons:\n- text: {text}\nformat: 1\n")
        machine.learnings.sync(path)
        machine.flush()
        assert machine.as_retriever().invoke(text)[0].page_content == text
    assert answered == [True, True]
    assert collections(machine)[0].count() == 4


@embedded
def test_chroma_holds_ids_vectors_and_owners_but_no_text(taught, storage, answered):
    machine = taught()
    machine.learnings.delete(machine.learnings.search("topic0")[0].id)
    machine.flush()
    [collection] = collections(machine)
    held = collection.get()
    assert sorted(map(int, held["ids"])) == sorted(each.id for each in machine.learnings.list())
    assert [[*each] for each in held["metadatas"]] == [["owner"]] * 2
    assert collection.configuration_json["hnsw"]["space"] == "cosine"
    assert answered == [True]
    assert not any(
        b"topic1" in each.read_bytes() for each in (storage / "chroma").rglob("*") if each.is_file()
    )


@embedded
def test_lessons_from_another_process_are_all_found_before_and_after_a_restart(
    taught, storage, python, answered
):
    machine = taught(1)
    writer = """
    for number in range(1, 201):
        machine.learnings.add(f"Lesson on topic{number}")
    machine.flush()
    print([(each.id, round(each.score, 4)) for each in machine.learnings.search("topic7 or topic150")])
    assert "chromadb" not in sys.modules
    """
    exactly = python(OTHER_PROCESS + writer, storage).stdout.strip()
    for _ in range(2):
        machine.flush()
        assert (
            str([(each.id, round(each.score, 4)) for each in machine.learnings.search("topic7 or topic150")])
            == exactly
        )
        assert len(machine.learnings.search("lesson", limit=500)) == collections(machine)[0].count() == 201
        machine.close()
        machine = taught(0)
    assert all(answered)


@embedded
def test_machines_of_one_process_share_the_folder(taught, answered):
    first, second = taught(), taught(agent="sales")
    assert best(first, "topic1") == "Lesson on topic1"
    first.close()
    assert best(second, "topic2") == "Lesson on topic2"
    assert answered == [True, True]


@embedded
def test_a_deleted_folder_is_rebuilt(taught, storage, answered):
    machine = taught()
    shutil.rmtree(storage / "chroma")
    assert best(machine, "topic1") == "Lesson on topic1"
    assert answered == [True]
    assert collections(machine)[0].count() == 3


@embedded
def test_chroma_comes_back_after_it_once_failed_to_start(taught, storage, answered, monkeypatch):
    def no_room(**_):
        raise OSError("No space left on device")

    machine = taught()
    shutil.rmtree(storage / "chroma")
    with monkeypatch.context() as patch:
        patch.setattr("chromadb_rust_bindings.Bindings", no_room)
        assert best(machine, "topic1") == "Lesson on topic1"
        assert "No space left" in machine.flush().index_failure

    assert machine.flush().index_failure is None
    assert best(machine, "topic1") == "Lesson on topic1"
    assert answered == [False, True]


@embedded
def test_a_step_that_is_overtaken_by_close_reports_no_failure(taught, monkeypatch, caplog):
    machine = taught()
    recaller = machine._recall_service
    monkeypatch.setattr(ChromaIndex, "usable", lambda _: True)  # As the step found it, just before.
    machine.close()

    assert not recaller.catch_up()
    assert "Chroma failed" not in caplog.text


@embedded
def test_a_damaged_folder_is_rebuilt(taught, storage):
    taught().close()
    [file] = (storage / "chroma").glob("*/chroma.sqlite3")
    file.write_bytes(b"not a database" * 1000)
    machine = taught(0)
    assert best(machine, "topic1") == "Lesson on topic1"
    machine.flush()
    assert collections(machine)[0].count() == 3


@embedded
def test_erasure_leaves_none_of_the_old_files_whoever_asks(taught, storage, python):
    machine = taught()
    for erase in (
        lambda: machine.forget(user_id="ann"),
        lambda: python(f"{OTHER_PROCESS}\n    machine.forget(user_id='ann')", storage),
    ):
        machine.memories.add("Keeps bees", user_id="ann")
        [old] = (storage / "chroma").iterdir()
        erase()
        machine.flush()
        assert not old.exists()
        assert collections(machine)[0].count() == 3


@pytest.mark.skipif(sys.platform == "win32", reason="There is no fork.")
@embedded
def test_a_forked_child_searches_exactly_and_leaves_chroma_to_its_parent(storage, python):
    forking = """
    import os, signal
    machine.learnings.add("Give cents.")
    machine.flush()
    if not os.fork():
        signal.alarm(60)
        machine.learnings.add("Give whole cents.")
        machine.flush()
        print(len(machine.learnings.search("cents")), flush=True)
        machine.close()
        os._exit(0)
    assert os.wait()[1] == 0
    print(len(machine.learnings.search("cents")), machine._recall_service._chroma.usable())
    """
    assert python(OTHER_PROCESS + forking, storage).stdout.split() == ["2", "2", "True"]


def test_past_the_limit_of_exact_search_recall_goes_through_chroma(taught, monkeypatch, answered):
    machine = taught(20, recall_tokens=200)  # Too few to be told them all.
    exactly = machine.recall("topic7").items[0]
    assert not answered
    monkeypatch.setattr(index, "MOST_SEARCHED_EXACTLY", 10)
    found = machine.recall("topic7").items[0]
    assert (found.id, found.score) == (exactly.id, pytest.approx(exactly.score))
    machine.learnings.add("Brand new advice")
    assert "similar meaning (1.00)" in machine.recall("Brand new advice").items[0].reason
    assert answered[0]
    monkeypatch.setattr(ChromaIndex, "usable", lambda _: False)
    assert "similar meaning (1.00)" in machine.recall("Lesson on topic7").items[0].reason


def test_a_lesson_that_left_its_scope_leaves_chroma(taught):
    machine = taught()
    with machine._db.write() as tx:
        tx.records.change(machine.learnings.list()[0], reach="owner", owner="user:ann")
    machine.flush()
    assert collections(machine)[0].count() == len(machine.learnings.search("lesson")) == 2


def test_a_server_that_lost_its_data_catches_up(taught, chroma_server, answered):
    machine = taught(chroma=chroma_server.url)
    [collection] = collections(machine)
    collection._client.delete_collection(collection.name)
    assert best(machine, "topic1") == "Lesson on topic1"
    assert answered == [True]
    assert collections(machine)[0].count() == 3


def test_a_client_that_hangs_costs_one_wait_and_no_answer(taught, tmp_path, answered, monkeypatch):
    import chromadb

    client = chromadb.PersistentClient(tmp_path / "theirs", chromadb.Settings(anonymized_telemetry=False))
    taught(chroma=client).close()
    machine, back = taught(0, chroma=client, recall_timeout=0.2), Event()
    with monkeypatch.context() as patch:
        patch.setattr(chromadb.Collection, "query", lambda *args, **options: back.wait(60) / 0)
        assert [best(machine, f"topic{n}") for n in range(3)] == [f"Lesson on topic{n}" for n in range(3)]
        assert answered == [False] * 3
        assert "no answer" in machine.status().index["chroma_failure"]
        back.set()
    machine.flush()
    assert machine.status().index["chroma_failure"] is None


@pytest.mark.parametrize(("most", "stated"), [(300, 5461), (100, 100)])
def test_requests_fit_a_servers_limits(taught, tmp_path, monkeypatch, most, stated):
    """Chroma Cloud's quota is 300 records a write and 300 results. A server may also state a batch size."""
    import chromadb

    def limit(name, size, most):
        method = getattr(chromadb.Collection, name)

        def limited(self, *args, **options):
            if size(*args, **options) > most:
                raise chromadb.errors.QuotaError(f"Quota exceeded in {name}")
            return method(self, *args, **options)

        monkeypatch.setattr(chromadb.Collection, name, limited)

    limit("upsert", lambda ids, *_: len(ids), most)
    limit("delete", len, most)
    limit("get", lambda limit, **_: limit, 300)
    limit("query", lambda *_, n_results, **__: n_results, 300)
    client = chromadb.PersistentClient(tmp_path / "theirs", chromadb.Settings(anonymized_telemetry=False))
    monkeypatch.setattr(client, "get_max_batch_size", lambda: stated)
    taught(320, record_only=True, chroma=client).close()

    machine = taught(0, chroma=client)
    [collection] = client.list_collections()
    assert collection.count() == len(machine.learnings.search("lesson", limit=400)) == 320
    machine.close()
    machine = taught(0, record_only=True, chroma=client)
    for lesson in machine.learnings.list(limit=310):
        machine.learnings.delete(lesson.id)
    assert machine.flush().index_failure is None
    assert collection.count() == 10


@pytest.mark.parametrize("chroma", ["localhost:8000", 8000])
def test_a_wrong_chroma_argument_is_refused(make_machine, chroma):
    with pytest.raises(ConfigurationError, match="chroma must be"):
        make_machine(chroma=chroma)


def test_chroma_still_has_the_private_registry_that_a_failed_start_is_removed_from(tmp_path):
    (tmp_path / "chroma.sqlite3").write_text("This is no database.")
    with pytest.raises(BaseException, match="not a database"):
        chroma._start_embedded(tmp_path)
    (tmp_path / "chroma.sqlite3").unlink()
    with closing(chroma._start_embedded(tmp_path)) as client:
        assert str(tmp_path) in chroma._running_systems(), "SharedSystemClient._identifier_to_system moved"
        assert client.count_collections() == 0


def test_without_that_registry_a_failed_start_raises_its_own_error(tmp_path, monkeypatch):
    monkeypatch.setattr("chromadb.PersistentClient", Mock(side_effect=OSError("The disk is full.")))
    monkeypatch.delattr("chromadb.api.shared_system_client.SharedSystemClient._identifier_to_system")
    with pytest.raises(OSError, match="disk is full"):
        chroma._start_embedded(tmp_path)
