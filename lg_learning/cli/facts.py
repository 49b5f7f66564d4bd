"""Records as `learn`, `learn list` and `review` print them."""

from typing import TYPE_CHECKING

from lg_learning.cli import output
from lg_learning.cli.command import Call
from lg_learning.display import words
from lg_learning.records import Record

if TYPE_CHECKING:
    from lg_learning.manage.records.all_stores import Catalog


def print_facts(call: Call, catalog: "Catalog", found: list[Record], empty: str | None = None) -> None:
    as_json, rows = [], []
    for record in found:
        (scope, name), trace = scope_of(record), next(iter(catalog.trace_ids(record)), None)
        as_json.append(
            {**output.record_json(record), "scope": scope, "scope_id": name, "source_trace": trace}
        )
        serves = f"{name} (only {record.owner})" if record.reach == "owner" else name
        rows.append((record.id, scope, serves, record.text, output.short_id(trace), status_of(record)))
    call.json(as_json)
    call.table(("id", "scope", "scope id", "fact", "source trace", "status"), rows, wide="fact", empty=empty)


def scope_of(record: Record) -> tuple[str, str | None]:
    if record.reach in ("user", "project"):
        return record.reach, record.user_id if record.reach == "user" else record.project
    return ("namespace", record.namespace) if record.namespace else ("agent", record.agent)


def status_of(record: Record) -> str:
    if record.superseded_by:
        return f"superseded by {record.superseded_by}"
    return "expired" if words.state(record) == "expired" else record.status
