"""The list of lessons, and the pages that show, add, edit, restore and delete a record."""

from difflib import get_close_matches
from functools import partial
from typing import Any, Literal

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue

from lg_learning.dashboard import forms, review
from lg_learning.dashboard.actions import (
    Done,
    Notice,
    action,
    changed,
    did,
    fingerprint,
    is_stale,
    latest,
    only_if,
    refused,
    require_current,
    while_current,
)
from lg_learning.dashboard.site import (
    arg,
    choices,
    chosen,
    filters,
    in_tenant,
    machine,
    paged,
    paged_list,
    permit,
    render,
    user_url,
)
from lg_learning.display.formatting import DONE, LESSON_KINDS, counted, named, state
from lg_learning.errors import ConflictError, InvalidInputError, LearningError
from lg_learning.types import LESSONS, TURNS, Record

lesson_pages = Blueprint("lessons", __name__, url_prefix="/lessons")
record_pages = Blueprint("records", __name__, url_prefix="/records/<int(max=9223372036854775807):id>")

_IN_USE: dict[str, Any] = {"status": "active", "expired": False}
_STATES: dict[str, dict[str, Any]] = {
    "in use": _IN_USE,
    "shared": {**_IN_USE, "reach": ("agent", "namespace", "project")},
    "unshared": {**_IN_USE, "reach": "owner"},
    "expired": {"status": "active", "expired": True},
    **{status: {"status": status} for status in ("pending", "retired", "rejected", "superseded", "all")},
}
_KINDS = {"any": None, **LESSON_KINDS}
_ROWS = 10


class UnknownToolError(InvalidInputError):
    """A lesson names a tool that its agent is not known to have. The form then offers to keep the name."""


@lesson_pages.get("", endpoint="index")
def list_lessons() -> str:
    records = machine().records
    search: dict[str, Any] = {"store": LESSONS, "contains": arg("q")}
    where = {**search, **filters(), **chosen("status", _STATES), "origin": chosen("kind", _KINDS)}
    total = records.count(**where)
    page = paged(partial(records.list, **where), lambda: total)
    machine().learnings.weigh(page.items)
    elsewhere = 0 if total else records.count(**search, status=None)
    return render("lessons.html", page=page, total=total, elsewhere=elsewhere, states=_STATES, kinds=_KINDS)


@lesson_pages.route("/new", methods=["GET", "POST"], endpoint="add")
@action
def add_lesson() -> Done | ResponseReturnValue:
    fields = blank = list(forms.fields_of(machine().learnings.store, {}))
    agent, error = request.form.get("agent") or choices().agent, None
    if request.method == "POST":
        fields = forms.filled(blank, request.form)
        try:
            lesson = _add(forms.changes(blank, fields), agent)
            return Done(url_for("records.show", id=lesson.id), [did("Added", lesson)])
        except LearningError as raised:
            error = raised
    return _form(None, fields, agent, error)


def _add(data: dict[str, Any], agent: str | None) -> Record:
    permit("add")
    if agent is None:
        raise InvalidInputError("Choose the agent that the lesson is for.")
    lessons, whose = machine().learnings, {"agent": agent, **in_tenant(request.form.get("tenant"))}
    _check_tool(data.get("tool"), agent)
    for same in lessons.duplicates(data.get("text") or "", tool=data.get("tool"), **whose):
        message = f"Lesson #{same.id} already says this, and is {state(same)}. Nothing was added."
        raise ConflictError(message, same.id)
    return lessons.add(**whose, **data)


def _check_tool(tool: str | None, agent: str | None) -> None:
    """A lesson about a misspelt tool would never be recalled."""
    known = machine().traces.tools(agent) if tool and "new_tool" not in request.form else ()
    if tool and known and tool not in known:
        close = get_close_matches(tool.lower(), known)
        hint = (
            f"Did you mean {' or '.join(close)}?" if close else f"Its tools include {', '.join(known[:10])}."
        )
        raise UnknownToolError(f"No run of {agent} has had a tool named {tool}. {hint}")


def _form(
    record: Record | None, fields: list[forms.FormField], agent: str | None, error: LearningError | None
) -> ResponseReturnValue:
    page = render(
        "edit.html",
        record=record,
        waiting=record and review.explained(record),
        fields=fields,
        agent=agent,
        tools=machine().traces.tools(agent) if record is None or record.store == LESSONS else None,
        offers_new_tool=isinstance(error, UnknownToolError) or "new_tool" in request.form,
        problem=error and refused(error),
    )
    return page, 400 if error else 200


@record_pages.get("", endpoint="show")
def show_record(id: int) -> str:
    records = machine().records
    record = records.require(id)
    return render(
        "record.html",
        record=record,
        current=latest(record),
        waiting=review.explained(record),
        versions=paged_list(records.history(id)[::-1], name="versions", size=_ROWS),
        sources=paged_list(records.sources(id), name="sources", size=_ROWS),
        **(_evidence(record) if record.store == LESSONS else {}),
    )


def _evidence(lesson: Record) -> dict[str, Any]:
    lessons = machine().learnings
    lessons.weigh([lesson])
    return {
        "history": lessons.confidence_history(lesson),
        "evidence": paged(partial(lessons.evidence, lesson), name="evidence", size=_ROWS),
        "taught": paged(partial(lessons.source_traces, lesson), name="taught", size=_ROWS),
    }


@record_pages.route("/edit", methods=["GET", "POST"], endpoint="edit")
@action
def edit_record(id: int) -> Done | ResponseReturnValue:
    record = machine().records.require(id)
    if record.store == TURNS:
        raise InvalidInputError("What was said cannot be edited, only deleted.")
    permit("edit", record)
    fields = before = list(forms.fields_of(machine().records.collection(record).store, record.data))
    if request.method == "POST":
        fields = forms.filled(before, request.form)
    try:
        if record.status not in ("active", "pending"):
            raise changed(record)
        if request.method == "POST":
            require_current(record)
            with while_current(record):
                return _save(record, forms.changes(before, fields))
    except LearningError as error:
        return _form(record, fields, record.agent, error)
    return _form(record, fields, record.agent, None)


def _save(record: Record, changes: dict[str, Any]) -> Done:
    verbs, approve = machine().records.collection(record), "approve" in request.form
    if changes.get("text", "") is None:
        changes["text"] = ""  # To `update`, a text of `None` is one that was left out.
    if approve:
        permit("approve", record)
    if record.store == LESSONS:
        _check_tool(changes.get("tool"), record.agent)
    if approve and record.store == LESSONS:
        return Done(
            url_for("review.index"), [did("Approved", machine().learnings.approve(record, **changes))]
        )
    if "no_end" in request.form:
        changes["until"] = None
    saved = verbs.update(record, **changes) if changes else record
    if approve:
        return Done(url_for("review.index"), [did("Approved", verbs.approve(saved))])
    notice = Notice("Nothing was changed.") if saved.id == record.id else did("Saved", saved)
    return Done(url_for(".show", id=saved.id), [notice])


@record_pages.post("/<any(approve, reject, retire):decision>", endpoint="decide")
@action
def decide_record(id: int, decision: review.Decision) -> Done:
    record = machine().records.require(id)
    review.check(decision, record)
    decided = review.carry_out(decision, record)
    return Done(url_for(".show", id=decided.id), [did(DONE[decision], decided)])


@record_pages.route("/<any(delete, restore):change>", methods=["GET", "POST"], endpoint="confirm")
@action
def confirm_change(id: int, change: Literal["delete", "restore"]) -> Done | ResponseReturnValue:
    """List all that the change would do, and carry it out only while that list holds."""
    records = machine().records
    record = records.require(id)
    permit(change, record)
    if change == "restore" and record.status in ("active", "pending"):
        raise changed(record)
    effects = records.preview(record, change)

    def require_same_effects() -> None:
        nonlocal effects
        effects = records.preview(record.id, change)
        if is_stale(fingerprint(effect.record for effect in effects)):
            raise ConflictError("This list has changed since the page was loaded, so nothing was done.", id)

    problem = None
    if request.method == "POST":
        try:
            with only_if(require_same_effects):
                if change == "delete":
                    return _delete(record, others=len(effects) - 1)
                restored = records.collection(record).restore(record)
            return Done(url_for(".show", id=restored.id), [did("Restored", restored)])
        except ConflictError as error:
            problem = refused(error)
    machine().learnings.weigh([record])
    # A lesson's evidence stays while any version of it does, such as one that has since been shared.
    versions = {each.id for each in records.history(record) if each.lineage == record.lineage}
    page = render(
        "confirm.html",
        record=record,
        change=change,
        effects=effects,
        all_versions=versions <= {effect.record.id for effect in effects},
        seen=fingerprint(effect.record for effect in effects),
        problem=problem,
    )
    return page, 400 if problem else 200


def _delete(record: Record, *, others: int) -> Done:
    machine().records.collection(record).delete(record)
    more = f" and {counted(others, 'other record')}" if others > 0 else ""
    notice = Notice(f"Deleted {named(record)}{more}.")
    if record.store == LESSONS or record.user_id is None:
        return Done(url_for("lessons.index"), [notice], erased=True)
    return Done(user_url("users.show", record.tenant_id, id=record.user_id), [notice], erased=True)
