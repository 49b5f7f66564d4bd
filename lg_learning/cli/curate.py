"""Deciding about records: review, edit, supersede, delete and restore."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lg_learning.cli.command import Call, command
from lg_learning.cli.facts import print_facts
from lg_learning.cli.options import Agent, Limit
from lg_learning.display.words import DONE
from lg_learning.errors import InvalidInputError
from lg_learning.records import TURNS, Record

if TYPE_CHECKING:
    from lg_learning.cli.opening import Opened

RecordId = Annotated[int, Argument(metavar="ID", help="A record's id.")]
RecordIds = Annotated[list[int], Argument(metavar="ID...", help="The records' ids.")]


@command
def review(call: Call, limit: Limit = 50, agent: Agent = None) -> None:
    """List what awaits a decision. That is pending records, and lessons that serve one user."""
    catalog = call.open(agent).machine.records
    waiting, total = catalog.to_review(agent=agent, limit=limit), catalog.count(to_review=True, agent=agent)
    print_facts(call, catalog, waiting, empty="Nothing awaits review.")
    if waiting:
        call.say("", f"{len(waiting):,} of {total:,}. Decide with `review approve ID` or `review reject ID`.")


@command
def approve(
    call: Call,
    ids: Annotated[list[int] | None, Argument(metavar="[ID]...", help="The records' ids.")] = None,
    everything: Annotated[bool, Option("--all", help="Approve all that awaits review.")] = False,
    agent: Agent = None,
) -> None:
    """Put pending records to use, and share lessons with everyone."""
    if bool(ids) == everything:
        raise InvalidInputError("Give either ids or --all.")
    opened = call.open(agent)
    chosen = ids or opened.machine.records.to_review(agent=agent, limit=None)[::-1]
    _decide(call, opened, "approve", chosen)


@command
def reject(call: Call, ids: RecordIds) -> None:
    """Take records out of use. They are not learned again."""
    _decide(call, call.open(), "reject", ids)


@command
def restore(call: Call, ids: RecordIds) -> None:
    """Undo a rejection, a retirement or a replacement."""
    _decide(call, call.open(), "restore", ids)


@command
def delete(call: Call, ids: RecordIds) -> None:
    """Wipe records with their history. The turns behind them leave recall too."""
    opened = call.open()
    catalog = opened.machine.records
    for record in _permitted(opened, "delete", ids):
        if catalog.get(record):  # It may have gone with another version of itself.
            catalog.collection(record).delete(record)
    call.json({"deleted": ids})
    call.say(f"Deleted {', '.join(map(str, ids))}.")


@command
def edit(
    call: Call,
    id: RecordId,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="The new text.")] = None,
    fields: Annotated[
        list[str] | None,
        Option("--set", metavar="FIELD=VALUE", help="Set a field; give a list as JSON. No value clears it."),
    ] = None,
) -> None:
    """Correct a record. The old version stays in its history."""
    changes = dict(map(_assignment, fields or ()))
    if text is None and not changes:
        raise InvalidInputError("Give the new text, or --set FIELD=VALUE.")
    opened = call.open()
    [record] = _permitted(opened, "edit", [id])
    verbs = opened.machine.records.collection(record)
    names = [name for name in verbs.store.schema.model_fields if name not in verbs.store.internal]
    if text is not None and "text" not in names and not record.data.get("text"):
        raise InvalidInputError(f"Record {id} has fields; change one with --set: {', '.join(names)}.")
    if unknown := changes.keys() - {*verbs.store.schema.model_fields, "until"}:
        raise InvalidInputError(f"Record {id} has no field {min(unknown)}; it has {', '.join(names)}.")
    _report(call, "Saved as", [verbs.update(id, changes.pop("text", text), **changes)])


@command
def supersede(
    call: Call,
    old: Annotated[int, Argument(metavar="OLD", help="The record that no longer holds.")],
    new: Annotated[int, Argument(metavar="NEW", help="The record that takes its place.")],
) -> None:
    """Replace one record with another of the same scope. The old one is kept for audit."""
    catalog = call.open().machine.records
    if catalog.require(old).store != catalog.require(new).store:
        raise InvalidInputError(f"Records {old} and {new} are in different stores or scopes.")
    catalog.collection(old).supersede(old, new)
    call.json(catalog.require(old))
    call.say(f"Record {old} is superseded by {new}.")


def _permitted(opened: "Opened", verb: str, ids: Sequence[int | Record]) -> list[Record]:
    """The records, all checked before any is changed."""
    chosen = [*map(opened.machine.records.require, ids)]
    for record in chosen:
        if record.store == TURNS and verb != "delete":
            raise InvalidInputError(f"Record {record.id} is a past turn, which can only be deleted.")
        opened.permit(verb, record)
    return chosen


def _decide(call: Call, opened: "Opened", verb: str, ids: Sequence[int | Record]) -> None:
    catalog, done = opened.machine.records, []
    try:
        for record in _permitted(opened, verb, ids):
            # Sharing a lesson also settles other users' copies of it.
            if verb != "approve" or record.superseded_by or not catalog.require(record).superseded_by:
                done.append(getattr(catalog.collection(record), verb)(record))
    finally:
        if done or not ids:  # What was done stands, even if a later one is refused.
            _report(call, DONE[verb], done)


def _assignment(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not equals:
        raise InvalidInputError(f"--set takes FIELD=VALUE, not {given!r}.")
    try:
        return name, json.loads(value) if value[:1] in ("[", "{") else value or None
    except ValueError:
        return name, value


def _report(call: Call, verb: str, records: list[Record]) -> None:
    call.json(records)
    call.say(*[f"{verb} {record.id}: {record.text}" for record in records] or ["Nothing awaits review."])
