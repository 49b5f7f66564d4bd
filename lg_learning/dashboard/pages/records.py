"""One record of any store: its sources and history, and the ways to change it."""

from functools import partial
from typing import Any, Literal

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from lg_learning import InvalidInputError, LearningError, Record
from lg_learning.dashboard import forms
from lg_learning.dashboard.current import machine, paged, paged_list, permit, render
from lg_learning.display.words import DONE, kind
from lg_learning.records import LESSONS, TURNS

pages = Blueprint("records", __name__, url_prefix="/records/<int(max=9223372036854775807):id>")
Decision = Literal["approve", "reject", "retire", "restore"]
_ROWS = 10


@pages.get("")
def show(id: int) -> str:
    records = machine().records
    record = records.require(id)
    return render(
        "record.html",
        record=record,
        versions=paged_list(records.history(id)[::-1], "versions", _ROWS),
        sources=paged_list(records.sources(id), "sources", _ROWS),
        **(_evidence(record) if record.store == LESSONS else {}),
    )


def _evidence(lesson: Record) -> dict[str, Any]:
    lessons = machine().learnings
    lessons.weigh([lesson])
    return {
        "history": lessons.confidence_history(lesson),
        "evidence": paged(partial(lessons.evidence, lesson), "evidence", _ROWS),
        "taught": paged(partial(lessons.source_traces, lesson), "taught", _ROWS),
    }


@pages.route("/edit", methods=["GET", "POST"])
def edit(id: int) -> ResponseReturnValue:
    record = machine().records.require(id)
    if record.store == TURNS:
        raise InvalidInputError("What was said cannot be edited, only deleted.")
    permit("edit", record)
    fields = before = list(forms.fields_of(machine().records.collection(record).store, record.data))
    problem = None
    if request.method == "POST":
        fields = forms.filled(before, request.form)
        approve = "approve" in request.form
        try:
            saved = _save(record, forms.changes(before, fields), approve=approve)
        except LearningError as error:
            problem = str(error)
        else:
            flash(f"{'Approved' if approve else 'Saved'} {_name(saved)}.")
            return redirect(url_for("review.index") if approve else url_for(".show", id=saved.id), 303)
    return render("edit.html", record=record, fields=fields, problem=problem), 400 if problem else 200


def _save(record: Record, changes: dict[str, Any], *, approve: bool) -> Record:
    if approve:
        permit("approve", record)
        if record.store == LESSONS:
            return machine().learnings.approve(record, **changes)
    verbs = machine().records.collection(record)
    saved = verbs.update(record, **changes) if changes else record
    return verbs.approve(saved) if approve else saved


@pages.post("/<any(approve, reject, retire, restore):decision>")
def decide(id: int, decision: Decision) -> ResponseReturnValue:
    record = carry_out(decision, machine().records.require(id))
    flash(f"{DONE[decision]} {_name(record)}.")
    return redirect(url_for(".show", id=record.id), 303)


def awaits_review(record: Record) -> bool:
    return record.status == "pending" or (record.status, record.reach) == ("active", "owner")


def carry_out(decision: Decision, record: Record) -> Record:
    if decision in ("approve", "reject") and not awaits_review(record):
        raise InvalidInputError(f"#{record.id} no longer awaits review, and was left as it is.")
    permit(decision, record)
    verbs = machine().learnings if decision == "retire" else machine().records.collection(record)
    decided: Record = getattr(verbs, decision)(record)
    return decided


@pages.route("/delete", methods=["GET", "POST"])
def delete(id: int) -> ResponseReturnValue:
    record = machine().records.require(id)
    permit("delete", record)
    if request.method != "POST":
        return render("delete.html", record=record)
    machine().records.collection(record).delete(record)
    flash(f"Deleted {_name(record)}.")
    if record.store == LESSONS or record.user_id is None:
        return redirect(url_for("lessons.index"), 303)
    return redirect(url_for("users.show", id=record.user_id), 303)


def _name(record: Record) -> str:
    return f"{kind(record.store).lower()} #{record.id}"
