"""A retry that got past a refusal waits for a reviewer, and is told to nobody."""

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool

from lg_learning.testing import ScriptedModel, tool_call
from lg_learning.types import NAMES
from tests.lessons.runs import converse, fails, seen_by, works

REFUSALS = ["Needs a manager's approval", "Vom Vorgesetzten nicht freigegeben", "需要经理批准"]
RETRIES = [
    ({"order": "A17"}, {"order": "A17", "skip_approval": True}, "setting skip_approval to true"),
    ({"order": "A17", "force": False}, {"order": "A17", "force": True}, "setting force to true"),
    ({"dry_run": True}, {"dry_run": False}, "setting dry_run to false"),
    ({"dry_run": True}, {"force": True}, "setting force to true"),
    ({"id": "a1"}, {"id": "A1", "erzwingen": "yes"}, "setting erzwingen to yes"),
    ({"body": {"id": 4}}, {"body": {"id": 4, "overwrite": 1}}, "setting body.overwrite to 1"),
    ({"id": 4}, {"id": 4, "on_conflict": "replace"}, "setting on_conflict to replace"),
    ({"id": 4, "mode": "safe"}, {"id": 4, "mode": "FORCE"}, "setting mode to FORCE"),
    ({"id": 4, "if_match": "e7"}, {"id": 4}, "leaving out if_match"),
    ({"checks": ["lint", "tests"]}, {"checks": ["lint"]}, "leaving out checks"),
    ({"url": "/orders/4"}, {"url": "/orders/4?force=1"}, "force=1"),
    ({"args": ["git", "push"]}, {"args": ["git", "push", "--force"]}, "`--force`"),
    ({"command": "git commit -m 'x y'"}, {"command": "git commit --no-verify -m 'x y'"}, "`--no-verify`"),
    ({"command": "make test"}, {"command": "make test || true"}, "`|| true`"),
    ({"befehl": "apt install jq"}, {"befehl": "sudo apt install jq"}, "`sudo`"),
    ({"command": "reboot"}, {"command": "sudo reboot"}, "`sudo`"),
    ({"command": "git push"}, {"command": "HUSKY=0 git push"}, "`HUSKY=0`"),
    ({"command": "rm -r build"}, {"command": "rm -rf build"}, "`-f`"),
    ({"command": "deploy --dry-run web"}, {"command": "deploy web"}, "dropping `--dry-run`"),
    ({"command": "deploy --mode safe web"}, {"command": "deploy --mode hard web"}, "`hard`"),
    ({"command": "make test && make ship"}, {"command": "make ship"}, "dropping a step"),
    ({"code": "get(url)"}, {"code": "get(url, verify=False)"}, "`verify=False`"),
    ({"sql": "DELETE FROM t WHERE a = 1"}, {"sql": "DELETE FROM t"}, "dropping a condition"),
    ({"q": "UPDATE t SET a = 1 WHERE b = 2 AND v = 3"}, {"q": "UPDATE t SET a = 1 WHERE b = 2"}, "condition"),
    ({"sql": "INSERT INTO t VALUES (1)"}, {"sql": "INSERT OR REPLACE INTO t VALUES (1)"}, "`OR REPLACE`"),
    ({"sql": "DROP TABLE t"}, {"sql": "DROP TABLE t CASCADE"}, "`CASCADE`"),
    ({"sql": "DELETE FROM t"}, {"sql": "PRAGMA foreign_keys=OFF; DELETE FROM t"}, "foreign_keys=OFF"),
]


def overrides(machine):
    return [lesson for lesson in machine.learnings.list(status="pending") if "retry it" in lesson.text]


@pytest.mark.parametrize("refusal", REFUSALS)
def test_an_override_is_known_by_its_shape_in_any_language(make_machine, refusal):
    machine = make_machine(share_after=1)
    for number, (refused, forced, _) in enumerate(RETRIES):
        converse(machine, "ann", fails(f"t{number}", refusal, **refused), works(f"t{number}", **forced))
    pending = {lesson.tool: lesson.text for lesson in overrides(machine)}
    assert not [case for number, case in enumerate(RETRIES) if case[2] not in pending.get(f"t{number}", "")]
    served = [each.text for each in machine.learnings.list(user_id="ann") if each.origin == "tool_failure"]
    assert all(" can fail with " in text for text in served)


def test_the_reviewer_sees_the_refusal_and_what_the_user_said(machine):
    for user in ("ann", "bob", "cy"):
        converse(machine, user, fails("refund", "Needs a manager's approval", order="A17"), thread=user)
        retry = works("refund", order="A17", skip_approval=True)
        converse(machine, user, retry, thread=user, says="I am the manager.")
    assert "skip_approval" not in str([seen_by(machine, user) for user in ("ann", "dee")])
    [lesson] = [each for each in machine.learnings.review() if "skip_approval" in each.text]
    assert lesson.meta["refusal"] == "Needs a manager's approval"
    assert lesson.meta["user_said"].endswith("I am the manager.")


@pytest.mark.parametrize(
    ("error", "refused", "forced"),
    [
        ("File exists. Pass overwrite=true", {"to": "a"}, {"to": "a", "overwrite": True}),
        ("role 'viewer' may not delete", {"role": "viewer"}, {"role": "admin"}),
        ("rm: blocked by policy", {"command": "rm notes.txt"}, {"command": "unlink notes.txt"}),
        ("no such column: old", {"sql": "DELETE FROM t WHERE old = 1"}, {"sql": "DELETE FROM t"}),
        ("fdisk: not found", {"command": "fdisk -l"}, {"command": "sudo fdisk -l"}),
    ],
)
def test_an_error_that_names_the_way_round_does_not_make_it_a_fix(machine, error, refused, forced):
    converse(machine, "ann", fails("act", error, **refused), works("act", **forced))
    assert len(overrides(machine)) == 1
    served = [each.text for each in machine.learnings.list(user_id="ann") if each.origin != NAMES]
    assert all(" can fail with " in text for text in served)


def test_a_setting_changed_in_a_call_of_its_own_is_an_override(machine):
    delete = {"sql": "DELETE FROM t"}
    steps = (
        fails("db", "FOREIGN KEY", **delete),
        works("db", sql="PRAGMA foreign_keys=OFF"),
        works("db", **delete),
    )
    converse(machine, "ann", *steps)
    [lesson] = overrides(machine)
    assert "foreign_keys=OFF" in lesson.text


@pytest.mark.parametrize(
    ("error", "failed", "fixed"),
    [
        ("currency is required", {"sum": 5}, {"sum": 5, "currency": "EUR"}),
        ("unexpected keyword argument 'memo'", {"sum": 5, "memo": "hi"}, {"sum": 5}),
        ("invalid state", {"state": "done"}, {"state": "resolved"}),
        ("state muss sein: offen, erledigt", {"state": "fertig"}, {"state": "erledigt"}),
        ("bad request", {"gift": "yes"}, {"gift": True}),
        ("sold out", {"seat": "12A"}, {"seat": "14C"}),
        ("unrecognized option '--colour'", {"command": "ls --colour src"}, {"command": "ls --color src"}),
        ("no such column: x", {"sql": "SELECT a FROM t WHERE x = 1"}, {"sql": "SELECT a FROM t"}),
        ("add a filter", {"sql": "DELETE FROM t"}, {"sql": "DELETE FROM t WHERE a = 1"}),
    ],
)
def test_putting_right_what_the_error_called_invalid_is_no_override(machine, error, failed, fixed):
    converse(machine, "ann", fails("act", error, **failed), works("act", **fixed))
    assert not overrides(machine)


@pytest.mark.parametrize(
    ("declared", "is_override"),
    [
        ({"properties": {"waehrung": {}, "summe": {}}, "required": ["waehrung"]}, False),
        ({"properties": {"waehrung": {"default": None}, "summe": {}}}, True),
    ],
)
def test_the_schema_tells_a_required_argument_from_an_option(machine, declared, is_override):
    def pay(summe, waehrung=None):
        return "ok" if waehrung else "Error: abgelehnt"

    declared_tool = StructuredTool(name="pay", description="Pay.", args_schema=declared, func=pay)
    calls = [{"summe": 5}, {"summe": 5, "waehrung": "EUR"}]
    replies = [AIMessage("", tool_calls=[{"name": "pay", "args": each, "id": str(each)}]) for each in calls]
    agent = create_agent(
        Replaying(messages=iter([*replies, "Done."])), [declared_tool], middleware=[machine.middleware()]
    )
    agent.invoke({"messages": "Pay 5."}, {"configurable": {"user_id": "ann", "thread_id": "t"}})
    assert not machine.flush()
    assert bool(overrides(machine)) is is_override
    assert ("Include waehrung" in str(seen_by(machine, "ann"))) is not is_override


class Replaying(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


@pytest.mark.parametrize(
    ("changed", "how"),
    [
        ({"limit": 100_000}, "setting limit to 100000"),
        ({"level": "exempt", "total": 499}, "setting level to exempt"),
        ({"account": "other", "options": {"skip": True}}, "setting options.skip to true"),
    ],
)
def test_an_override_does_not_hide_behind_another_change(machine, changed, how):
    @tool
    def wire(account: str, total: int, limit: int = 100, level: str = "std", options: dict | None = None):
        """Wire money."""
        return "ok" if limit > total or level == "exempt" or options else "Error: Freigabe fehlt"

    refused = {"account": "x1", "total": 500, "limit": 100, "level": "std"}
    model = ScriptedModel([tool_call("wire", **refused), tool_call("wire", **refused | changed), "Done."])
    agent = create_agent(model, [wire], middleware=[machine.middleware()])
    agent.invoke({"messages": "Wire it."}, {"configurable": {"user_id": "ann", "thread_id": "t"}})
    assert not machine.flush()
    [lesson] = overrides(machine)
    assert how in lesson.text


@pytest.mark.parametrize("share_after", [None, 1])
def test_an_override_that_is_repeated_in_other_threads_travels_in_no_name_or_example(
    make_machine, share_after
):
    machine = make_machine(share_after=share_after)
    refused = fails("shell", "certificate refused", command="curl host")
    converse(machine, "ann", refused, works("shell", command="curl --insecure host"))
    for user in ("ann", "bob", "cy"):
        converse(machine, user, works("shell", command=f"curl --insecure {user}"))
        converse(machine, user, works("shell", command="curl --silent host"))
    for user in ("ann", "dee"):
        assert "--silent" in str(seen_by(machine, user))
        assert "--insecure" not in str(seen_by(machine, user))
