"""The names in a tool call's free text: SQL's tables and columns, a shell's programs, options and paths.

A name is told apart from a value by its place in the grammar. Where the grammar cannot tell, as with a file's
name, a word that the user said counts as a value.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, takewhile
from typing import TYPE_CHECKING, Literal, NamedTuple

from lg_learning.lessons.free_text import UNKNOWN
from lg_learning.text.tokens import describe, name_words, word_set
from lg_learning.text.values import last_key, leaves, mentions
from lg_learning.types import ToolCall

if TYPE_CHECKING:
    from lg_learning.lessons.sql_names import SqlNames

Language = Literal["sql", "shell", "other"]

_MAX_TEXT_CHARS = 8000
_MAX_NAME_CHARS = 80
_MAX_RESULT_CHARS = 20_000

# A call that worked vouches for a text only if the tool ran it. These words in a tool's or an argument's
# name say that it does.
_RUNS_COMMANDS = word_set("shell bash sh terminal command commands cmd")
_RUNS_CODE = word_set("sql db database query statement code script python repl expression filter jql cypher")
_STARTS_AS_SQL = re.compile(
    r"(?:\s|\(|--.*\n|/\*.*?\*/)*+"
    r"(?:select|with|insert|replace|update|delete|merge|create|alter|drop|desc|describe|show|pragma)\s",
    re.IGNORECASE,
)

_PROGRAM = re.compile(r"[\w./~-]*[^\W\d][\w.+-]*")
_OPTION = re.compile(r"(--[a-z][a-z-]*)(?:=.*)?|(-[A-Za-z]{1,3}|-[a-z]+)")
# Parts of one letter are left out, as in sed's s/old/new/ and /old/d.
_PATH = re.compile(r"(?:~|\.{0,2})(?:/[\w.-]{2,})+/?|(?!-)(?:[\w.-]{2,}/)+(?:[\w-]+\.[a-z]\w*)?")
_ASSIGNMENT = re.compile(r"\w+=")
_BEFORE_A_PROGRAM = word_set("do then else elif if while until time ! {")
# Only a list can tell a subcommand, as in `git status`, from a value, as in `grep status`.
_RUNNERS = word_set("bun bundle npm pdm pipenv pnpm poetry uv yarn")
_HAS_SUBCOMMANDS = _RUNNERS | word_set(
    "cargo docker dotnet gh git go gradle gradlew helm just kubectl make mvn pip rake terraform"
)
_SUBCOMMAND = re.compile(r"[a-z]+(?:[:_-][a-z]+)*")
_NO_PROGRAM = word_set("for case select function done fi esac echo printf cd export")

_QUOTED = re.compile(r"""(?s)("{3}|'{3}|["'`])(?:\\.|.)*?(?:\1|$)|\w+://\S+|(?:#|//)[^\n]*""")
_PROSE = re.compile(r"(?:\b[^\W\d_]+,? ){6}")
_USED_AS_NAME = re.compile(
    r"(?<![\w.@/-])(?<!def )(?<!class )\.?([^\W\d]\w*(?:\.[^\W\d]\w*)*)(?=\(|\s*\{|:[\w\"]|\s*[!<>=]?[<>=~])"
)
_ASSIGNED = re.compile(r"(?m)^\s*(?:(?:def|class|const|let|var|function) (\w+)|(\w+)\s*=(?!=))")


class Name(NamedTuple):
    """A name that a call used, such as a column, in its group, such as a table."""

    language: Language
    group: str
    member: str = ""

    @property
    def key(self) -> str:
        """What tells it from other names. SQL ignores letter case."""
        text = f"{self.group}\0{self.member}"
        return text.casefold() if self.language == "sql" else text


@dataclass
class FreeText:
    """An argument that a tool ran as a query, a command or code."""

    call: ToolCall
    text: str
    language: Language
    sql: "SqlNames | None" = None

    @cached_property
    def result(self) -> str:
        return describe(self.call.output)[:_MAX_RESULT_CHARS]

    @property
    def is_lookup(self) -> bool:
        """Whether it only reads a database's schema."""
        return self.sql is not None and self.sql.is_lookup


def code_arguments(call: ToolCall) -> Iterator[tuple[str, set[str], bool]]:
    """The texts that are named as code or commands, each with its name's words and whether it is alone."""
    texts = [(path, value) for path, value in leaves(call.input) if isinstance(value, str)]
    for path, text in texts:
        # The tool's name speaks for its only text.
        words = {*name_words(last_key(path)), *(name_words(call.name) if len(texts) == 1 else ())}
        if len(text) <= _MAX_TEXT_CHARS and not words.isdisjoint(_RUNS_CODE | _RUNS_COMMANDS):
            yield text, words, len(texts) == 1


def free_texts(call: ToolCall) -> Iterator[FreeText]:
    """The arguments of a call that are written in a language."""
    for text, words, is_alone in code_arguments(call):
        if _STARTS_AS_SQL.match(text):
            from lg_learning.lessons.sql_names import read_sql

            found = FreeText(call, text, "sql")
            found.sql = read_sql(text, found.result if call.error is None else "")
            # A tool that checks or formats a query gives it back, and has not run it.
            if found.sql and text.strip() not in found.result:
                yield found
        elif not words.isdisjoint(_RUNS_COMMANDS):
            if is_alone or " " in text:  # Beside other texts, one word is the name of an action.
                yield FreeText(call, text, "shell")
        elif _names_in_code(text):
            yield FreeText(call, text, "other")


def names_in(found: FreeText, run: Sequence[FreeText], said: str) -> list[Name]:
    """The names in one of a run's texts. `said` is what the user said."""
    said = said.casefold()
    if found.sql:
        names = _sql_names(found.sql, [each for each in run if each.call.error is None])
    elif found.language == "shell":
        names = [*_shell_names(found.text, said)]
    else:
        words = _names_in_code(found.text)
        names = [Name("other", word) for word in words if not mentions(said, word.casefold())]
    return [name for name in dict.fromkeys(names) if len(name.key) <= 2 * _MAX_NAME_CHARS]


def blamed(found: FreeText, names: Sequence[Name]) -> list[Name]:
    """Those of a text's names that its error complains of."""
    if found.language == "shell":
        # Programs begin a complaint with their name, even where a pipe hides their exit code.
        lines = (found.call.error or found.result).splitlines()
        failed = found.call.error is not None
        return [name for name in names if any(_complains_of(line, name, failed) for line in lines)]
    # Later lines tend to repeat the query, except in a traceback, which ends with its error.
    lines = (found.call.error or "").replace(found.text, "").strip().splitlines() or [""]
    error = (lines[0] if found.sql else lines[-1]).casefold()
    if "syntax" in error:  # It quotes the word at which parsing stopped.
        return []
    # Later sentences tend to suggest the names that exist.
    sentence = next((each for each in re.split(r"[.;?]\s", error) if UNKNOWN.search(each)), error)
    named = [
        name for name in names if mentions(sentence, (name.member or name.group).split(".")[-1].casefold())
    ]
    return [name for name in named if name.member] or named


def _complains_of(line: str, name: Name, failed: bool) -> bool:
    if not name.group:
        return f"{name.member}:" in line or (f"'{name.member}'" in line and ": " in line)
    program, *subcommands = name.group.split()
    if name.member:
        letter = name.member.lstrip("-")
        is_its_line = f"{program}: " in line or (bool(subcommands) and bool(UNKNOWN.search(line)))
        return is_its_line and (mentions(line, name.member) or f"'{letter}'" in line)
    # As in "No rule to make target 'lint'". A test that fails names its target too, but not in quotes.
    if failed and subcommands and re.search(rf"['\"`]{subcommands[-1]}['\"`]", line):
        return True
    # The shell puts its own name first.
    return f": {program}: " in line and not line.startswith(program)


def _sql_names(sql: "SqlNames", worked: Sequence[FreeText]) -> list[Name]:
    created = {table.casefold() for each in worked if each.sql for table in each.sql.created}
    tables = [table for table in sql.tables if table.casefold() not in created]
    names = [Name("sql", table) for table in tables]
    for column, candidates in sql.columns:
        if len(candidates) > 1:
            candidates = [table for table in candidates if _has_column(table, column, worked)][:1]
        names += [Name("sql", table, column) for table in candidates if table in tables]
    return names


def _has_column(table: str, column: str, worked: Sequence[FreeText]) -> bool:
    """Whether the run shows that the column is this table's: by another query, or by a description."""
    table, column = table.casefold(), column.casefold()
    for each in worked:
        if each.sql is None:
            continue
        if each.sql.is_lookup and [name.casefold() for name in each.sql.tables] == [table]:
            if mentions(each.result.casefold(), column):
                return True
        elif any(
            (name.casefold(), *map(str.casefold, of)) == (column, table) for name, of in each.sql.columns
        ):
            return True
    return False


def _shell_names(command: str, said: str) -> Iterator[Name]:
    """Programs with their options, and paths, which have no group."""
    lexer = shlex.shlex(command.partition("<<")[0].replace("\\\n", " "), punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        tokens = list(lexer)
    except ValueError:
        return
    for is_operator, group in groupby(tokens, lambda token: not token.strip("();|&\n")):
        words = [] if is_operator else list(group)
        while words and (words[0] in _BEFORE_A_PROGRAM or _ASSIGNMENT.match(words[0])):
            del words[0]
        if words and words[0] not in _NO_PROGRAM and _PROGRAM.fullmatch(words[0]) and words[0][0] != "-":
            yield from _command_names(words, said)


def _command_names(words: Sequence[str], said: str) -> Iterator[Name]:
    program = words[0]
    if "/" in program and _is_users_path(program, said):
        return
    length = _command_length(words)
    program = " ".join(words[:length])
    yield Name("shell", program)
    has_options = True
    for before, word in pairwise(words[length - 1 :]):
        option = _OPTION.fullmatch(word)
        # In -uann, a value is attached to the option.
        if option and has_options and not (len(word) > 4 and mentions(said, word[2:].casefold())):
            yield Name("shell", program, option[1] or option[2])
        elif _PATH.fullmatch(word) and ">" not in before and not _is_users_path(word, said):
            yield Name("shell", "", word.rstrip("/"))
        # What follows may be another program's options, as after `sudo` or `find -exec`.
        is_value = before.startswith("-") and "exec" not in before and program != "xargs"
        has_options &= not (word.isalpha() and not is_value) and word != "--"


def _command_length(words: Sequence[str]) -> int:
    """How many words name the command: 1 in `ls src`, 2 in `git add src` and 3 in `uv run pytest src`."""
    program, *rest = words[0].removeprefix("./"), *takewhile(_SUBCOMMAND.fullmatch, words[1:3])
    if program not in _HAS_SUBCOMMANDS or not rest:
        return 1
    return 1 + len(rest) if program in _RUNNERS and rest[0] in ("run", "exec") else 2


def _is_users_path(path: str, said: str) -> bool:
    parts = re.findall(r"[^\W_]{3,}", re.sub(r"\.\w+$", "", path).casefold())
    return path.casefold() in said or any(mentions(said, part) for part in parts)


def _names_in_code(text: str) -> list[str]:
    """The words outside quotes that are called, compared or given a value. Prose has none."""
    bare = _QUOTED.sub('""', text)
    if _PROSE.search(bare):
        return []
    defined = {"".join(groups) for groups in _ASSIGNED.findall(bare)} if "\n" in bare.strip() else set()
    names = []
    for name in _USED_AS_NAME.findall(bare):
        first, _, rest = name.partition(".")
        names.append(rest if first in defined else name)
    return [name for name in names if len(name) > 1]
