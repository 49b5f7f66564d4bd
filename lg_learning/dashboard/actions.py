"""Carries out each posted form once, refuses one that is out of date, and keeps what the next page says."""

import secrets
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import wraps
from threading import Lock
from typing import Any, NamedTuple, ParamSpec
from urllib.parse import urlencode

from cachetools import LRUCache
from flask import current_app, redirect, request
from flask.typing import ResponseReturnValue

from lg_learning.dashboard.site import arg, machine
from lg_learning.display.formatting import named
from lg_learning.errors import ConflictError
from lg_learning.text.truncation import truncate
from lg_learning.text.values import digest
from lg_learning.types import Record

P = ParamSpec("P")
_MAX_RESULTS = 200


class Notice(NamedTuple):
    """A sentence at the top of a page, with a link to the record that it is about."""

    text: str
    record_id: int | None = None
    bad: bool = False


@dataclass(frozen=True)
class Done:
    """What a form did: where the browser goes next, and what that page shows."""

    url: str
    notices: list[Notice] = field(default_factory=list)
    value: Any = None
    erased: bool = False
    """Whether stored text was erased, so that earlier results must not go on quoting it."""


class Results:
    """The results of the latest forms. They stay on the server, since they quote users."""

    def __init__(self) -> None:
        self.by_key: LRUCache[str, Done] = LRUCache(_MAX_RESULTS)
        self.reading = Lock()
        self.acting = Lock()
        """Held from a form's checks until its change is stored, so that a form sent twice acts once."""

    def get(self, key: str | None) -> Done | None:
        with self.reading:
            return self.by_key.get(key or "")

    def put(self, key: str, done: Done) -> None:
        with self.reading:
            if done.erased:
                self.by_key.update({each: Done(old.url) for each, old in [*self.by_key.items()]})
            self.by_key[key] = done


def action(view: Callable[P, Done | ResponseReturnValue]) -> Callable[P, ResponseReturnValue]:
    """Redirect when a view returns `Done`. The same form sent again gets that answer, and does nothing."""

    @wraps(view)
    def once(*args: P.args, **kwargs: P.kwargs) -> ResponseReturnValue:
        results = _results()
        nonce = request.form.get("once") or secrets.token_hex()
        key = digest(nonce, request.full_path, [*request.form.items(multi=True)])
        with results.acting if request.method == "POST" else nullcontext():
            result = results.get(key) or view(*args, **kwargs)
            if not isinstance(result, Done):
                return result
            if result is not results.get(key):
                results.put(key, result)
        return redirect(f"{result.url}&{urlencode({'done': key})}", 303)

    return once


def last_result() -> Done | None:
    """What the form did that led to this page."""
    return _results().get(arg("done"))


def did(verb: str, record: Record) -> Notice:
    """A notice that names the record and quotes its start."""
    return Notice(f"{verb} {named(record)}: “{truncate(record.text, 100)}”", record.id)


def refused(error: Exception) -> Notice:
    return Notice(str(error), error.record_id if isinstance(error, ConflictError) else None, bad=True)


def fingerprint(records: Iterable[Record]) -> str:
    """Stands for all that a page shows of these records and a decision rests on. A form sends it back."""
    return digest(
        *((each.id, each.status, each.reach, each.tenant_id, each.text, each.data) for each in records)
    )


def is_stale(current: str, name: str = "seen") -> bool:
    """Whether the posted form was made for another state than the current one."""
    return request.form.get(name, current) != current


def require_current(record: Record, name: str = "seen") -> None:
    """Refuse a change to a record that has been replaced, or has changed since the form was made."""
    if record.status == "superseded" or is_stale(fingerprint([record]), name):
        raise changed(record)


def only_if(check: Callable[[], object]) -> AbstractContextManager[None]:
    """Make a check again in the transaction of the block's change, since another process may come between."""
    return machine()._db.only_if(check)


def while_current(record: Record, name: str = "seen") -> AbstractContextManager[None]:
    """`require_current`, in the transaction of the block's change."""
    return only_if(lambda: require_current(machine().records.require(record.id), name))


def changed(record: Record) -> ConflictError:
    """The error that says what has become of a record, and leads to its current version."""
    current = latest(record)
    if current is not record:
        now = f"#{current.id} has replaced it"
    else:
        now = (
            "it is now shared"
            if record.shared and record.status == "active"
            else f"it is now {record.status}"
        )
    message = (
        f"{named(record).capitalize()} has changed since this page was loaded: {now}. Nothing was saved."
    )
    return ConflictError(message, current.id)


def latest(record: Record) -> Record:
    """The record that has taken this one's place, or else the record itself."""
    while record.superseded_by and (successor := machine().records.get(record.superseded_by)):
        record = successor
    return record


def _results() -> Results:
    found: Results = current_app.extensions["results"]
    return found
