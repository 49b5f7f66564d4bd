"""The export format, and writing it.

An export is JSON Lines: a header, one line for each row, and a last line that counts the rows by table.
"""

import gzip
import io
import os
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import orjson

from lg_learning.config import Settings
from lg_learning.errors import FormatVersionError, InvalidInputError, NotFoundError
from lg_learning.io.files import replacing
from lg_learning.runtime import clock
from lg_learning.storage.archive import PAGE_ROWS, TABLE_NAMES, TableRow, exported_columns
from lg_learning.storage.database import Database, Session
from lg_learning.stores.contributions import Contributions
from lg_learning.types import Record, Scope

FORMAT = "lg-learning-export"
VERSION = 2
Target = str | os.PathLike[str] | IO[bytes] | IO[str]
_VECTOR_COLUMNS = {"embedder", "vector"}


@dataclass(frozen=True)
class Exported:
    """The result of `machine.export`.

    Attributes:
        rows: How many rows were written, by table.
        projects: The projects that the export holds.

    Example:
        >>> machine.export("backup.jsonl").projects
        ['default']
    """

    rows: dict[str, int]
    projects: list[str]


class Exporter:
    """Writes exports, each from one snapshot of the database."""

    def __init__(self, settings: Settings, db: Database, contributions: Contributions) -> None:
        self._settings = settings
        self._db = db
        self._contributions = contributions

    def export(
        self,
        target: Target,
        whose: Scope | None,
        *,
        all_projects: bool,
        progress: Callable[[int], None] | None,
    ) -> Exported:
        """Write the data of the scope's user, or else of its tenant. With no scope, write everyone's."""
        user = whose if whose and whose.user_id else None
        if whose and all_projects:
            kind = "user" if user else "tenant"
            raise InvalidInputError(
                f"A {kind} belongs to one project, so all_projects does not go with {kind}_id."
            )
        counts: Counter[str] = Counter()
        with self._db.snapshot() as session:
            projects = session.reports.projects() if all_projects else [self._settings.project]
            shared = self._contributions.of_user(session, user) if user else []
            if whose and not (shared or session.erasure.has_data(whose)):
                raise NotFoundError(f"There is no data of {named(whose)} in project {whose.project!r}.")
            header = {
                "format": FORMAT,
                "version": VERSION,
                "exported_at": float(clock.seconds()),
                "projects": projects,
                "user_id": user.user_id if user else None,
                "tenant_id": whose.tenant_id if whose else None,
                "last_id": session.records.last_id(),
            }
            archive = session.archive
            with _writing(target) as write:
                write(_line(header))
                for name in TABLE_NAMES:
                    rows = archive.user_rows(name, whose) if whose else archive.project_rows(name, projects)
                    if name == "records":
                        rows = chain(rows, (_contribution_row(session, record) for record in shared))
                    for row in rows:
                        write(_line({"table": name, "row": row}))
                        counts[name] += 1
                        if progress and counts[name] % PAGE_ROWS == 0:
                            progress(counts.total())
                write(_line({"end": dict(counts)}))
        return Exported(dict(counts), projects)


def named(scope: Scope) -> str:
    """The scope's user and tenant, for a message."""
    ids = {"user": scope.user_id, "tenant": scope.tenant_id}
    return " of ".join(f"{kind} {id!r}" for kind, id in ids.items() if id is not None)


def header_of(first_line: str) -> TableRow | None:
    """Parse an export's header. Returns `None` for any other line, and refuses a newer format."""
    if FORMAT not in first_line[:200]:
        return None
    try:
        header = orjson.loads(first_line)
    except orjson.JSONDecodeError:
        if first_line.startswith('{"format"'):
            raise damaged("its first line is cut short") from None
        return None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        return None
    if isinstance(header.get("version"), int) and header["version"] > VERSION:
        raise FormatVersionError(
            f"This export has format version {header['version']}, and this release reads up to {VERSION}. "
            "Upgrade lg-learning. Nothing was imported."
        )
    expected = {"version": int, "exported_at": float, "projects": list, "last_id": int}
    if not all(isinstance(header.get(name), kind) for name, kind in expected.items()):
        raise damaged("its header is incomplete")
    return header


def read_rows(lines: Iterable[str]) -> Iterator[tuple[str, TableRow]]:
    """Yield each checked row with its table's name. Raises at the end if any row is missing."""
    counts: dict[str, int] = {}
    declared = None
    for number, text in enumerate(lines, 1):
        if text.isspace() or (not counts and header_of(text)):
            continue
        try:
            entry = orjson.loads(text)
            if declared is not None:
                raise ValueError("follows the last line")
            if "end" in entry:
                declared = dict(entry["end"])
                continue
            name, row = entry["table"], entry["row"]
            _check_row(name, row)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            cause = error if type(error) is ValueError else "is cut short or is not a row"
            raise damaged(f"line {number:,} {cause}") from error
        counts[name] = counts.get(name, 0) + 1
        yield name, row
    if declared is None:
        raise damaged("it is cut short")
    if declared != counts:
        raise damaged(f"it has {sum(counts.values()):,} rows, not those that its last line counts")


def damaged(cause: str) -> InvalidInputError:
    return InvalidInputError(f"The export is damaged: {cause}. Nothing was imported.")


def _check_row(name: str, row: TableRow) -> None:
    expected = exported_columns(name)
    if not row.keys() <= expected.keys():
        raise ValueError(f"has the unknown field {min(row.keys() - expected.keys())!r}")
    for column, (kinds, optional) in expected.items():
        value = row.get(column)
        if not (optional if value is None and kinds != (object,) else isinstance(value, kinds)):
            raise ValueError(f"has no valid {column!r}")
    if "vector" in row:
        b64decode(row["vector"], validate=True)


def _contribution_row(session: Session, own: Record) -> TableRow:
    """The row of a shared record, holding only one user's contribution."""
    row = session.archive.record_row(own.id)
    for name in ("user_id", "text", "keywords", "data", "meta", "sources", "threads", "traces"):
        row[name] = getattr(own, name)
    row["updated_at"] = row["created_at"] - 1  # Backdated, so that a restore never overwrites the whole.
    return {name: row[name] for name in exported_columns("records") if name in row.keys() - _VECTOR_COLUMNS}


def _line(value: Mapping[str, Any]) -> bytes:
    return orjson.dumps(
        value, default=lambda data: b64encode(data).decode(), option=orjson.OPT_APPEND_NEWLINE
    )


@contextmanager
def _writing(target: Target) -> Iterator[Callable[[bytes], object]]:
    """Yield a function that writes to the target. A file is replaced atomically, with mode 600."""
    if not isinstance(target, str | os.PathLike):
        stream: Any = target
        yield (
            (lambda line: stream.write(line.decode())) if isinstance(target, io.TextIOBase) else stream.write
        )
        stream.flush()
        return
    with replacing(target, mode=0o600) as file:
        if Path(target).suffix == ".gz":
            with gzip.GzipFile("", "wb", 3, file) as packed:
                yield packed.write
        else:
            yield file.write
