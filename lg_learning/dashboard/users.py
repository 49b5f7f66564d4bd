"""The list of users, one user's data, and the playground that shows what recall gives them."""

from collections.abc import Mapping
from functools import partial
from tempfile import TemporaryFile
from typing import Any

from flask import Blueprint, redirect, request, send_file, url_for
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from lg_learning.dashboard.actions import Done, action, last_result, refused
from lg_learning.dashboard.site import (
    FILTERS,
    PAGE_SIZE,
    arg,
    choices,
    chosen,
    filters,
    in_tenant,
    is_known,
    machine,
    paged,
    permit,
    render,
    similar_users,
    typed_user,
    user_tenant,
    user_url,
)
from lg_learning.errors import InvalidInputError, LearningError
from lg_learning.types import LESSONS, TURNS

user_pages = Blueprint("users", __name__)
playground_pages = Blueprint("playground", __name__, url_prefix="/playground")

_STATES = {"latest": ("active", "pending"), "with history": None}
_PREVIEW = 5
_RUNS_WITH_DROPPED = 50
_MAX_DROPPED = 20


@user_pages.get("/users", endpoint="index")
def list_users() -> str:
    page = paged(partial(machine().users, arg("q"), **filters()))
    elsewhere = not page.items and any(map(arg, FILTERS)) and bool(machine().users(arg("q"), limit=1))
    return render("users.html", page=page, elsewhere=elsewhere)


@user_pages.get("/user", endpoint="show")
def show_user() -> str:
    whose, records = _requested_user(), machine().records
    user, tenant = whose.values()
    if not is_known(user, tenant):
        return render("unknown_user.html", user=user, tenant=tenant, similar=similar_users(user))
    # The app may have stores that this machine does not declare.
    held = [each.store for each in records.list(**whose, status=None, limit=200)]
    stores = list(dict.fromkeys([*machine().stores, *held, TURNS]))
    only = arg("store")
    runs = machine().traces.list(**whose, agent=arg("agent"), limit=_RUNS_WITH_DROPPED)
    return render(
        "user.html",
        user=user,
        tenant=tenant,
        runs=machine().traces.count(**whose, agent=arg("agent")),
        stores=stores,
        sections={store: _section(store, whose) for store in ([only] if only else stores)},
        dropped=[(item, trace.id) for trace in runs for item in trace.dropped][:_MAX_DROPPED],
        states=_STATES,
    )


def _section(store: str, whose: dict[str, Any]) -> dict[str, Any]:
    """One store's part of a user's page. Their own data serves every agent, and their lessons only one."""
    records = machine().records
    where = {
        **whose,
        "store": store,
        "contains": arg("q"),
        "agent": arg("agent") if store == LESSONS else None,
    }
    listed = {**where, "status": chosen("status", _STATES)}
    total = records.count(**listed)
    size = PAGE_SIZE if arg("store") else _PREVIEW
    return {
        "page": paged(partial(records.list, **listed), lambda: total, size=size),
        "total": total,
        "expired": total and records.count(**where, expired=True),
    }


@user_pages.get("/user/export", endpoint="export")
def export_user() -> ResponseReturnValue:
    whose = _requested_user()
    file = TemporaryFile()  # noqa: SIM115 - the response closes it
    try:
        machine().export(file, **whose)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    name = f"{secure_filename(whose['user_id'])[:80] or 'user'}.jsonl"
    return send_file(file, "application/jsonl", as_attachment=True, download_name=name)


@user_pages.route("/user/forget", methods=["GET", "POST"], endpoint="forget")
@action
def forget_user() -> Done | ResponseReturnValue:
    whose, records = _requested_user(), machine().records
    user, tenant = whose.values()
    permit("forget")
    if request.method == "POST" and "confirmed" in request.form:
        erasure = machine().forget(**whose)
        return Done(user_url(".forgotten", tenant, id=user), value=erasure, erased=True)
    page = render(
        "forget.html",
        user=user,
        tenant=tenant,
        runs=machine().traces.count(**whose),
        held=records.count(**whose, status=None),
        turns=records.count(**whose, store=TURNS, status=None),
    )
    return page, 400 if request.method == "POST" else 200


@user_pages.get("/user/forgotten", endpoint="forgotten")
def show_erasure() -> ResponseReturnValue:
    result = last_result()
    if result is None or result.value is None:
        return redirect(url_for(".index"))
    return render("forgotten.html", user=arg("id"), erasure=result.value)


def _requested_user() -> dict[str, Any]:
    tenant = user_tenant()
    if user := typed_user(arg("id"), tenant):
        return {"user_id": user, "tenant_id": tenant}
    raise InvalidInputError("Say which user.")


@playground_pages.post("", endpoint="ask")
@action
def ask() -> Done:
    """Redirect, so that Back returns to the results. The message may be too long or private for a URL."""
    return Done(url_for(".show"), value=request.form.to_dict())


@playground_pages.get("", endpoint="show")
def playground() -> tuple[str, int]:
    result = last_result()
    asked: Mapping[str, str] = (result and result.value) or {**request.args, "tenant": user_tenant() or ""}
    ids = {"tenant_id": None, **in_tenant(asked.get("tenant"))}
    shown: dict[str, Any] = {"context": None, "unknown": None, "no_thread": None, "problem": None}
    try:
        ids["user_id"] = user = typed_user(asked.get("user"), ids["tenant_id"])
        ids["agent"] = asked.get("agent") or _agent_for(ids)
        if user and not is_known(user, ids["tenant_id"]):
            shown |= {"unknown": user, "similar": similar_users(user)}
        if thread := asked.get("thread", "").strip():
            found = machine().traces.list(thread=thread, user_id=user, tenant_id=ids["tenant_id"])
            threads = [each.thread_id for each in found]
            ids["thread_id"] = thread if thread in threads or not threads else threads[0]
            shown["no_thread"] = None if threads else thread
        if "message" in asked:
            shown["context"] = machine().recall(asked["message"], **ids)
    except LearningError as error:
        shown["problem"] = refused(error)
    return render("playground.html", asked=asked, ids=ids, **shown), 400 if shown["problem"] else 200


def _agent_for(whose: Mapping[str, Any]) -> str:
    """The agent that served the user last, or else the one that forms start with."""
    runs = machine().traces.list(limit=1, **whose) if whose["user_id"] else ()
    return runs[0].agent if runs else choices().agent or choices().agents[0]
