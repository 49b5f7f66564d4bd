"""What works here: the names that working queries, commands and code used."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lg_learning.lessons import error_text
from lg_learning.lessons.call_names import FreeText, Name, blamed, names_in
from lg_learning.lessons.sources.base import LessonProposal, LessonSource, Part, RunView, Withdrawal
from lg_learning.stores.definitions import Data
from lg_learning.types import NAMES

_MAX_CALLS = 60
_MAX_COLUMNS = 80
_MAX_LISTED = 25
_MAX_OPTIONS = 8
_TITLES = {"programs": "Programs and options", "paths": "Paths", "other": "Names"}


class WorkingNames(LessonSource):
    """Proposes a lesson for each table, so that a large schema can be told and updated a table at a time.

    A shell gets one lesson for its programs and one for its paths. Any other language gets one.
    """

    name = NAMES
    max_lessons = 500

    def propose(self, run: RunView) -> Iterator[LessonProposal | Withdrawal]:
        calls = [call for call in run.calls if call.skipped is None]
        texts = [found for call in calls[-_MAX_CALLS:] for found in run.texts(call)]
        if not texts:
            return
        said = "\n".join(each.text for trace in run.thread for each in trace.messages if each.role == "user")
        withheld = _brought_by_overrides(run, said)
        working: dict[tuple[str, str], Name] = {}
        failing: set[tuple[str, str]] = set()
        for found in texts:
            tool, names = found.call.name, names_in(found, texts, said)
            failed = found.call.error is not None
            wrong = [] if failed and error_text.is_transient(found.call) else blamed(found, names)
            for name in wrong:
                failing.add((tool, name.key))
                working.pop((tool, name.key), None)
            if not (failed or wrong):
                working |= {(tool, name.key): name for name in names if name.key not in withheld}
        for tool, key in sorted(failing - working.keys()):
            yield Withdrawal(topic=tool, key=key)
        lessons: dict[tuple[str, str], list[Part]] = defaultdict(list)
        for (tool, _), name in working.items():
            lessons[tool, _lesson_of(name)] += _parts(tool, name)
        for (tool, key), parts in lessons.items():
            yield LessonProposal(topic=tool, key=key, parts=parts)

    def write(self, parts: Sequence[Part], told: Sequence[Part]) -> Data | None:
        known = {part.key for part in told}
        # A spelling that enough users share takes the place of the name in lower case.
        spelled = {part.key: Name(*part.data["name"]) for part in (*parts, *told)}
        spelled |= {part.key: Name(*part.data["name"]) for part in (*told, *parts) if part.data["spelled"]}
        new = [name for key, name in spelled.items() if key not in known]
        if not new:
            return None
        tool, kind = parts[0].data["tool"], _lesson_of(new[0])
        if new[0].language == "sql":
            table = spelled.get(new[0]._replace(member="").key)
            return _table_lesson(tool, table.group, new, is_more=bool(told)) if table else None
        listed = _programs(new) if kind == "programs" else [name.member or name.group for name in new]
        text = f"{_TITLES[kind]} that have worked in {tool}: {', '.join(sorted(listed[:_MAX_LISTED]))}."
        return _fields(tool, text, _TITLES[kind].lower())


def _brought_by_overrides(run: RunView, said: str) -> set[str]:
    """The keys of the names that an override in the thread added to the calls before it."""
    if not run.overrides:
        return set()
    seen: set[str] = set()
    brought: set[str] = set()
    texts: list[FreeText] = [
        found for trace in run.thread for call in trace.tool_calls[-_MAX_CALLS:] for found in run.texts(call)
    ]
    overrides = set(map(id, run.overrides))
    last = max((at for at, found in enumerate(texts) if id(found.call) in overrides), default=-1)
    for found in texts[: last + 1]:
        if id(found.call) in overrides:
            brought |= {name.key for name in names_in(found, texts, said)} - seen
        elif found.call.error is not None:
            seen |= {name.key for name in names_in(found, texts, said)}
    return brought


def _lesson_of(name: Name) -> str:
    if name.language == "sql":
        return f"table {name.group.casefold()}"
    return "other" if name.language == "other" else "programs" if name.group else "paths"


def _parts(tool: str, name: Name) -> list[Part]:
    """A vote for the name. In SQL, users who spell it in another case vote for it too."""
    plain = Name("sql", name.group.lower(), name.member.lower()) if name.language == "sql" else name
    own = plain._replace(member=name.member) if name.member else name
    return [
        Part("name", name.key, {"tool": tool, "name": list(each), "spelled": each != plain})
        for each in dict.fromkeys([plain, own])
    ]


def _table_lesson(tool: str, table: str, names: Sequence[Name], *, is_more: bool) -> Data:
    columns = sorted([name.member for name in names if name.member][:_MAX_COLUMNS], key=str.casefold)
    listed = ", ".join(f'"{column}"' if " " in column else column for column in columns)
    table = f'"{table}"' if " " in table else table
    if not columns:
        said = f"One of the tables is {table}."
    elif is_more:
        said = f"The table {table} also has the columns {listed}."
    else:
        # If the list reads as the whole schema, a model forces every question onto it, and so learns no more.
        said = f"One of the tables is {table}({listed}, ...)"
    return _fields(tool, f"When calling {tool}: {said}", f"table {table}")


def _programs(names: Sequence[Name]) -> list[str]:
    options: dict[str, list[str]] = {name.group: [] for name in names}
    for name in names:
        options[name.group] += [name.member] if name.member else []
    return [
        f"{program} ({' '.join(sorted(used[:_MAX_OPTIONS]))})" if used else program
        for program, used in options.items()
    ]


def _fields(tool: str, text: str, title: str) -> Data:
    return {
        "text": text,
        "tool": tool,
        "title": f"{tool}: {title}",
        "expected_outcome": "Calls use names that exist.",
        "basis": "Calls that worked.",
    }
