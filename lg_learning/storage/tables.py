"""The tables. Columns use plain types only, so statements can also run straight on the driver.

`lesson` is always a record's lineage. In `evidence`, `units` and `tallies`, lesson 0 stands for the agent.
An `owner` is unique across tenants, so a table that has one needs no `tenant_id` to keep them apart.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
    literal_column,
)

from lg_learning.storage.costs import COST_COLUMNS, COUNT_COLUMNS

metadata = MetaData()
_SERIAL = BigInteger().with_variant(Integer(), "sqlite")


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _counter(name: str) -> Column[int]:
    return Column(name, Integer, nullable=False, server_default="0")


def _columns(kind: Any, *names: str, key: bool = False) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False, primary_key=key, autoincrement=False) for name in names]


def _partial_index(name: str, where: Any, *columns: Any) -> Index:
    index = Index(name, *columns, sqlite_where=where)

    # Naming the option imports SQLAlchemy's Postgres dialect, which is slow.
    @event.listens_for(index, "before_create")
    def set_condition(_: Index, connection: Connection, **__: Any) -> None:
        index.dialect_options[connection.dialect.name]["where"] = where

    return index


properties = Table("lg_properties", metadata, Column("name", Text, primary_key=True), _required("value"))

# A partition is a set of records that are served together; columns named `scope` hold its id. Each write
# raises `version`, which caches follow. `epoch` changes when rows leave, and makes caches reload.
partitions = Table(
    "lg_scopes",
    metadata,
    Column("scope", Text, primary_key=True),
    _required("version", BigInteger),
    _counter("epoch"),
    Column("erased_at", Double),
    sqlite_with_rowid=False,
)

records = Table(
    "lg_records",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    _required("scope"),
    _required("version", BigInteger),  # Of the partition, when this row last changed.
    _required("store"),
    _required("status"),
    _required("key"),
    _required("project"),
    _required("reach"),
    _required("origin"),
    Column("agent", Text),
    Column("namespace", Text),
    Column("user_id", Text),
    Column("thread_id", Text),
    Column("owner", Text),
    _counter("standing"),
    _required("at", Double),
    Column("until", Double),
    Column("confidence", Double),
    Column("first_id", BigInteger),
    Column("superseded_by", BigInteger),
    _required("created_at", Double),
    _required("updated_at", Double),
    Column("embedder", Text),  # Which embedder made `vector`.
    _required("text"),
    _required("keywords"),
    _required("data"),
    _required("sources"),
    _required("threads"),
    _required("traces"),
    _required("meta"),
    _required("terms", LargeBinary),
    Column("vector", LargeBinary),
    Column("tenant_id", Text),
    Index("lg_records_changes", "scope", "version"),
    Index("lg_records_key", "scope", "store", "key", "thread_id"),
    Index("lg_records_user", "project", "user_id", "tenant_id", "store", "status"),
    Index("lg_records_listing", "project", "store", "status", "id"),
    sqlite_autoincrement=True,  # An erased record's id is never given to another.
)
_partial_index(
    "lg_records_tenant",
    records.c.tenant_id.is_not(None),
    *records.c["project", "tenant_id", "store", "status"],
)
_partial_index("lg_records_versions", records.c.first_id.is_not(None), records.c.first_id)
_partial_index("lg_records_replaced", records.c.superseded_by.is_not(None), records.c.superseded_by)
_partial_index("lg_records_unembedded", records.c.embedder.is_(None), records.c.id)
IS_LESSON = records.c.store == literal_column("'learned_knowledge'")
"""A literal, since a partial index is not used for a bound value."""
IS_ACTIVE_LESSON = IS_LESSON & (records.c.status == literal_column("'active'"))
_partial_index(
    "lg_records_lesson_agent",
    IS_ACTIVE_LESSON,
    *records.c["project", "store", "status", "agent", "tenant_id"],
)
lesson_keys = _partial_index("lg_records_lesson_key", IS_LESSON, *records.c["key", "status", "owner"])

# A partition's search index as of a version, which loads faster than its rows. Only SQLite has any.
snapshots = Table(
    "lg_snapshots",
    metadata,
    Column("scope", Text, primary_key=True),
    _required("version", BigInteger),
    _required("layout"),  # A digest of all else that the index depends on, such as the embedder.
    *_columns(LargeBinary, "state", "entries", "arrays"),
)
snapshots.add_is_dependent_on(records)


@event.listens_for(snapshots, "after_create")
def _drop_snapshots_of_changed_records(_: Table, connection: Connection, **__: Any) -> None:
    """Triggers, so that a snapshot never holds what its records no longer do."""
    for change in ("update", "delete") if connection.dialect.name == "sqlite" else ():
        connection.exec_driver_sql(
            f"CREATE TRIGGER lg_snapshots_on_{change} AFTER {change} ON lg_records "
            "BEGIN DELETE FROM lg_snapshots WHERE scope = OLD.scope; END"
        )


traces = Table(
    "lg_traces",
    metadata,
    Column("seq", _SERIAL, primary_key=True),
    _required("id"),
    _required("project"),
    _required("agent"),
    Column("user_id", Text),
    Column("thread_id", Text),
    _required("owner"),
    _required("status"),
    _required("started_at", Double),
    _required("recorded_at", Double),
    _required("tool_calls", Integer),
    _required("tool_errors", Integer),
    Column("nested_agents", Text),  # Each name between line feeds.
    Column("definition_id", Text),
    Column("reward", Double),
    Column("reward_reason", Text),
    Column("reward_source", Text),
    # A trace is its own job, in two stages: the rules, which need no model, and then the model.
    Column("rules_due", Double),
    Column("model_due", Double),
    _counter("extracted"),
    _counter("reflected"),
    _counter("attempts"),
    Column("failure", Text),
    Column("lease", Text),
    Column("lease_until", Double),
    _required("body"),
    Column("tenant_id", Text),
    *(Column(name, Integer) for name in COUNT_COLUMNS),
    Column("thread_name", Text),  # Folded, for searching.
    Column("holdout", Double),  # The machine's holdout, if it had one and the run had a lesson.
    Index("lg_traces_id", "id", unique=True),
    # Listings and the report are answered from this alone, without reading any trace's body.
    Index(
        "lg_traces_time",
        *("project", "started_at", "seq", "tool_calls", "tool_errors", "reward"),
        *("status", "owner", "thread_id", "agent", "tenant_id", *COST_COLUMNS),
    ),
    Index(
        "lg_traces_agent",
        *(
            "project",
            "agent",
            "started_at",
            "tool_calls",
            "tool_errors",
            "reward",
            "tenant_id",
            *COST_COLUMNS,
        ),
    ),
    Index("lg_traces_thread", "project", "owner", "thread_id", "seq", "started_at"),
    sqlite_autoincrement=True,
)
_partial_index(
    "lg_traces_tenant",
    traces.c.tenant_id.is_not(None),
    *traces.c["project", "tenant_id", "started_at", "seq", "owner", "agent"],
    *traces.c["tool_calls", "tool_errors", "reward", *COST_COLUMNS],
)
_partial_index(
    "lg_traces_holdout",
    traces.c.holdout.is_not(None),
    *traces.c["project", "started_at", "tenant_id", "agent", "holdout", "owner", "thread_id", "seq"],
    *traces.c[
        "lessons_shown", "lessons_withheld", "input_tokens", "output_tokens", "model_calls", "tool_errors"
    ],
)
_partial_index(
    "lg_traces_named",
    traces.c.thread_name.is_not(None),
    *traces.c["project", "tenant_id", "thread_name", "seq"],
)
_partial_index("lg_traces_rules", traces.c.rules_due.is_not(None), traces.c.project, traces.c.rules_due)
_partial_index("lg_traces_model", traces.c.model_due.is_not(None), traces.c.project, traces.c.model_due)
_partial_index(
    "lg_traces_waiting", traces.c.model_due.is_not(None), traces.c.project, traces.c.owner, traces.c.seq
)
_partial_index("lg_traces_leased", traces.c.lease.is_not(None), traces.c.lease)
_partial_index("lg_traces_failed", traces.c.failure.is_not(None), traces.c.project, traces.c.failure)
_partial_index("lg_traces_nested", traces.c.nested_agents.is_not(None), traces.c.seq)

# Keyed by content: a system prompt may be built for one user, and then must go when their traces do.
definitions = Table(
    "lg_definitions",
    metadata,
    Column("project", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("agent"),
    Column("registered_at", Double),
    _required("body"),
)

# What was added to each model request, by a digest of the conversation up to it. It names lines by their ids.
injections = Table(
    "lg_injections",
    metadata,
    Column("key", Text, primary_key=True),
    _required("project"),
    _required("owner"),
    Column("tenant_id", Text),
    Column("user_id", Text),
    _required("at", Double),
    _required("body"),
    Index("lg_injections_owner", "project", "owner"),
    sqlite_with_rowid=False,
)

# Records as they were sent to conversations, so that they can be sent again byte for byte.
injected_lines = Table(
    "lg_injected_lines",
    metadata,
    Column("id", Text, primary_key=True),
    _required("project"),
    _required("at", Double),
    _required("record_id", BigInteger),
    Column("quoted_id", BigInteger),
    _required("checksum", BigInteger),
    _required("kind"),
    _required("heading"),
    _required("text"),
    Index("lg_injected_lines_record", "record_id"),
    sqlite_with_rowid=False,
)
_partial_index(
    "lg_injected_lines_quoted", injected_lines.c.quoted_id.is_not(None), injected_lines.c.quoted_id
)
injected_lines.add_is_dependent_on(records)


@event.listens_for(injected_lines, "after_create")
def _erase_lines_with_their_records(_: Table, connection: Connection, **__: Any) -> None:
    """Triggers, so that no way of deleting or rewriting a record can leave a copy of its text behind."""
    erase = "".join(
        f"DELETE FROM lg_injected_lines WHERE {name} = OLD.id; " for name in ("record_id", "quoted_id")
    )
    action = f"BEGIN {erase}END"
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            "CREATE OR REPLACE FUNCTION lg_erase_lines() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN {erase}RETURN NULL; END $$"
        )
        action = "EXECUTE FUNCTION lg_erase_lines()"
    for trigger in (
        "lg_records_deleted AFTER DELETE ON lg_records FOR EACH ROW",
        "lg_records_rewritten AFTER UPDATE OF text ON lg_records FOR EACH ROW WHEN (OLD.text <> NEW.text)",
    ):
        connection.exec_driver_sql(f"CREATE TRIGGER {trigger} {action}")


# One row for each call of the learner's model.
usage = Table(
    "lg_usage",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    _required("project"),
    _required("at", Double),
    _required("seconds", Double),
    _required("input_tokens", Integer),
    _required("output_tokens", Integer),
    _required("traces", Integer),
    _counter("failed"),
    Column("agent", Text),
    Column("tenant", Text),  # A `tenant_tag`. Calls of format 1 have neither.
    Index("lg_usage_time", "project", "at"),
)

# Which traces `learn` has mined, and for whom.
mined_traces = Table(
    "lg_ledger",
    metadata,
    Column("trace_id", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    _required("project"),
    _required("at", Double),
    Column("failure", Text),
)


# A run that taught a lesson. Observations of the same thing by different owners have one `kind`.
observations = Table(
    "lg_sightings",
    metadata,
    *_columns(Text, "kind", "trace_id", key=True),
    *_columns(BigInteger, "lesson"),
    *_columns(Text, "project", "owner", "origin"),
    *_columns(Text, "voter"),  # A digest of the owner, or of an earlier one who may be the same person.
    *_columns(Double, "at"),
    Column("source", Text),  # A digest of the failed tool and of who would share its lessons.
    Column("waiting", Text),  # The thread's unit, while a later run may still bring the retry.
    Column("detail", Text),  # Kept for a sample of each kind, from which its lesson is written.
    Index("lg_sightings_lesson", "lesson", "at"),
    Index("lg_sightings_owner", "owner"),
    Index("lg_sightings_trace", "trace_id"),
)
for _name, _present in (("source", "detail"), ("kind", "detail"), ("waiting", "waiting")):
    _partial_index(f"lg_sightings_{_name}", observations.c[_present].is_not(None), observations.c[_name])

# One row for each owner who has voted for a part of a lesson.
votes = Table(
    "lg_votes",
    metadata,
    *_columns(Text, "lesson_key", "part", "owner", key=True),  # A record's key, and a digest of `body`.
    *_columns(Text, "project"),
    *_columns(Text, "topic"),  # The source's name, and a digest of the topic and of who shares its lessons.
    *_columns(Text, "subject"),  # A digest of the topic and the part's key.
    *_columns(Text, "material", "body", "trace_id"),
    *_columns(Integer, "anonymous"),
    *_columns(Double, "at"),
    Index("lg_votes_part", "lesson_key", "part", "anonymous", "at"),
    Index("lg_votes_owner", "owner", "topic", "lesson_key", "at"),
    Index("lg_votes_subject", "subject", "part"),
    Index("lg_votes_trace", "trace_id"),
)

evidence = Table(
    "lg_evidence",
    metadata,
    *_columns(Text, "trace_id", key=True),
    *_columns(BigInteger, "lesson", key=True),
    *_columns(Text, "project", "owner", "unit", "arm", "source"),
    *_columns(Double, "at", "outcome"),
    Index("lg_evidence_lesson", "lesson", "at"),
    sqlite_with_rowid=False,
)

# `units` sums the evidence of each thread, and `tallies` the threads' means. Both can be rebuilt.
units = Table(
    "lg_units",
    metadata,
    *_columns(Text, "unit", key=True),
    *_columns(BigInteger, "lesson", key=True),
    *_columns(Text, "arm", key=True),
    *_columns(Text, "project", "owner"),
    *_columns(Integer, "runs"),
    *_columns(Double, "total"),
    sqlite_with_rowid=False,
)

tallies = Table(
    "lg_tallies",
    metadata,
    *_columns(Text, "project", key=True),
    *_columns(BigInteger, "lesson", key=True),
    *_columns(Text, "arm", key=True),
    *_columns(Integer, "threads", "runs"),
    *_columns(Double, "total", "squares"),
    sqlite_with_rowid=False,
)

confidences = Table(
    "lg_confidences",
    metadata,
    *_columns(BigInteger, "lesson", key=True),
    *_columns(Integer, "step", key=True),
    *_columns(Text, "project", "event"),
    *_columns(Double, "at", "confidence"),
    *_columns(Integer, "runs"),
)

# Every schema that each tool has had.
tool_schemas = Table(
    "lg_tool_schemas", metadata, *_columns(Text, "project", "agent", "tool", "digest", key=True)
)

# A row for each trace that the rules have seen, with its calls and errors as they were added to `tool_days`.
tool_counts = Table(
    "lg_tool_counts",
    metadata,
    *_columns(Text, "trace_id", key=True),
    *_columns(Text, "project", "owner", "counts"),
    *_columns(Integer, "day"),
    Column("agent", Text),
    sqlite_with_rowid=False,
)

tool_days = Table(
    "lg_tool_days",
    metadata,
    *_columns(Text, "project", "tenant", "agent", "tool", key=True),  # A `tenant_tag`, or "*" for all.
    *_columns(Integer, "day", key=True),
    *_columns(Integer, "calls", "errors"),
    sqlite_with_rowid=False,
)

# OpenTelemetry spans that the server has acknowledged, masked. A span that is sent twice has one `digest`.
spans = Table(
    "lg_spans",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("project", "trace_id", "digest")),
    Column("tenant_id", Text),
    Column("user_id", Text),
    _required("is_root", Integer),
    _required("received_at", Double),
    Column("assembled_at", Double),
    _required("body"),
    Index("lg_spans_waiting", "project", "assembled_at", "trace_id", "received_at"),
)
