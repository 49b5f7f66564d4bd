"""Every release opens what each earlier format wrote, and refuses what a later one did."""

import json
import shutil
from contextlib import closing

import pytest
from sqlalchemy import inspect, text

from lg_learning import FormatVersionError
from lg_learning.storage.sql.database import Database
from lg_learning.storage.sql.migrations import format_version
from tests.storage.stored_formats import HERE, contents, open_machine

pytestmark = pytest.mark.parametrize("version", range(1, format_version() + 1))


def copy_of(version, folder):
    shutil.copy(HERE / f"format_{version}" / "learning.db", folder)
    return folder


def assert_all_is_there_and_learning_goes_on(machine, version):
    assert contents(machine) == json.loads((HERE / f"format_{version}" / "contents.json").read_text())
    left = machine.flush()
    assert (left.pending, left.failed) == (0, 1)
    assert [record.text for record in machine.memories.list(user_id="u7")] == ["Has a pet called Rex7n1"]
    assert "Porto" in machine.search("Porto", user_id="u1")[0].text
    assert "upper case" in machine.recall(user_id="new", tools=["find_vet"]).text


def test_a_stored_database_opens(version, tmp_path):
    with open_machine(copy_of(version, tmp_path), record_only=True) as machine:
        assert_all_is_there_and_learning_goes_on(machine, version)


def test_a_stored_export_imports(version, storage):
    with open_machine(storage, record_only=True) as machine:
        machine.import_file(HERE / f"format_{version}" / "export.jsonl")
        assert_all_is_there_and_learning_goes_on(machine, version)


def test_a_migrated_database_has_the_schema_of_a_new_one(version, tmp_path):
    def schema_of(folder):
        with closing(Database(folder)) as db, db.read() as session:
            inspector = inspect(session.connection)
            indexes = session.run(text("SELECT name, sql FROM sqlite_master WHERE type = 'index'")).all()
            return dict(indexes) | {
                f"{table}.{each['name']}": (str(each["type"]), each["nullable"], each["primary_key"])
                for table in inspector.get_table_names()
                for each in inspector.get_columns(table)
            }

    assert schema_of(copy_of(version, tmp_path)) == schema_of(tmp_path / "new"), (
        "The schema has changed: add a step to MIGRATIONS. "
        "Then store the new format with `python -m tests.storage.stored_formats`."
    )


def test_a_newer_store_is_refused_for_reading_and_writing(version, make_machine):
    newer = make_machine(record_only=True)
    with newer._parts.db.write() as tx:
        tx.run(text(f"UPDATE lg_properties SET value = '{version + 100}' WHERE name = 'format_version'"))
    older = make_machine()

    for call in (older.memories.list, lambda: older.memories.add("Likes tea", user_id="ann")):
        with pytest.raises(FormatVersionError, match="Upgrade"):
            call()
    assert newer.memories.list() == []
