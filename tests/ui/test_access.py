"""Who can reach the dashboard."""

import json
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from lg_learning import ConfigurationError
from lg_learning.dashboard import Dashboard
from tests.ui import sample
from tests.ui.visitor import TOKEN

RULE = "Check the currency first."


def everything(machine):
    return machine.records.list(status="all"), machine.traces.list()


@pytest.mark.parametrize(
    ("token", "headers"),
    [
        (None, {}),
        ("", {}),
        ("the-tokeñ", {}),
        (TOKEN, {"Host": "example.com"}),
        (TOKEN, {"Host": "localhost.example.com"}),
        (TOKEN, {"Origin": "http://example.com"}),
        (TOKEN, {"Origin": "http://localhost:9"}),
        (TOKEN, {"Origin": "null"}),
    ],
)
def test_without_the_token_or_from_elsewhere_nothing_is_read_or_changed(machine, visitor, token, headers):
    lesson = sample.save_in_a_run(machine, "ann", RULE)
    machine.flush()
    before = everything(machine)
    values = {"id": lesson.id, "decision": "approve", "change": "delete", "filename": "dashboard.css"}
    form = {"approve": lesson.id, "confirmed": "on", "field.text": "Changed.", "score": "1"}
    rules = list(visitor.app.url_map.iter_rules())

    for rule in rules:
        _, path = rule.build({name: values[name] for name in rule.arguments})
        for method in rule.methods:
            query = {"id": "ann", "token": token}
            response = visitor.client.open(
                path, method=method, query_string=query, data=form, headers=headers
            )
            assert (response.status_code, RULE in response.text, TOKEN in response.text) == (
                403,
                False,
                False,
            )

    assert len(rules) > 15
    assert everything(machine) == before


def test_pages_allow_no_script_no_other_site_and_no_cache(visitor):
    headers = visitor.client.get("/", query_string={"token": TOKEN}).headers

    assert headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'self';")
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")


def test_each_start_has_its_own_token_and_a_taken_port_is_a_clear_error(machine):
    with Dashboard(machine) as first, Dashboard(machine) as second:
        address = urlsplit(first.url)
        assert address.hostname == "127.0.0.1"
        assert address.query != urlsplit(second.url).query
        with pytest.raises(ConfigurationError, match=f"Cannot listen on port {address.port}"):
            Dashboard(machine, port=address.port)

    socket.create_server(("127.0.0.1", address.port)).close()


def test_the_command_serves_until_ctrl_c_and_refuses_edits_that_need_the_apps_mask(make_machine, storage):
    machine = make_machine(mask=lambda _key, text: text.replace("secret", "***"))
    lesson = machine.learnings.add(RULE)
    machine.flush()
    command = [sys.executable, "-m", "lg_learning", "ui", "--json"]
    with subprocess.Popen([*command, "--storage", storage], stdout=subprocess.PIPE, text=True) as server:
        try:
            base, query = json.loads(server.stdout.readline())["url"].split("?")
            with httpx.Client(
                base_url=base, params=query, trust_env=False, timeout=60, follow_redirects=True
            ) as client:
                listed = client.get("lessons")
                recalled = client.post("playground", data={"message": "Which currency?"})
                edited = client.post(f"records/{lesson.id}/edit", data={"field.text": "A secret."})
        finally:
            server.send_signal(signal.SIGINT)

    assert RULE in listed.text
    assert RULE in recalled.text
    assert "keywords alone" in recalled.text
    assert (edited.status_code, "--machine" in edited.text) == (409, True)
    assert [each.text for each in machine.learnings.list()] == [RULE]
    assert server.returncode == 0
