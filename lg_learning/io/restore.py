"""Restoring an export. The whole file is checked first, and then written in small transactions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from operator import itemgetter
from typing import get_args

from lg_learning.config import Settings
from lg_learning.errors import InvalidInputError
from lg_learning.io import archive
from lg_learning.io.erasure import Eraser
from lg_learning.io.files import File
from lg_learning.io.model import Imported
from lg_learning.lessons.service import LessonService
from lg_learning.runtime import clock
from lg_learning.storage.archive import RecordHeader, TableRow, to_stored
from lg_learning.storage.database import Database, Session
from lg_learning.storage.injections import InjectedLine, is_intact
from lg_learning.storage.lessons import FROM_FILE
from lg_learning.storage.partitions import partition_of
from lg_learning.storage.records import packed_terms
from lg_learning.stores.definitions import Store
from lg_learning.stores.upsert import next_version, upsert_keyed
from lg_learning.types import ALL_TENANTS, TURNS, Record, Scope, Status, Visibility

_BATCH_ROWS = 500


@dataclass
class _IdMap:
    """The id that each exported record has in this database."""

    unchanged: bool = False
    """Whether the database was empty, so that every id stays as it is."""
    ids: dict[int, int] = field(default_factory=dict)
    """By exported id. A past turn gets its entry when it is written."""
    existing: dict[int, RecordHeader] = field(default_factory=dict)
    """The copies that were already stored, by exported id."""


class Restorer:
    """Merges an export into the database. Restoring the same file again changes nothing."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        stores: Mapping[str, Store],
        lesson_service: LessonService,
        eraser: Eraser,
    ) -> None:
        self._settings = settings
        self._db = db
        self._stores = stores
        self._lesson_service = lesson_service
        self._eraser = eraser

    def restore(
        self, file: File, header: TableRow, *, include_erased: bool, progress: Callable[[int, int], None]
    ) -> Imported:
        """Restore the file, whose first line is `header`, and erase again whoever was forgotten since."""
        projects, ours = header["projects"], self._settings.project
        if projects and ours not in (*projects, Settings.project):
            raise InvalidInputError(
                f"This export is of project {', '.join(map(repr, projects))}, not {ours!r}."
            )
        records, users, last_id = self._scan(file, projects)
        # A user's or a tenant's export is imported to bring them back. A backup of everyone is not.
        deliberate = include_erased or header.get("user_id") or header.get("tenant_id")
        since = clock.seconds() if deliberate else header["exported_at"]
        self._refuse_returned_users(self._eraser.erased_since(users, since))
        id_map = self._assign_ids(records, projects, max(last_id, header["last_id"]))
        writer = _RowWriter(id_map)
        for name, batch in _batches(file):
            converted = [writer.convert(name, row) for row in batch]
            with self._db.write() as tx:
                for values in converted:
                    writer.write(tx, name, values)
            progress(file.raw.tell(), file.size)
        erased = self._eraser.erased_since(users, since)
        with self._db.write() as tx:
            if header["version"] == 1:
                tx.archive.upgrade_lessons(set(id_map.ids.values()))
            for project in projects:
                merge_duplicates(tx, self._stores, project)
                self._lesson_service.recount(tx, project)
            for user in erased:
                self._eraser.erase(tx, user)
        if erased:
            self._eraser.clear_files()
        return Imported(restored=dict(+writer.written), erased=len(erased), projects=projects)

    def _scan(self, file: File, projects: list[str]) -> tuple[list[RecordHeader], list[Scope], int]:
        """Check every row. Returns the records other than turns, the users, and the highest record id."""
        records, users, last_id = [], set(), 0
        for name, row in archive.read_rows(file.lines()):
            if "project" in row and row["project"] not in projects:
                raise archive.damaged(
                    f"a row is of project {row['project']!r}, which its header does not name"
                )
            if row.get("user_id") or row.get("tenant_id"):
                users.add((row["project"], row.get("tenant_id"), row.get("user_id")))
            if name == "records":
                if row["reach"] not in get_args(Visibility) or row["status"] not in get_args(Status):
                    raise archive.damaged(f"record {row['id']} has no valid reach or status")
                last_id = max(last_id, row["id"])
                if row["store"] != TURNS:
                    records.append(RecordHeader._make(map(row.get, RecordHeader._fields)))
        base = self._settings.scope()
        scopes = [
            replace(base, project=project, tenant_id=tenant, user_id=user) for project, tenant, user in users
        ]
        return records, scopes, last_id

    def _refuse_returned_users(self, erased: list[Scope]) -> None:
        """Erasing these users again after the restore would also delete their new data."""
        with self._db.read() as session:
            for user in filter(session.erasure.has_data, erased):
                raise InvalidInputError(
                    f"The {archive.named(user)} was forgotten after this export was made, and has new data. "
                    "Nothing was imported: include_erased restores the forgotten data too."
                )

    def _assign_ids(self, records: Sequence[RecordHeader], projects: Sequence[str], last_id: int) -> _IdMap:
        """Match records to their stored copies, and reserve ids for the rest before a run can take them."""
        stored: dict[tuple[object, ...], list[RecordHeader]] = defaultdict(list)
        with self._db.read() as session:
            for header in session.archive.record_headers(projects):
                stored[header.identity].append(header)
        id_map = _IdMap()
        for record in records:
            candidates = stored.get(record.identity, [])
            if copy := _copy_of(record, candidates):
                candidates.remove(copy)
                id_map.existing[record.id], id_map.ids[record.id] = copy, copy.id
                if record.first_id and copy.first_id:
                    id_map.ids.setdefault(record.first_id, copy.first_id)
        new = sorted({id for each in records for id in (each.id, each.first_id) if id} - id_map.ids.keys())
        with self._db.write() as tx:
            last = tx.archive.lock_record_ids()
            id_map.unchanged = not tx.records.last_id()
            id_map.ids |= {id: id if id_map.unchanged else last + place for place, id in enumerate(new, 1)}
            tx.archive.reserve_record_ids(max(last, last_id) if id_map.unchanged else last + len(new))
        return id_map


def merge_duplicates(tx: Session, stores: Mapping[str, Store], project: str) -> None:
    """Where a partition has got two records with one key, such as a profile, merge into the later one."""
    for partition, name, key in tx.archive.duplicate_keys(project):
        *earlier, latest = sorted(
            tx.records.by_key(partition, name, key), key=lambda each: (each.at, -each.id)
        )
        for record in earlier:
            tx.records.change(record, status="superseded", superseded_by=latest.id)
        store = stores.get(name)
        if store and store.key is not None:
            for record in earlier:
                patch = next_version(record)
                patch.status, patch.superseded_by, patch.sources = "active", None, []
                upsert_keyed(tx, store, patch, ())


class _RowWriter:
    """Writes exported rows under this database's record ids, and counts those that were new."""

    def __init__(self, id_map: _IdMap) -> None:
        self.written: Counter[str] = Counter()
        self._id_map = id_map
        self._embedders: dict[str, str | None] = {}

    def convert(self, name: str, row: TableRow) -> TableRow:
        """Compute the values to store. This is the slow part, so it runs before the transaction."""
        ids = self._id_map.ids
        if name == "traces" and isinstance(body := row["body"], dict) and not self._id_map.unchanged:
            for key in ("lessons_shown", "lessons_withheld", "lessons_after_failure"):
                body[key] = [ids[id] for id in body.get(key, ()) if id in ids]
            recalled = body.get("recalled", ())
            body["recalled"] = [{**item, "id": ids[item["id"]]} for item in recalled if item["id"] in ids]
        values = to_stored(name, row)
        if values.get("lesson"):
            values["lesson"] = ids.get(values["lesson"])
        if name == "records":
            more = {
                key: values[key]
                for key in ("agent", "namespace", "tenant_id", "user_id", "owner", "keywords")
            }
            record = Record(row["store"], row["text"], row["project"], row["reach"], **more)
            values |= {"scope": partition_of(record), "terms": packed_terms(record)}
            values |= {key: ids.get(values[key]) for key in ("first_id", "superseded_by")}
        return values

    def write(self, tx: Session, name: str, values: TableRow) -> None:
        if name == "records":
            self.written[name] += self._write_record(tx, values)
        elif name == "scopes":
            tx.archive.merge_erasure(values["scope"], values["erased_at"] or 0)
        elif name == "injected_lines":
            self.written[name] += self._write_line(tx, values)
        elif name == "properties":
            tx.archive.insert(name, values)
        # One user's export may hold evidence on a shared lesson that is not in the file.
        elif values.get("lesson", 0) is not None:
            self.written[name] += tx.archive.insert(name, values)

    def _write_line(self, tx: Session, values: TableRow) -> bool:
        """Restore an injected line only if its record is here and has not been deleted since."""
        shown = {
            key: self._id_map.ids.get(values[key], 0) for key in ("record_id", "quoted_id") if values[key]
        }
        values |= shown
        line = InjectedLine(*(values[name] for name in InjectedLine._fields))
        states = tx.injections.record_states(shown.values())
        return is_intact(line, states) and tx.archive.insert("injected_lines", values)

    def _write_record(self, tx: Session, values: TableRow) -> bool:
        id_map, id = self._id_map, values.pop("id")
        copy = id_map.existing.get(id)
        if values["store"] == TURNS and not id_map.unchanged:
            copy = tx.archive.same_turn(values)
        if copy:
            id_map.ids[id] = copy.id
            if not _replaces(values, copy):
                return False
        # The worker embeds again whatever another embedder made.
        if values["vector"] and values["embedder"] != self._embedder(tx, values["project"]):
            values["embedder"] = values["vector"] = None
        values["version"] = tx.partitions.next_version(values["scope"])
        if copy:
            return tx.archive.replace_record(copy.id, values)
        new_id = id if id_map.unchanged else id_map.ids.get(id)
        added = tx.archive.insert_record({**values, "id": new_id} if new_id else values)
        if added is not None:
            id_map.ids[id] = added
        return added is not None

    def _embedder(self, tx: Session, project: str) -> str | None:
        if project not in self._embedders:
            self._embedders[project] = (tx.properties.get(f"embedder:{project}") or {}).get("id")
        return self._embedders[project]


def _batches(file: File) -> Iterator[tuple[str, list[TableRow]]]:
    """No batch spans two tables, since a past turn's new id is known only once it is written."""
    for name, rows in groupby(archive.read_rows(file.lines()), key=itemgetter(0)):
        while batch := [row for _, row in islice(rows, _BATCH_ROWS)]:
            yield name, batch


def _copy_of(record: RecordHeader, candidates: list[RecordHeader]) -> RecordHeader | None:
    """The candidate with the same key, or else a deleted one: deleting a record clears its key."""
    # A lesson keeps its identity when it is given to all tenants.
    candidates = [
        each
        for each in candidates
        if each.tenant_id == record.tenant_id or ALL_TENANTS in (each.tenant_id, record.tenant_id)
    ]
    key = record.key.partition(FROM_FILE)[0]  # A sync adds this suffix in place.
    same_key = next((each for each in candidates if each.key.partition(FROM_FILE)[0] == key), None)
    return same_key or next((each for each in candidates if "deleted" in (each.status, record.status)), None)


def _replaces(values: TableRow, copy: RecordHeader) -> bool:
    """Whether the exported row wins over the stored copy: a deletion does, and else the later change."""
    if "deleted" in (copy.status, values["status"]):
        return copy.status != "deleted"
    if values["updated_at"] == copy.updated_at:  # An interrupted import may have left the link unset.
        return values["superseded_by"] not in (None, copy.superseded_by)
    return bool(values["updated_at"] > copy.updated_at)
