"""The review queue: what is pending in any store, and the lessons that serve one user."""

from functools import partial

from flask import Blueprint, flash, redirect, request
from flask.typing import ResponseReturnValue

from lg_learning import LearningError
from lg_learning.dashboard.current import agent_names, arg, here, machine, paged, render
from lg_learning.dashboard.pages.records import Decision, awaits_review, carry_out
from lg_learning.display.words import DONE, counted

pages = Blueprint("review", __name__, url_prefix="/review")
_PROBLEMS_SHOWN = 5


@pages.get("")
def index() -> str:
    records, agent = machine().records, arg("agent")
    page = paged(partial(records.to_review, agent=agent))
    total = records.count(to_review=True, agent=agent)
    return render("review.html", page=page, total=total, agents=agent_names())


@pages.post("")
def decide() -> ResponseReturnValue:
    """The pressed button is named for the decision, and its value is an id or "selected"."""
    decision: Decision = "approve" if "approve" in request.form else "reject"
    pressed = request.form[decision]
    ids = request.form.getlist("selected") if pressed == "selected" else [pressed]
    if not ids:
        flash("Tick at least one item first.", "bad")
    problems = _decide_each(decision, ids)
    if len(ids) > len(problems):
        flash(f"{DONE[decision]} {counted(len(ids) - len(problems), 'item')}.")
    for problem in problems[:_PROBLEMS_SHOWN]:
        flash(problem, "bad")
    if len(problems) > _PROBLEMS_SHOWN:
        flash(f"{len(problems) - _PROBLEMS_SHOWN} more were left as they are.", "bad")
    return redirect(here(all=None), 303)


def _decide_each(decision: Decision, ids: list[str]) -> list[str]:
    records, problems = machine().records, []
    waited = {id for id in ids if (record := records.get(id)) and awaits_review(record)}
    for id in ids:
        try:
            record = records.require(id)
            # Approving a lesson also settles the other users' copies of it.
            if awaits_review(record) or id not in waited:
                carry_out(decision, record)
        except LearningError as error:
            problems.append(str(error))
    return problems
