"""The help, and the pages that rest on it."""

import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command

from tests.cli import reference
from tests.support.internals import app

EXAMPLES = [
    line
    for page in ("cli.md", "data.md", "getting-started.md", "importing.md", "shipping.md", "tenants.md")
    for line in re.findall(
        r"^lg-learning ([^|#\n]*)", reference.PAGE.with_name(page).read_text(), re.MULTILINE
    )
]


def test_the_reference_is_the_help():
    assert reference.PAGE.read_text() == reference.render(), "Run `python -m tests.cli.reference`."


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_manuals_commands_parse(example):
    command, words = get_command(app), shlex.split(example)
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    assert command.name != "lg-learning"
    command.make_context(command.name, words)


@pytest.mark.folder_only
@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", "sqlalchemy pydantic numpy rich"),
        ("learn list", "langchain_core langgraph chromadb onnxruntime"),
    ],
)
def test_a_command_loads_no_library_that_it_does_not_need(machine, storage, command, unwanted):
    machine.learnings.add("Be brief.")
    arguments = [*command.split(), *(["--storage", str(storage)] if "list" in command else [])]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lg_learning", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert set(re.findall(r"\| +(\w+)", done.stderr)) & {"typer", *unwanted.split()} == {"typer"}
