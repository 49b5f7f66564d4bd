"""The storage folder, and the format's version."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import text

from lg_learning import FormatVersionError, LearningMachine, StorageError
from tests.support.internals import migrations


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "learning.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def keep_a_fact(folder):
    with LearningMachine(storage=folder) as machine:
        machine.memories.add("Keeps bees", user_id="ann")


def test_a_new_folder_is_private_in_wal_mode_and_ignored_by_git(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    keep_a_fact(tmp_path / "data")

    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700
    assert sql(tmp_path / "data", "PRAGMA journal_mode") == [("wal",)]
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""


def test_a_folder_with_other_files_is_not_hidden_from_git(tmp_path):
    (tmp_path / "app.py").touch()
    keep_a_fact(tmp_path)

    assert not (tmp_path / ".gitignore").exists()
    assert (tmp_path / "learning.db").stat().st_mode & 0o777 == 0o600


def test_the_folder_can_come_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("LG_LEARNING_STORAGE", str(tmp_path / "from env?"))
    keep_a_fact(None)

    assert sql(tmp_path / "from env?", "SELECT text FROM lg_records") == [("Keeps bees",)]


def test_making_a_machine_creates_no_file_or_thread_and_imports_nothing_slow(tmp_path):
    script = """
import sys, threading
from lg_learning import LearningMachine
assert "extraction: off" in repr(LearningMachine())
assert threading.active_count() == 1
assert not {"langchain_core", "langgraph", "chromadb", "onnxruntime"} & set(sys.modules)
assert not {"sqlalchemy.dialects.postgresql", "lg_learning.io", "lg_learning.api.report"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

    assert list(tmp_path.iterdir()) == []


def test_migrations_run_in_order_once(tmp_path, monkeypatch):
    keep_a_fact(tmp_path)
    steps = [
        lambda db, mark=mark: db.execute(text(f"UPDATE lg_records SET text = text || '{mark}'"))
        for mark in "ab"
    ]
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, *steps])

    for _ in range(2):
        with LearningMachine(storage=tmp_path) as machine:
            assert [each.text for each in machine.memories.list()] == ["Keeps beesab"]


def test_a_migration_that_fails_changes_nothing(tmp_path, monkeypatch):
    keep_a_fact(tmp_path)
    steps = [lambda db, each=each: db.execute(text(each)) for each in ("DROP TABLE lg_records", "nonsense")]
    with monkeypatch.context() as patched:
        patched.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, *steps])
        with pytest.raises(StorageError):
            LearningMachine(storage=tmp_path).memories.list()

    assert LearningMachine(storage=tmp_path).memories.count() == 1


def test_a_newer_format_is_refused_and_left_untouched(tmp_path):
    keep_a_fact(tmp_path)
    sql(tmp_path, "UPDATE lg_properties SET value = '99' WHERE name = 'format_version'")
    before = (tmp_path / "learning.db").read_bytes()

    with pytest.raises(FormatVersionError, match="version 99"):
        LearningMachine(storage=tmp_path).memories.add("Likes tea", user_id="ann")
    assert (tmp_path / "learning.db").read_bytes() == before


def test_a_file_in_the_folders_place_is_named_as_the_cause(tmp_path):
    (tmp_path / "data").write_text("not a folder")

    with pytest.raises(StorageError, match="data"):
        LearningMachine(storage=tmp_path / "data").memories.list()
