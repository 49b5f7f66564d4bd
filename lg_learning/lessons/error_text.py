"""Reads a tool's error: its kind, a short quote, the words that are the app's own, and if it is an outage."""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

import orjson
import regex

from lg_learning.text import values
from lg_learning.text.tokens import name_words
from lg_learning.text.truncation import truncate
from lg_learning.tracing.failures import EXIT_STATUS, LABEL, MESSAGE_KEYS
from lg_learning.types import ToolCall

GAP = "…"
"""Stands for words that were left out."""
_MESSAGE_CHARS = 600
_QUOTE_CHARS = 240
_KIND_WORDS = 8
_PASSAGE_WORDS = 3
"""Fewer words in a row are common to an error and a description by chance."""

# What LangGraph, pydantic and MCP servers put around an error.
_WRAPPER = re.compile(
    r"\AError (?:invoking|executing) tool '.*?' with kwargs .*? with error:\s*"
    r"|\AError (?:executing|calling) tool \S+: "
    r"|\s?Please fix (?:the error and try again|your mistakes)\.\s*\Z"
    r"|\s?\[type=\w+, input_value=.*?, input_type=\w+\]"
    r"|For further information visit \S+",
    re.S,
)
_EXCEPTION_REPR = re.compile(r"(\w+(?:Error|Exception))\((['\"])(.*)\2\)", re.S)
_PLAIN_LABEL = re.compile(r"\A(?:(?:error|exception|valueerror|runtimeerror|toolexception)\s*:\s*)+", re.I)
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(?:[ \t].*\n)*(.+)", re.M)
_DIAGNOSTIC = re.compile(r"(?:error|exception|fatal|panic)(?:\[\w+\]| \w*\d)?:|^E {3}", re.I)
_STREAM_TAG = re.compile(r"^\[stderr\] ?", re.M)
_ADDRESS = regex.compile(
    r"(?<![\w.+-])(?:[a-z][\w+.-]*://[^\s\"'<>]*[^\s\"'<>.,;)]|[\w.+-]+@[\w-]+(?:\.[\w-]+)*"
    r"|(?:\d{1,3}\.){3}\d{1,3}(?::\d+)?|\+\d[\d ()-]{6,}\d"
    # With no scheme, a host is told from `table.column` or a file by a path, a port or a common ending.
    r"|(?:[\w-]+\.)+(?:[a-z]{2,}/\S*|(?:com|org|net|io|dev|app|ai|co|example|internal|local)\b(?::\d+)?))"
    r"|(?<![\w.+-])www\.\S+",
    regex.I | regex.ASCII,
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:[-./@+'’][^\W{_UNSPACED}]+)*")
_QUOTED = re.compile(r"(?<![A-Za-z0-9])['\"`‘“„«「]([^'\"`’”“»」]*)['\"`’”“»」](?![A-Za-z0-9])")
_ACTIVITY = re.compile(r"\A(?:error|failed|an error)\b[^:]{0,40}: ", re.I)
"""An opening such as "Error executing query:", which all of a tool's messages share."""
_CLAUSE_END = re.compile(r"[.:;!?](?:\s|\Z)|[。：；(\[{]")
_OUTAGE = re.compile(
    r"timed?[ _-]?out|deadline[ _]exceeded|rate[ _-]?limit|too[ _]?many[ _]?(?:requests|connections)|throttl"
    r"|temporar(?:il)?y[ _](?:un|fail|err|down|out|off|iss|prob|glitch)"
    r"|transient|overloaded|deadlock"
    r"|(?:service|server|backend|upstream|system|database|api)[ _]?(?:is )?"
    r"(?:currently )?(?:unavailable|busy|down)"
    r"|(?:try again|retry)[ _-](?:later|shortly|soon|after \d|in (?:\d|a ))"
    r"|bad[ _]?gateway|internal[ _]?server[ _]?error"
    r"|connect(?:ion)?[ _]?(?:was )?(?:error|reset|refused|aborted|closed|lost|failed)"
    r"|(?:could not|failed to|unable to) connect"
    r"|network[ _]?(?:is )?(?:error|unreachable)|broken[ _]?pipe|econn|database is locked|name resolution"
    r"|under maintenance|quota exceeded|resource[ _]?exhausted"
    # A bare number is a status only if no word follows it, unlike in "500 characters is the maximum".
    r"|\b(?:http(?:/[\d.]+)?|status|code|error|returned)\W{1,4}(?:408|429|50[0234]|529)\b(?! [a-z]+s\b)"
    r"|\A(?:\w+: )?(?:408|429|50[0234]|529)(?: server error|\Z|:| -)",
    re.I,
)
_ABOUT_AN_ARGUMENT = r"{0}(?=\W*(?:must|should|is|input|too|cannot)\b)|(?:invalid|unknown|bad)\b.*?{0}"
"""As in "timeout must be below 30"."""
_UNKNOWN_TOOL = re.compile(
    r"is not a valid tool|\b(?:unknown|no such) tool\b|\btool \S+ (?:not found|does not exist)", re.I
)


def message(call: ToolCall) -> str:
    """The part of the error that says what is wrong, on one line. It may hold anything, so never store it.

    A framework's wrapper, a traceback's frames, a test runner's rulers and a request's id are left out.
    """
    text = _PLAIN_LABEL.sub("", _WRAPPER.sub("", call.error or "").strip())
    if raised := _EXCEPTION_REPR.fullmatch(text):
        text = f"{raised[1]}: {raised[3]}".replace("\\'", "'").replace("\\n", "\n")
    text = _STREAM_TAG.sub("", _without_json(text))
    if exceptions := _TRACEBACK.findall(text):
        text = exceptions[-1]
    lines = [line for line in dict.fromkeys(text.splitlines()) if _WORD.search(line)]
    lines = [line for line in lines if not EXIT_STATUS.fullmatch(line)] or lines
    # A long log has its reason at the first diagnostic or, failing that, in its last lines.
    if len(text) > _QUOTE_CHARS:
        ending = max(len(lines) - 2, 0) if EXIT_STATUS.search(text) else 0
        lines = lines[next((at for at, line in enumerate(lines) if _DIAGNOSTIC.search(line)), ending) :]
    return _PLAIN_LABEL.sub("", " ".join(" ".join(lines).split()))[:_MESSAGE_CHARS]


def quote(call: ToolCall, tools: Collection[str] = ()) -> str:
    """A short quote of the error, for the user who met it or for a reviewer.

    It has no link, no address and no name of another of the agent's `tools`.
    """
    text = _ADDRESS.sub(GAP, message(call))
    for name in set(tools) - {call.name}:
        text = re.sub(values.whole(name), GAP, text, flags=re.I)
    return truncate(text, _QUOTE_CHARS)


def app_wording(call: ToolCall, tool: Mapping[str, Any] | None = None) -> str:
    """The words of the error that are provably the app's, with `GAP` for the rest. Empty if there are none.

    This is all of an error that other users may be told without a review. It holds no user's value, so it
    can be the key that votes are counted under.

    Args:
        call: The failed call. Its `error_spans` say what came from the tool's code.
        tool: The tool's entry in `AgentDefinition.tools`, whose description and schema are also proof.
    """
    error = call.error or ""
    text, position = "", 0
    for start, end in sorted([*call.error_spans, *(_documented(call, tool) if tool else ())]):
        if end > position:
            skipped = error[position:start]
            is_label = position == 0 and re.fullmatch(r"\w+: ", skipped)  # Such as the exception's class.
            text += ("" if is_label else _gap(skipped)) + error[max(start, position) : end]
            position = end
    text = _PLAIN_LABEL.sub("", " ".join((text + _gap(error[position:])).split()))
    words = _WORD.findall(LABEL.sub("", text))
    # A lone word that only the schema proves is an argument's name, which says nothing.
    from_code = "".join(error[start:end] for start, end in call.error_spans)
    is_only_a_name = len(words) == 1 and GAP in text and words[0].isidentifier() and words[0] not in from_code
    return truncate(text, _QUOTE_CHARS) if words and not is_only_a_name else ""


def kind(call: ToolCall) -> str:
    """A digest that is the same for one message of a tool, whoever met it and whatever values it holds.

    Group errors by it with a dict. It depends on this call alone, and holds none of the error's text.
    """
    wording = app_wording(call)
    words = _WORD.findall(wording)
    # As in "Query failed: …", where the message proper is another system's.
    only_introduces = len(words) <= _PASSAGE_WORDS and wording.endswith(f": {GAP}")
    return values.digest(*(words if words and not only_introduces else _fixed_words(call)))


def is_transient(call: ToolCall) -> bool:
    """Whether it is an outage, a timeout or a rate limit, which say nothing about the call."""
    text = message(call)
    for path, value in values.leaves(call.input):
        if isinstance(value, str) and _OUTAGE.search(value):
            text = text.replace(value, "")
        if _OUTAGE.search(key := values.last_key(path)):
            text = re.sub(_ABOUT_AN_ARGUMENT.format(re.escape(key)), "", text, flags=re.I)
    return bool(_OUTAGE.search(text))


def is_unknown_tool(call: ToolCall) -> bool:
    """Whether the model called a tool that does not exist."""
    error = call.error or ""
    return call.name in error and bool(_UNKNOWN_TOOL.search(error))


def _gap(skipped: str) -> str:
    """What stands for text that is not proven. The marks between two proven words stay."""
    if re.fullmatch(r"['\"`]?[,.:;]?\s*['\"`]?", skipped):
        return skipped
    before, after = re.match(r"[,.:;]?\s", skipped), skipped[-1].isspace()
    return f"{' ' if before else ''}{GAP}{' ' if after else ''}"


def _without_json(text: str) -> str:
    """The text with the JSON body that it ends in, if any, as statements. Messages come first."""
    opening = re.search(r"\{|\[\s*[{\"]", text)
    start = opening.start() if opening else len(text)
    try:
        body = values.snapshot(orjson.loads(text[start:]))
    except ValueError:
        return text
    fields: dict[str, list[str]] = {"": []}
    for path, value in values.leaves(body):
        key = values.last_key(path)
        if value not in (None, "", False) and name_words(key)[-1:] not in (["id"], ["timestamp"], ["time"]):
            fields.setdefault("" if key in MESSAGE_KEYS else key, []).append(str(value))
    messages = fields.pop("")
    return text[:start] + "; ".join(
        [*messages, *(f"{key}: {', '.join(said)}" for key, said in fields.items())]
    )


def _fixed_words(call: ToolCall) -> list[str]:
    """The first words of the message, without those that have the shape or the place of a value."""
    arguments = list(values.leaves(call.input))
    keys = {values.last_key(path) for path, _ in arguments}
    passed = sorted(
        {" ".join(str(value).split()) for _, value in arguments} - keys - {""}, key=len, reverse=True
    )
    text = _QUOTED.sub(lambda match: match[1] if match[1] in keys else GAP, _ADDRESS.sub(GAP, message(call)))
    for value in passed:
        if value in text:
            text = re.sub(values.whole(value), GAP, text)
    inside_arguments = {word for value in passed for word in _WORD.findall(value)} - keys

    fixed: list[str] = []
    for clause in _CLAUSE_END.split(_ACTIVITY.sub("", text)):
        words = _WORD.findall(clause)
        if len(words) == 1 and words[0] in inside_arguments:  # As in "python: not found".
            continue
        fixed += (word.casefold() for at, word in enumerate(words) if word in keys or not _is_value(word, at))
        # A clause that ends in a status or an argument's name only introduces the reason.
        introduces = bool(words) and (words[-1] in keys or bool(re.search(r"\b[45]\d\d\Z", clause)))
        if len(fixed) >= _PASSAGE_WORDS and not introduces:
            break
    return fixed[:_KIND_WORDS]


def _is_value(word: str, position: int) -> bool:
    """Whether the word is a number, an id, a path or, after a clause's first word, a proper name."""
    return bool(re.search(r"[\d./@]", word)) or (position > 0 and word[0].isupper())


def _documented(call: ToolCall, tool: Mapping[str, Any]) -> Iterator[tuple[int, int]]:
    """The spans of the error that the tool's description or schema holds.

    Ordinary words count only as a passage, in the description's own order, so that no new sentence can be
    put together from them. An argument's value never counts, since it is the user's.
    """
    error = call.error or ""
    passed = {" ".join(_WORD.findall(str(value).casefold())) for _, value in values.leaves(call.input)}
    found = list(_WORD.finditer(error))[:_MESSAGE_CHARS]
    words = [each[0].casefold() for each in found]
    schema = list(values.leaves(tool.get("parameters") or {}))
    texts = [str(tool.get("description") or ""), *(str(value) for _, value in schema)]
    documented = [word.casefold() for text in texts for word in (*_WORD.findall(text), "")]

    whole = len(_WORD.findall(message(call)))
    for start, _, size in SequenceMatcher(None, words, documented, autojunk=False).get_matching_blocks():
        passage = words[start : start + size]
        # In a script without spaces, a word is about two characters.
        length = sum(0.5 if len(word) == 1 and not word.isascii() else 1 for word in passage)
        is_echo = any(" ".join(passage) in value for value in passed)
        if (length >= _PASSAGE_WORDS or size == whole) and not is_echo:
            yield from (each.span() for each in found[start : start + size])

    parameters = {name for path, _ in schema for name in re.findall(r"properties\.([^.\[]+)", path)}
    # A parameter may be called `to` or `name`, so it counts only where the error sets it apart as a name.
    cited = {name for name in parameters if re.search(rf"(?:\A|[:;] |['\"`]){re.escape(name)}\b", error)}
    names = {name.casefold() for name in parameters if name in cited or "_" in name}
    names |= {word for word in documented if re.search(r"[\d_]", word)}
    # One allowed value may be somebody's choice. Several are the list of them.
    choices = {str(value).casefold() for path, value in schema if path.endswith("enum[]")}.intersection(words)
    names |= choices if len(choices) > 1 else set()
    yield from (
        each.span() for each, word in zip(found, words, strict=True) if word in names and word not in passed
    )
