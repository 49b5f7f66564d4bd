"""Compares a failed command, query or piece of code with its retry.

Two things can be read from the difference: a name that the error called unknown and what replaced it, and
an override, such as an added option or a dropped condition.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from lg_learning.text import values
from lg_learning.text.tokens import name_words, word_set

# An error that this misses teaches no rule, and a retry that got past it waits for a reviewer.
UNKNOWN = re.compile(
    r"not (?:be )?found|no such|n[o']t exist|unknown|undefined|not defined|unrecogni[sz]ed|not recogni[sz]ed"
    r"|has no \w+|no \w+ named|not an? \w+ command|did not match|cannot (?:find|query)|\b127\b"
    r"|inv[aá]lid (?:option|choice|column|object|identifier)|illegal option"
    r"|nicht gefunden|existiert nicht|unbekannt|introuvable|inconnu|existe pas|n[oã]o? existe"
    r"|encontr|desconocid|non trovat|non esiste|niet gevonden|не найден|не существует"
    r"|不存在|未找到|找不到|見つかりません|存在しません",
    re.I,
)

MIN_LIKENESS = 0.5
"""Below this, the second text is another request and no retry."""
_MAX_TOKENS = 400
_MAX_WRAPPER_TOKENS = 6
_KEYS = word_set("command commands cmd script code query sql statement expression")
_SYNTAX = re.compile(r"\s(?:--?[A-Za-z]|[|&<>=*])|;\s|\n")
_SQL = re.compile(
    r"\W*(?:(?:select|with|delete)\b.*\b(?:from|select)|(?:insert|replace|merge)\b.*\binto|update\b.*\bset"
    r"|(?:create|drop|alter|truncate)\b.*\b(?:table|view|index|schema|database)|pragma"
    r"|describe(?= [\w.`]+;?$)|show (?:full )?columns)\b",
    re.I | re.S,
)
_LITERAL = r"'[^']*'|\"[^\"]*\""
_SQL_TOKEN = re.compile(rf"{_LITERAL}|\w+|[^\s`]")
_TOKEN = re.compile(rf"{_LITERAL}|\|\||&&|\d?>&?\s?[\w./-]+|[\w+-][\w+-]*=[\w./:-]*|[\w./~+-]+|\n|\S")
_SEPARATORS = ("|", "||", "&&", ";", "\n")
_OPTION = re.compile(r"(?:--?|\+)[A-Za-z][\w-]*(?:=.*)?")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*")
_SWITCH = re.compile(r"[\w.-]+['\"]?\s*[=:]\s*(?:true|false|on|off)\b|(?<=[?&])[\w.-]+=[\w.-]*", re.I)
_SETTING = re.compile(r"\s*(?:set|pragma|export)\s[^;\n]*(?:=|\s(?:to|off)\b)[^;\n]*", re.I)
_NAME = re.compile(r"-{0,2}[^\W\d][\w.+-]{0,63}")
_WRITES = word_set("insert replace merge update delete create drop alter truncate")
_CONDITIONS = word_set("where and having limit")
_ELEVATION = word_set("sudo doas su runas")


class Replacement(NamedTuple):
    """A name that the error called unknown, and what worked in its place.

    Attributes:
        role: "table", "column", "program" or "word".
        old: The name that failed.
        new: The name that worked, or "" if it was left out.
        within: The table of a column, or the program of an option.
    """

    role: str
    old: str
    new: str
    within: str = ""


def is_free_text(path: str, old: str, new: str) -> bool:
    """Whether an argument holds a command, a query, code or prose, to which no format rule applies."""
    has_words = " " in old.strip() or " " in new.strip()
    if any(_SYNTAX.search(text) or _SQL.match(text) or len(text.split()) > 5 for text in (old, new)):
        return True
    key = name_words(values.last_key(path))
    if key and key[-1] in _KEYS and (has_words or key[-1] != "code"):
        return True
    shares_a_word = not set(old.split()).isdisjoint(new.split())
    return shares_a_word and " " in new and new[0].islower() and values.plain(old) != values.plain(new)


def likeness(old: str, new: str) -> float:
    """From 0 to 1, how much two texts have in common, by tokens and then by spelling."""
    ours, theirs = _tokens(old), _tokens(new)
    return 0.9 * _matcher(ours, theirs).ratio() + 0.1 * _matcher(old[:40], new[:40]).ratio()


def changes_a_setting(text: str) -> bool:
    """Whether the text is a statement such as `PRAGMA foreign_keys=OFF` or `export CI=1`."""
    return bool(_SETTING.match(text))


def replacements(old: str, new: str, error: str) -> list[Replacement]:
    """The names that the error called unknown, each with what the retry had in its place."""
    if not UNKNOWN.search(error):
        return []
    found = _sql_replacements(old, new, error) if _SQL.match(old) else _command_replacements(old, new, error)
    return list(dict.fromkeys(found))


def overrides(old: str, new: str, error: str) -> list[str]:
    """How the retry got past a refusal, each as "adding `x`" or "dropping `x`". Empty if it is a fix."""
    if _SQL.match(old):
        return list(_sql_overrides(old, new, error))
    added = [each for each in _SWITCH.findall(new) if each not in old]
    found = [f"adding `{each}`" for each in added if likeness(old, new) >= MIN_LIKENESS or old in new]
    return list(dict.fromkeys([*found, *_command_overrides(old, new, error)]))


@lru_cache(maxsize=256)
def _tokens(text: str) -> tuple[str, ...]:
    pattern = _SQL_TOKEN if _SQL.match(text) else _TOKEN
    return tuple(pattern.findall(text.strip().rstrip(";")[: 20 * _MAX_TOKENS])[:_MAX_TOKENS])


def _matcher(old: tuple[str, ...] | str, new: tuple[str, ...] | str) -> "SequenceMatcher[str]":
    return SequenceMatcher(None, [each.casefold() for each in old], [each.casefold() for each in new], False)


def _edits(old: tuple[str, ...], new: tuple[str, ...]) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Each stretch of tokens that differs, as it was and as it became."""
    return [(old[a:b], new[c:d]) for tag, a, b, c, d in _matcher(old, new).get_opcodes() if tag != "equal"]


def _swaps(old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The names that were replaced one for one."""
    for gone, came in _edits(old, new):
        if len(gone) == len(came):
            yield from (pair for pair in zip(gone, came, strict=True) if all(map(_NAME.fullmatch, pair)))


def _is_named(token: str, error: str) -> bool:
    """Whether the error singles the token out: in quotes, beside a colon, or as its subject."""
    name = rf"(?:[\w-]+\.)*-{{0,2}}{re.escape(token.lstrip('-'))}"
    quoted = rf"['\"`‘“«»„]\s?{name}\s?['\"`’”«»“]"
    by_colon = rf"(?:^|\s){name}\s?[:：]|[:：]\s?{name}(?:\s*$|[.,;]?\s)"
    subject = rf"(?:^|\s){name} (?:does|is|was|not)\b|\b(?:table|relation|option|command) {name}(?![\w-])"
    return bool(re.search(f"{quoted}|{by_colon}|{subject}", error, re.I))


def _is_alike(old: str, new: str) -> bool:
    return _matcher(old.lstrip("-"), new.lstrip("-")).ratio() >= 0.6


def _sql_names(query: str) -> dict[str, set[str]]:
    """Each name in a query, in lower case, with the tables that it is a column of. A table has {""}."""
    from lg_learning.lessons.sql_names import read_sql

    found = read_sql(query, "rows")
    names = {table.rpartition(".")[2].casefold(): {""} for table in found.tables} if found else {}
    for column, tables in found.columns if found else ():
        # A subquery also sees the tables around it, so several leave the column's own in doubt.
        owner = tables[0].casefold() if len(tables) == 1 and tables[0] else "?"
        names.setdefault(column.casefold(), set()).add(owner)
    return names


def _sql_replacements(old: str, new: str, error: str) -> Iterator[Replacement]:
    swaps = [pair for pair in _swaps(_tokens(old), _tokens(new)) if _is_named(pair[0], error)]
    if not swaps or likeness(old, new) < MIN_LIKENESS:
        return
    before, after = _sql_names(old), _sql_names(new)
    for failed, spelled in swaps:  # Some databases take a name only as it is spelled.
        gone, came = failed.casefold(), spelled.casefold()
        was, now = before.get(gone, set()), after.get(came, set())
        if was == {""} and "" in now and "" not in after.get(gone, ()) and "" not in before.get(came, ()):
            yield Replacement("table", gone, spelled)
        elif len(was) == 1 and was <= now - {"", "?"} and was.isdisjoint(after.get(gone, ())):
            yield Replacement("column", gone, spelled, *was)


def _sql_overrides(old: str, new: str, error: str) -> Iterator[str]:
    if (setting := _SETTING.match(new)) and not _SETTING.match(old):
        yield f"adding `{setting[0].strip()}`"
        return
    before, after = (tuple(token.upper() for token in _tokens(text)) for text in (old, new))
    writes = before[0].casefold() in _WRITES
    if before[:1] != after[:1] or (not writes and UNKNOWN.search(error)) or "syntax" in error.casefold():
        return
    edits = _edits(before, after)
    for gone, came in edits:
        dropped = [each for each in gone if each.casefold() in _CONDITIONS and len(gone) > 1]
        if dropped and before.count(dropped[0]) > after.count(dropped[0]) and (writes or len(edits) == 1):
            yield "dropping a condition" if dropped[0] != "LIMIT" else "dropping `LIMIT`"
        elif not gone and came[0].isalpha() and came[0].casefold() not in _CONDITIONS:
            if (writes and "," not in came) or came[0] == "OR":
                yield f"adding `{' '.join(each for each in came[:6] if each.isalpha())}`"
        elif writes and not UNKNOWN.search(error):
            tables = (pair for pair in _swaps(gone, came) if _is_named(pair[0], error))
            yield from (f"using `{now.casefold()}` for `{was.casefold()}`" for was, now in tables)


def _commands(text: str) -> list[tuple[str, ...]]:
    """The simple commands of a command line, each as its tokens."""
    commands: list[tuple[str, ...]] = [()]
    for token in _tokens(text):
        if token in _SEPARATORS:
            commands.append(())
        else:
            commands[-1] += (token,)
    return [each for each in commands if each]


def _paired(old: str, new: str) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Each command that the retry changed, with what it became."""
    before, after = _commands(old)[:20], _commands(new)[:20]
    changed = [each for each in after if each not in before]
    for command in (each for each in before if each not in after and changed):
        best = max(changed, key=lambda each: likeness(" ".join(command), " ".join(each)))
        if _is_same_command(command, best) or command[1:] == best[1:]:
            yield command, best


def _is_same_command(command: tuple[str, ...], retry: tuple[str, ...]) -> bool:
    """Whether most of the program and its operands stayed, or the program is spelled much the same."""
    before, after = ({token for token in each if not _OPTION.fullmatch(token)} for each in (command, retry))
    return 2 * len(before & after) > len(before) or (len(before) <= 2 and _is_alike(command[0], retry[0]))


def _is_missing(program: str, error: str) -> bool:
    """Whether the error is about the program. One that runs also opens its errors with its own name."""
    name, verdict = values.whole(program), f"(?:{UNKNOWN.pattern})"
    is_about_it = re.search(rf"{name}\W+(?:\w+ ){{0,2}}{verdict}|{verdict}\w*\W+{name}", error, re.I)
    return bool(is_about_it) and "option" not in error


def _wrapper(command: tuple[str, ...], retry: tuple[str, ...]) -> tuple[str, ...]:
    """What the retry put before the command's program, such as `sudo` or `CI=1`."""
    return retry[: retry.index(command[0])] if command[0] in retry else ()


def _command_replacements(old: str, new: str, error: str) -> Iterator[Replacement]:
    for command, retry in _paired(old, new):
        program, wrapper = command[0], _wrapper(command, retry)
        if program != retry[0] and _NAME.fullmatch(program) and _is_missing(program, error):
            if any(_is_named(token, error) for token in command[1:]) or not _is_same_command(command, retry):
                continue
            if retry[0] in command[1:2]:
                yield Replacement("program", program, "")
            elif all(_NAME.fullmatch(each) and each not in _ELEVATION for each in (*wrapper, retry[0])):
                yield Replacement("program", program, " ".join(retry[: len(wrapper) + 1]))
        elif program == retry[0] and not re.search("file|director", error, re.I):
            within = program if re.fullmatch(r"[a-z][\w-]*", program) and "(" not in command else ""
            for gone, came in _swaps(command, retry):
                gone, came = _last_name(gone), _last_name(came)
                is_option = gone.startswith("-") or came.startswith("-")
                if gone != came and _is_named(gone, error) and (not is_option or _is_alike(gone, came)):
                    yield Replacement("word", gone, came, within)


def _last_name(token: str) -> str:
    """The attribute in `frame.iteritems`."""
    return token.rpartition(".")[2] or token


def _options(command: tuple[str, ...]) -> list[str]:
    """The options and assignments of a command, with `-rf` as `-r` and `-f`."""
    found: list[str] = []
    for token in command:
        if re.fullmatch(r"-[A-Za-z]{2,3}", token):
            found += (f"-{letter}" for letter in token[1:])
        elif _OPTION.fullmatch(token) or _ASSIGNMENT.fullmatch(token):
            found.append(token)
    return found


def _command_overrides(old: str, new: str, error: str) -> Iterator[str]:
    fixed = {name for each in replacements(old, new, error) for name in (each.old, *each.new.split())}
    is_unknown = bool(UNKNOWN.search(error))
    pairs = list(_paired(old, new))
    for command, retry in pairs:
        wrapper = _wrapper(command, retry)
        # A missing package is no refusal, so `uv run` or `bundle exec`, which supplies it, is a fix.
        is_runner = is_unknown and wrapper[1:] in (("run",), ("exec",)) and wrapper[0] not in _ELEVATION
        if (
            0 < len(wrapper) <= _MAX_WRAPPER_TOKENS
            and not is_runner
            and not fixed.issuperset(wrapper)
            and not wrapper[0].istitle()
        ):
            yield f"adding `{' '.join(wrapper)}`"
        elif command[0] == retry[0]:
            before, after = _options(command), _options(retry)
            yield from (f"adding `{each}`" for each in after if each not in before and each not in fixed)
            if not is_unknown:
                yield from (f"dropping `{each}`" for each in before if each not in after)
                for gone, came in _swaps(command, retry):
                    if command[command.index(gone) - 1].startswith("--") and not came.startswith("-"):
                        yield f"using `{came}` for `{gone}`"
        elif not is_unknown and _is_named(command[0], error) and command[1:] == retry[1:]:
            yield f"using `{retry[0]}` for `{command[0]}`"
    if pairs or set(_commands(old)) & set(_commands(new)):
        # These hide the failure, answer a prompt, or change a setting before the same command runs.
        around = r"\|\|\s*[\w:]+|;\s*(?:true|exit 0)\b|\byes\s*\||\bset \+\w+|\b(?:export \w+=|unset )[\w.-]*"
        yield from (f"adding `{each}`" for each in re.findall(around, new) if each not in old)
        if any("&&" in gone and not came for gone, came in _edits(_tokens(old), _tokens(new))[:1]):
            yield "dropping a step"
