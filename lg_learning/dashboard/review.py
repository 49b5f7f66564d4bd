"""The review queue, and decisions on one item or many."""

from functools import partial
from typing import Literal

from flask import Blueprint, request

from lg_learning.dashboard.actions import (
    Done,
    Notice,
    action,
    did,
    latest,
    refused,
    require_current,
    while_current,
)
from lg_learning.dashboard.site import filters, here, machine, paged, permit, render
from lg_learning.display.formatting import DONE, counted
from lg_learning.errors import ConflictError, LearningError
from lg_learning.types import LESSONS, Record

review_pages = Blueprint("review", __name__, url_prefix="/review")
Decision = Literal["approve", "reject", "retire"]
_MAX_PROBLEMS = 5


@review_pages.get("", endpoint="index")
def review_queue() -> str:
    records = machine().records
    total = records.count(to_review=True, **filters())
    page = paged(partial(records.to_review, **filters()), lambda: total)
    elsewhere = 0 if total else records.count(to_review=True)
    return render("review.html", page=page, to_review=total, elsewhere=elsewhere)


@review_pages.post("", endpoint="decide")
@action
def decide_selected() -> Done:
    """The pressed button is named for the decision, and its value is an id or "selected"."""
    decision: Decision = "approve" if "approve" in request.form else "reject"
    pressed = request.form[decision]
    ids = request.form.getlist("selected") if pressed == "selected" else [pressed]
    decided, problems = _decide_each(decision, ids)
    notices = [] if ids else [Notice("Tick at least one item first.", bad=True)]
    if len(decided) == 1:
        notices.append(did(DONE[decision], decided[0]))
    elif decided:
        listed = ", ".join(dict.fromkeys(f"#{each.id}" for each in decided))
        notices.append(Notice(f"{DONE[decision]} {counted(len(decided), 'item')}: {listed}."))
    notices += problems[:_MAX_PROBLEMS]
    if len(problems) > _MAX_PROBLEMS:
        notices.append(Notice(f"{len(problems) - _MAX_PROBLEMS} more were left as they are.", bad=True))
    return Done(here(all=None), notices)


def _decide_each(decision: Decision, ids: list[str]) -> tuple[list[Record], list[Notice]]:
    records, checked, decided, problems = machine().records, [], [], []
    for id in ids:
        try:
            check(decision, record := records.require(id), f"seen.{id}")
            checked.append(record)
        except LearningError as error:
            problems.append(refused(error))
    for loaded in checked:
        try:
            # A decision on a lesson also settles, or rewords, the other users' copies of it.
            record = records.require(loaded)
            if not _awaits_review(current := latest(record)):
                decided.append(current)
                continue
            check(decision, record, f"seen.{record.id}")
            decided.append(carry_out(decision, record, f"seen.{record.id}"))
        except LearningError as error:
            problems.append(refused(error))
    return decided, problems


def explained(record: Record) -> Record | None:
    """The record with its `review`, if it is in the queue."""
    return next(iter(machine().records.list(to_review=True, store=record.store, id=record)), None)


def check(decision: Decision, record: Record, seen: str = "seen") -> None:
    """Refuse a decision on other words than were read, or one that would undo another reviewer's."""
    require_current(record, seen)
    if decision != "retire" and not _awaits_review(record):
        raise ConflictError(f"#{record.id} no longer awaits review, and was left as it is.", record.id)
    permit(decision, record)


def carry_out(decision: Decision, record: Record, seen: str = "seen") -> Record:
    with while_current(record, seen):
        if decision == "approve" and record.store == LESSONS:
            return machine().learnings.approve(record, all_tenants="all_tenants" in request.form)
        verbs = machine().learnings if decision == "retire" else machine().records.collection(record)
        decided: Record = getattr(verbs, decision)(record)
    return decided


def _awaits_review(record: Record) -> bool:
    return record.status == "pending" or (record.status, record.reach) == ("active", "owner")
