"""Changes as values. Extraction, agent tools, the API, the CLI and the dashboard all write these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from lg_learning.identity import Identity
from lg_learning.records import Origin, Reach, Record
from lg_learning.stores.declaration import Data


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a change comes from."""

    origin: Origin = "app"
    who: Identity | None = None
    """Its `trace_id` and `thread_id` are noted on the record."""
    sources: Sequence[str] = ()
    at: datetime | None = None
    """When it was said. By default, now."""


@dataclass(frozen=True, kw_only=True)
class Put(Provenance):
    """Add a record, or patch the one with the same key. Saying a known thing again only adds its source."""

    store: str
    who: Identity
    data: Data
    until: datetime | None = None
    replaces: int | None = None
    """A record of the same store and scope that this contradicts."""
    drop: Sequence[str] = ()
    """In a keyed store, the parts that no longer hold, as `patching.parts` names them."""
    reach: Reach | None = None
    """By default, the store's."""
    key: str | None = None
    """By default, the store's key or a hash of the text."""
    meta: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Confirm(Provenance):
    """Note that a record was said again, in other words."""

    id: int


@dataclass(frozen=True, kw_only=True)
class Revise(Provenance):
    """Make a new version with these fields set outright. `None` clears a field."""

    id: int
    data: Data
    until: datetime | Literal["keep"] | None = "keep"


@dataclass(frozen=True)
class Supersede:
    id: int
    by: int


@dataclass(frozen=True)
class Decide:
    """A decision about a record. `restore` undoes a retirement, a rejection or a replacement."""

    id: int
    decision: Literal["approve", "reject", "retire", "restore"]


@dataclass(frozen=True)
class Delete:
    """Wipe a record, named by any of its versions, and take the exchanges that it came from out of recall."""

    id: int


Change = Put | Confirm | Revise | Supersede | Decide | Delete
Outcome = Literal["added", "updated", "known", "pending", "outdated", "refused", "deleted"]
"""`outdated`: something newer stands. `refused`: the same was rejected or retired before."""


@dataclass(frozen=True)
class Applied:
    record: Record
    outcome: Outcome
