"""Every call, command and page that takes a user takes a tenant."""

import inspect
import re
from typing import get_args, get_type_hints

from typer.main import get_command

from lg_learning import LearningMachine
from tests.support.internals import app
from tests.tenants.runs import fix_a_code


def keywords(call):
    found = set()
    for name, parameter in inspect.signature(call).parameters.items():
        found.add(name)
        if parameter.kind is parameter.VAR_KEYWORD:
            found.update(*map(get_type_hints, get_args(parameter.annotation)))
    return found


def test_every_call_that_takes_a_user_takes_a_tenant(machine):
    holders = [LearningMachine, *map(type, [machine.traces, machine.records, *machine.stores.values()])]
    calls = {
        f"{holder.__name__}.{name}": keywords(call)
        for holder in holders
        for name, call in inspect.getmembers(holder, inspect.isfunction)
        if not name.startswith("_")
    }
    of_a_user = {
        name for name, given in calls.items() if given & {"user_id", "user_ids", "user_of", "scope_id"}
    }

    assert {"LearningMachine.aforget", "Traces.count", "Catalog.list", "Lessons.lift"} <= of_a_user
    assert [name for name in of_a_user if "tenant_id" not in calls[name]] == []


def flags_by_command(command, name=""):
    yield name, {flag for parameter in command.params for flag in parameter.opts}
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from flags_by_command(inner, f"{name} {inner_name}".strip())


def test_every_command_that_takes_a_user_takes_a_tenant():
    commands = dict(flags_by_command(get_command(app)))
    of_a_user = {name for name, flags in commands.items() if flags & {"--user", "--scope-id"}}

    assert {"forget", "learn list"} <= of_a_user
    assert [name for name in of_a_user if "--tenant" not in commands[name]] == []


def test_every_page_that_takes_a_user_keeps_to_the_tenant(machine, visitor):
    for tenant, word in (("acme", "zanzibar"), (None, "mombasa")):
        machine.memories.add(f"Likes {word}", user_id="ann", tenant_id=tenant)
        fix_a_code(machine, word, user_id="ann", tenant_id=tenant)
    takes_user = re.compile(r'_requested_user\(|\("user"\)')
    pages = {
        rule.rule
        for rule in visitor.app.url_map.iter_rules()
        if takes_user.search(inspect.getsource(visitor.app.view_functions[rule.endpoint]))
    }
    assert {"/user", "/user/export", "/user/forget", "/traces", "/playground"} <= pages

    for path in sorted(pages - {"/user/forget"}):
        for tenant, word in (("acme", "zanzibar"), ("", "mombasa")):
            ids = {"id": "ann", "user": "ann", "tenant": tenant}
            asked = {**ids, "message": "Likes"}
            page = visitor.post(path, asked) if path == "/playground" else visitor.get(path, **ids)
            assert [each for each in ("zanzibar", "mombasa") if each in page.text] == [word], path

    [link] = [each for each in visitor.get("/users").all("a", "href") if "user_tenant=acme" in each]
    [forget] = [each for each in visitor.follow(link).all("a", "href") if "forget" in each]
    [action] = visitor.follow(forget).all("form", "action")
    visitor.client.post(action, data={"confirmed": "on"})
    assert [each.text for each in machine.memories.list()] == ["Likes mombasa"]


def test_the_dashboard_adds_a_lesson_for_one_tenant_or_for_all(machine, visitor):
    for tenant in ("acme", ""):
        visitor.post("/lessons/new", {"field.text": f"Greet {tenant or 'all'}.", "tenant": tenant})

    assert {each.text: each.tenant_id for each in machine.learnings.list()} == {
        "Greet acme.": "acme",
        "Greet all.": "*",
    }


def test_commands_move_list_export_and_forget_a_tenant(machine, cli):
    for user in ("ann", "bo"):
        fix_a_code(machine, f"{user}-1", user_id=user)

    assert "traces 1" in cli("move-users", "--tenant", "acme", "--user", "ann")

    assert "ann in acme" in cli("users")
    assert [each["user_id"] for each in cli.json("traces", "--tenant", "acme")] == ["ann"]
    assert cli.json("traces", "--user", "ann") == []
    file = cli("export", "--tenant", "acme")
    assert "ann-1" in file
    assert "bo-1" not in file
    assert "--user" in cli.refusal("forget", "--tenant", "acme", "--user", "")
    cli("forget", "--tenant", "acme")
    assert [user.id for user in machine.users()] == ["bo"]
