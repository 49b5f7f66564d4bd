"""The format of a file of lessons: reading it with the line of each value, and writing it."""

import os
import re
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from lg_learning.errors import InvalidInputError, LimitError
from lg_learning.io.files import replacing
from lg_learning.lessons.sharing import Material
from lg_learning.lessons.sources import SOURCES
from lg_learning.stores.definitions import Data, Lesson
from lg_learning.stores.validation import MAX_DEPTH
from lg_learning.text.dates import parse_end
from lg_learning.text.tokens import is_empty
from lg_learning.types import ALL_TENANTS, normal_id

MAX_BYTES = 16_000_000
MAX_VALUES = 1_000_000
_CONFLICT_MARKER = re.compile(rb"^(?:<{7} |>{7} |={7}\r?$)", re.MULTILINE)
_QUOTE_IT = "If it is text, put it in quotes."
_PROBLEMS = {
    "extra_forbidden": "There is no such field.",
    "missing": "It is missing.",
    "model_type": "It must be a mapping, with lines such as `name: value`.",
    "string_type": f"It must be text. {_QUOTE_IT}",
}
_LAST_FIELDS = ("until", "all_agents", "unknown_tool", "learned")
_COMMENTS = {
    "tenant": "# Whose lessons this file manages: one tenant's, or with '*' every tenant's.\n",
    "lessons": "\n# Edit, add or remove entries, then run `lg-learning lessons diff` and `sync`.\n"
    "# A new entry needs only `text`. Leave `key` and `learned` as they are.\n",
    "dumped": "\n# Leave the rest as it is. It tells a removed entry, and a file that was cut short.\n",
}

Place = tuple[int | str, ...]
"""The keys and indexes that lead to a value."""
_Name = Annotated[str, Field(min_length=1), AfterValidator(normal_id)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Learned(_Strict):
    """What a lesson's source made it from, so that another store knows the same when its runs teach it."""

    source: str
    topic: str
    subject: str
    parts: dict[str, Material]
    rules: dict[str, Annotated[list[str], Field(min_length=1)]] = {}

    @field_validator("source")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if all(source.name != name for source in SOURCES):
            raise ValueError("There is no such kind of lesson.")
        return name


class LessonEntry(_Strict):
    """One lesson of a file. Its extra fields are those of the store's schema, which checks them."""

    model_config = ConfigDict(extra="allow")

    key: _Name | None = None
    tenant: _Name | None = ALL_TENANTS
    until: datetime | None = None
    all_agents: bool = False
    unknown_tool: bool = False
    learned: Learned | None = None
    fields: Data = {}
    """The schema's fields that have the name of one of these."""

    @field_validator("until", mode="before")
    @classmethod
    def _as_end(cls, value: Any) -> Any:
        return parse_end(value) if isinstance(value, str | date) else value

    @property
    def data(self) -> Data:
        return {**(self.model_extra or {}), **self.fields}

    def with_data(self, data: Data) -> Self:
        """A copy with these values of the schema's fields, less those that say nothing."""
        said = {
            name: _normal(value)
            for name, value in data.items()
            if not (is_empty(value) if name in Lesson.model_fields else value is None)
        }
        own = {name: getattr(self, name) for name in LessonEntry.model_fields}
        own["fields"] = {name: said.pop(name) for name in own if name in said}
        return self.model_construct(**own, **said)

    def written(self, tenant: str | None) -> Data:
        """The entry as it stands in a file for this tenant."""
        values = self.model_dump(mode="json", exclude_defaults=True, exclude={"tenant"})
        first = {name: values.pop(name) for name in ("key", "tool", "text") if name in values}
        last = {name: values.pop(name) for name in _LAST_FIELDS if name in values}
        whose = {} if self.tenant == tenant else {"tenant": self.tenant}
        return first | whose | dict(sorted(values.items())) | last


class LessonFile(_Strict):
    """The shared lessons of one agent or namespace, in one tenant or in all.

    `dumped` has the keys that the file held when it was written. `format` stands last, as its end.
    """

    agent: _Name | None = None
    namespace: _Name | None = None
    tenant: _Name | None
    lessons: list[LessonEntry]
    dumped: list[str] = []
    format: Literal[1]


class LessonFileReader:
    """Reads one file, and words errors with its name and their line.

    It builds values from YAML's events, since the usual loader forgets lines, lets a repeated key win in
    silence, expands aliases and overflows the C stack on deep nesting.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        self._lines: dict[Place, int] = {(): 1}
        self._text: list[str] = []

    def read(self) -> LessonFile:
        """The file's content, with each entry's tenant filled in."""
        document = self._parse(self._bytes())
        if document is None or (isinstance(document, dict) and "format" not in document):
            raise self._on_line(
                max(self._lines.values()), "The file is empty or was cut short: it must end with `format: 1`."
            )
        try:
            file = LessonFile.model_validate(document)
        except ValidationError as error:
            raise self.invalid((), error) from error
        if (file.agent is None) == (file.namespace is None):
            raise self.error((), "The file must name either an `agent` or a `namespace`.")
        for at, entry in enumerate(file.lessons):
            if "tenant" not in entry.model_fields_set:
                entry.tenant = file.tenant
            elif file.tenant not in (ALL_TENANTS, entry.tenant):
                raise self.error(("lessons", at, "tenant"), "This is not the tenant that the file is for.")
        return file

    def line(self, place: Place) -> int:
        """The line of a value or, if it is missing, of what should hold it."""
        return self._lines.get(place) or self.line(place[:-1])

    def error(self, place: Place, problem: str) -> InvalidInputError:
        return self._on_line(self.line(place), problem)

    def invalid(self, place: Place, error: ValueError) -> InvalidInputError:
        """The error for a value that was refused. If pydantic refused it, the error names the field."""
        cause = error.__cause__ or error
        if not isinstance(cause, ValidationError):
            kind = LimitError if isinstance(error, LimitError) else InvalidInputError
            return self._on_line(self.line(place), str(error), kind)
        first = cause.errors()[0]
        name = next((f"`{each}`: " for each in reversed(first["loc"]) if isinstance(each, str)), "")
        problem = _PROBLEMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        return self.error((*place, *first["loc"]), f"{name}{problem.rstrip('.')}.")

    def _on_line(
        self, line: int, problem: str, kind: type[InvalidInputError] = InvalidInputError
    ) -> InvalidInputError:
        return kind(f"{self._path}, line {line}: {problem}")

    def _bytes(self) -> bytes:
        try:
            with Path(self._path).expanduser().open("rb") as file:
                return _within_limit(self._path, file.read(MAX_BYTES + 1))
        except OSError as error:
            raise InvalidInputError(f"Cannot read {self._path}: {error.strerror}.") from error

    def _parse(self, content: bytes) -> Any:
        if marker := _CONFLICT_MARKER.search(content):
            line = content.count(b"\n", 0, marker.start()) + 1
            raise self._on_line(line, "A merge conflict has not been resolved.")
        loader: Any = yaml.CSafeLoader(content)
        try:
            self._text = yaml.reader.Reader(content).buffer.splitlines()
            loader.get_event()  # The stream's start.
            if isinstance(loader.get_event(), yaml.StreamEndEvent):
                return None
            document = self._value(loader, ())
            loader.get_event()  # The document's end.
            if not isinstance(event := loader.get_event(), yaml.StreamEndEvent):
                raise self._on_line(event.start_mark.line + 1, "The file must hold one YAML document.")
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise self._on_line(line, f"Save the file as UTF-8: {error.reason}.") from error
        except yaml.MarkedYAMLError as error:
            # The scanner fails where a token should have ended, which may be far below where it began.
            began = error.context_mark if isinstance(error, yaml.scanner.ScannerError) else None
            mark: Any = began or error.problem_mark
            raise self._on_line(mark.line + 1, f"This is not YAML: {error.problem}. {_QUOTE_IT}") from error
        return document

    def _value(self, loader: Any, place: Place) -> Any:
        event = loader.get_event()
        line = event.start_mark.line + 1
        self._lines.setdefault(place, line)
        if event.anchor or event.tag:  # An alias has an anchor too.
            raise self._on_line(line, f"YAML's anchors, aliases and tags (&, *, !) are not read. {_QUOTE_IT}")
        if len(place) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            limit = f"A file may hold {MAX_VALUES:,} values, {MAX_DEPTH} levels deep."
            raise self._on_line(line, limit, LimitError)
        if isinstance(event, yaml.ScalarEvent):
            if self._is_cut_by_comment(event):
                raise self._on_line(line, f"YAML reads what follows ` #` as a comment. {_QUOTE_IT}")
            node = yaml.ScalarNode(loader.resolve(yaml.ScalarNode, event.value, event.implicit), event.value)
            try:
                return loader.yaml_constructors[node.tag](loader, node)
            except (KeyError, ValueError) as error:
                raise self._on_line(line, f"This is not a valid date or number. {_QUOTE_IT}") from error
        found: dict[Any, Any] = {}
        is_list = isinstance(event, yaml.SequenceStartEvent)
        while not isinstance(loader.peek_event(), yaml.CollectionEndEvent):
            name = len(found) if is_list else self._name(loader, place)
            found[name] = self._value(loader, (*place, name))
        loader.get_event()
        return [*found.values()] if is_list else found

    def _is_cut_by_comment(self, event: Any) -> bool:
        """Whether unquoted text runs on into a `#`, as in `Post in #alerts` or `Use the # sign`."""
        if event.style or not event.value:
            return False
        rest = self._text[event.end_mark.line][event.end_mark.column :]
        is_unfinished = " " in event.value and event.value[-1].isalnum()
        return bool(re.match(r" #\S", rest)) or (is_unfinished and rest.startswith(" # "))

    def _name(self, loader: Any, place: Place) -> str:
        event = loader.get_event()
        line = event.start_mark.line + 1
        if not isinstance(event, yaml.ScalarEvent):
            raise self._on_line(line, f"A field's name must be plain text. {_QUOTE_IT}")
        if earlier := self._lines.get((*place, event.value)):
            raise self._on_line(line, f"`{event.value}` is already given on line {earlier}.")
        self._lines[*place, event.value] = line
        return str(event.value)


def write(path: str | os.PathLike[str], file: LessonFile) -> None:
    """Replace the file at the path, all at once."""
    sections = {
        **({"namespace": file.namespace} if file.namespace else {"agent": file.agent}),
        "tenant": file.tenant,
        "lessons": [entry.written(file.tenant) for entry in file.lessons],
        "dumped": file.dumped,
        "format": file.format,
    }
    text = "".join(
        _COMMENTS.get(name, "")
        # No text is folded, so that an edit changes one line.
        + yaml.dump({name: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=MAX_BYTES)
        for name, value in sections.items()
    )
    content = _within_limit(path, text.replace("\n- key:", "\n\n- key:").encode())
    with replacing(path, mode=0o666) as target:
        target.write(content)


class _Dumper(yaml.CSafeDumper):
    """Writes several lines of text as a block, `learned` on one line, and no aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if "\n" in value:  # A block that ends in line breaks would take in the blank line after it.
            style = "|" if value == value.strip() else '"'
        return super().represent_scalar(tag, value, style)

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, {"source", "parts"} <= mapping.keys())


def _within_limit(path: str | os.PathLike[str], content: bytes) -> bytes:
    if len(content) > MAX_BYTES:
        raise LimitError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Keep a file for each tenant.")
    return content


def _normal(value: Any) -> Any:
    """Text without what editors change unseen: spaces at the ends of lines, and how accents are composed."""
    if not isinstance(value, str):
        return value
    return "\n".join(map(str.rstrip, normalize("NFC", value).strip().split("\n")))
