"""Opens and replaces files, and streams JSON records: JSON Lines, the items of an array, or one object."""

import gzip
import io
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from lg_learning.errors import InvalidInputError

MAX_VALUE_CHARS = 50_000_000
_CHUNK_CHARS = 65_536
NOT_DECODED = re.compile("[\udc80-\udcff]")
_TOO_LARGE = (
    f"It has more than {MAX_VALUE_CHARS:,} characters. Write one conversation, or batch of spans, a line."
)
BAD_BYTES = "It is not valid UTF-8. Save the file as UTF-8, or name its encoding."


@dataclass(frozen=True, slots=True)
class FilePlace:
    """Where a record is in its file.

    Example:
        ```python
        for problem in machine.import_file("chats.jsonl").problems:
            print(problem.place)
        ```
    """

    line: int
    item: int | None = None
    """Its number in an array. The line is then the one on which it ends."""

    def __str__(self) -> str:
        return (
            f"line {self.line}" if self.item is None else f"item {self.item}, which ends on line {self.line}"
        )


@dataclass(frozen=True, slots=True)
class Problem:
    """A record that an import refused. It prints as `line 3: It is not JSON...`.

    Attributes:
        place: Where the record is: a place in the file, or the name of a trace or thread.
        cause: Why it was refused.

    Example:
        ```python
        for problem in machine.import_file("chats.jsonl").problems:
            print(problem.place, problem.cause)
        ```
    """

    place: FilePlace | str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


Records = Iterator[tuple[FilePlace, Any] | Problem]


@dataclass(frozen=True)
class File:
    """Text that can be read more than once."""

    text: IO[str]
    raw: IO[bytes]
    size: int

    def lines(self, limit: int = -1) -> Iterator[str]:
        self.text.seek(0)
        while line := self.text.readline(limit):
            yield line.lstrip("\ufeff") or " "  # Files that were joined have a byte-order mark in each part.

    def head(self) -> Iterator[str]:
        """The lines that are not blank, with long ones in pieces."""
        return (line for line in self.lines(_CHUNK_CHARS) if line.strip())


Source = str | os.PathLike[str] | IO[bytes] | IO[str] | File


@contextmanager
def opened(source: Source, encoding: str | None = None) -> Iterator[File]:
    """Open a path or a stream as a `File`. A read error inside the block becomes `InvalidInputError`."""
    if isinstance(source, File):
        yield source
        return
    with ExitStack() as stack:
        try:
            yield _open(stack, source, encoding)
        except (OSError, EOFError, UnicodeError, zlib.error) as error:
            name = source if isinstance(source, str | os.PathLike) else "the input"
            cause = getattr(error, "strerror", None) or error
            raise InvalidInputError(f"Cannot read {name}: {cause}.") from error


def _open(stack: ExitStack, source: Any, encoding: str | None) -> File:
    raw: Any = source
    if named := isinstance(source, str | os.PathLike):
        raw = stack.enter_context(Path(source).expanduser().open("rb"))
    elif not hasattr(source, "read"):
        raise InvalidInputError(f"Give a path or an open file, not {type(source).__name__}.")
    if not (named and raw.seekable()):
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        if isinstance(raw.read(0), str):
            encoding = "utf-8"
            while chunk := raw.read(_CHUNK_CHARS):
                copy.write(chunk.encode(errors="surrogateescape"))
        else:
            shutil.copyfileobj(raw, copy)
        raw = copy
    size = raw.seek(0, os.SEEK_END)
    raw.seek(0)
    data = gzip.GzipFile(fileobj=raw, mode="rb") if named and Path(source).suffix == ".gz" else raw
    try:
        text = io.TextIOWrapper(data, encoding or json.detect_encoding(data.peek(4)[:4]), "surrogateescape")
    except LookupError as error:
        raise InvalidInputError(f"{encoding!r} is not the name of an encoding.") from error
    return File(text, raw, size)


@contextmanager
def replacing(target: str | os.PathLike[str], *, mode: int) -> Iterator[IO[bytes]]:
    """A new file that takes the target's place if the block ends well. The umask applies to `mode`."""
    path = Path(target).expanduser()
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            with path.open("wb") as file:
                yield file
            return
        path = path.resolve()
        draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error


def json_records(file: File) -> Records:
    """Each line's value, or each item of an array. Reading goes on after a bad line, but not a bad item."""
    opening = _document_opening(file)
    return _lines(file) if opening is None else items_at(file, "item" if opening == "[" else "")


def _document_opening(file: File) -> str | None:
    """The bracket that the file begins with, unless it is JSON Lines."""
    chunks = file.head()
    first = last = next(chunks, "")
    opening = first.lstrip()[:1]
    if opening not in ("[", "{"):
        return None
    if len(first) == _CHUNK_CHARS:
        while not last.endswith("\n") and (more := next(chunks, None)):
            last = more
        return None if opening == "{" or (last.rstrip().endswith("]") and next(chunks, None)) else opening
    if first.strip() == opening:
        return opening
    # A line that stops in the middle goes on in the next, unless it is a damaged line of JSON Lines.
    second = next(chunks, "")
    if first.rstrip()[-1] in "[{,":
        return None if '"messages"' in second and _parses(second) else opening
    return opening if second[:1] in (" ", "\t", ",") and not (_parses(first) or _parses(second)) else None


def _parses(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _lines(file: File) -> Records:
    lines, begun = file.lines(MAX_VALUE_CHARS), False
    for number, line in enumerate(lines, 1):
        place = FilePlace(number)
        if len(line) >= MAX_VALUE_CHARS - 1 and not line.endswith("\n"):
            next((rest for rest in lines if rest.endswith("\n")), None)
            yield Problem(place, _TOO_LARGE)
        elif not line.isascii() and NOT_DECODED.search(line):
            yield Problem(place, BAD_BYTES)
        elif not begun and line.rstrip() in ("[", "{"):
            yield Problem(place, "Nothing may come before indented JSON. The rest of the file was not read.")
            return
        elif line := line.strip():
            try:
                yield place, json.loads(line)
                begun = True
            except json.JSONDecodeError as error:
                yield Problem(
                    place, f"It is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
                )
            except (ValueError, RecursionError):
                yield Problem(place, "It is nested too deeply, or holds too long a number.")


def items_at(file: File, prefix: str) -> Records:
    """The values at a path of one JSON document, as `ijson` spells paths."""
    import ijson

    found = ijson.sendable_list()
    parser = ijson.items_coro(found, prefix, use_float=True, multiple_values=prefix != "item")
    line, items, pending, cause = 1, 0, 0, None
    for chunk in chain(file.lines(_CHUNK_CHARS), [""]):
        try:
            parser.send(chunk.encode()) if chunk else parser.close()
        except UnicodeEncodeError:
            cause = BAD_BYTES
        except (ijson.JSONError, ValueError) as error:
            cause = f"It is not JSON: {str(error).strip().splitlines()[0].rstrip('.')}."
        pending = 0 if found else pending + len(chunk)
        for value in found:
            yield FilePlace(line, items := items + 1), value
        found.clear()
        if cause or pending > MAX_VALUE_CHARS:
            yield Problem(FilePlace(line), f"{cause or _TOO_LARGE} The rest of the file was not read.")
            return
        line += chunk.endswith("\n")
