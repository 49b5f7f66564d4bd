import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from lg_learning.redaction.masker import Masker

masker = Masker()
BODY = "a1B2c3D4" * 5


@pytest.mark.parametrize(
    "template",
    [
        *(
            f"use <{prefix}{BODY}> now"
            for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "hf_", "AIza")
        ),
        "id <AKIA" + "ABCD1234EFGH5678>",
        f"<eyJ{BODY}.eyJ{BODY}.{BODY}>",
        f"<-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}==\n-----END RSA PRIVATE KEY-----> thanks",
        "postgres://app:<p@ss:w0rd>@db.internal/shop",
        "Authorization: Basic <ZWRkYTpodW50ZXI=>",
        f"send Bearer <{BODY}>",
        "my password is <swordfish>.",
        "My passphrase is <correct horse battery staple>. Is it strong?",
        "passphrase: <the cat and the moon, 4 ever>\nuser: ann",
        "ssh passphrase is <purple monkey and dishwasher>, thanks",
        "WIFI_PASSWORD=<purple monkey dishwasher>\nPORT=80",
        "my password is <purple monkey dishwasher> and I live in Leeds",
        "my password is <hunter2> where is my order",
        "UPDATE users SET password=<swordfish> RETURNING id, name",
        "my password is <swordfish> where is my order?",
        "{passphrase: <blue sky red>, user: ann}",
        "passphrase=<blue sky red>&user=ann",
        "host=db password=<swordfish> user=ann",
        "user: ann password: <swordfish> role: admin",
        "DEK: <-----BEGIN PRIVATE KEY-----\\nProc-Type: 4\\nabc\\n-----END PRIVATE KEY----->",
        "The password for my bank is <Tr0ub4dor&3>, thanks",
        "change my password to <hunter22>",
        "Password: '<correct horse battery>'",
        "DB_PASSWORD=<required>",
        '{"client_secret": "<abc>", "n": 1}',
        '"{\\"apiKey\\": \\"<abc>\\"}"',
        "https://x.test/a?access_token=<abc123>&page=2",
        "my API key is <8f3a9c2e1b>",
        f"here is my key: <{BODY}>",
        "my PIN is <4821> and CVV <123>",
        "card <4111 1111 1111 1111> 12/27",
        "pay with <378282246310005>.",
        "我的卡是 <5555-5555-5555-4444>",
        "卡号<4111111111111111>谢谢",
        "for order 12, card <4012888888881881>",
        "Mein Passwort ist <geheim4711>, danke.",
        "mi contraseña es <gato9981z>.",
        "mot de passe : <chat7712y>",
        "我的密码是<zhong8812x>谢谢",
        "my pw is <kitten5566!>",
        "DB_PASS=<pl41npw77>",
        "curl -s -u bob:<plumtree> https://x.test",
        "mysql -u root -p<plumtree> shop",
        "my password is <abc123/x(y>",
        "my password's <hunter2>",
        "my password is still <hunter2>, I think",
        "The password I use is <hunter2>.",
        "My password, <hunter2>, does not work",
        "I set my password as '<hunter2>'",
        "password - <20240917>",
        "<hunter2> is my password",
        "Use <hunter2!> as the wifi password, please",
        "log in with ann / <hunter2>",
        "Sign me in to shop.test as ann@example.com / <hunter2>.",
        "the credentials are ann:<hunter2>",
        "username/password: ann/<hunter2>",
        "user ann pass <hunter2>",
        "user: ann, pass: <hunter2>",
        "https://x.test/?user=ann&pass=<swordfish>&page=2",
        '{"user": "ann", "pass": "<swordfish>"}',
        "psql --password <swordfish> shop",
        "Authorization: <abcdef123456>",
        "headers=[('X-Api-Key', '<abcdef123456>')]",
        "Cookie: <theme=dark; sid=zzzz9999> was sent",
        "post to https://hooks.slack.com/services/<T000/B000/abcdEFGH1234>.",
    ],
)
def test_a_secret_is_masked_and_the_words_around_it_stay(stored, template):
    parts = template.replace(">", "<").split("<")
    expected = "".join("[masked]" if at % 2 else part for at, part in enumerate(parts))
    assert stored("".join(parts)) == stored(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "order 4111111111111111 has not come",
        "tracking number: 4012888888881881",
        "reference 1234567890123456, phone +44 20 7946 0958, at 1735689600000",
        "pi is 3.4111111111111111",
        "I forgot my password. The password is wrong, and the password is too short.",
        "The passphrase is too short for this key. My passphrase is wrong and I cannot log in.",
        "Error: password must have 8 characters",
        "Error: token expired. token: invalid",
        "The secret is patience. The key is practice.",
        "max_tokens=4096, next_page_token=a1b2c3d4e5",
        "credit_card_4421486 and certificate_7504069",
        "a task-management-and-planning-tool, and sk-learn-compatible-estimators",
        "https://shop.test:8080/a?b=c@d and 3f2504e0-4f89-11d3-9a0c-0305e82c3301",
        "Mein Passwort ist abgelaufen. 密码是错误的。 boarding pass: AB12345",
        "mysql -u root -p shop, or mysql --port 3306",
        "The password is 8 characters long, and the password is case sensitive.",
        "1Password is my password manager. See password reset ticket AB12345.",
        "The password was changed 2024-01-02. Use --password to give one.",
        "Log in with Google / Apple, or sign in at shop.com/portal2024. Last login: 2024-01-02T10:00:00Z",
        "login: https://x.test/app2024, login: shop.com/portal2024",
        "Please pass KX-41000 to billing. My rail pass is AB12345. pass: 12, fail: 0",
        "I forgot my password, KX-41000 is my order. See the password-reset-v2024 page.",
        'required: ["password", "username"]',
        "My favourite cookie is chocolate. The bearer of bad news. Spin 360.",
    ],
)
def test_what_only_looks_like_a_secret_survives(stored, text):
    assert stored(text) == text


def test_keys_mark_secrets_at_any_depth(stored):
    class Login(BaseModel):
        user: str
        phrase: SecretStr

    hidden = ["password", "newPassword", "X-Api-Key", "client_secret", "access_token", "cardNumber", "cvv"]
    kept = ["max_tokens", "next_page_token", "key", "passenger", "author", "shipping", "token_count"]
    masked = stored([{"a": (dict.fromkeys(hidden + kept, 123),)}])[0]["a"][0]
    assert masked == {**dict.fromkeys(hidden, "[masked]"), **dict.fromkeys(kept, 123)}
    assert stored({"credentials": {"a": ["b"]}, "pay": 4111111111111111, "order_id": 4111111111111111}) == {
        "credentials": {"a": ["[masked]"]},
        "pay": "[masked]",
        "order_id": 4111111111111111,
    }
    assert "hunter" not in str(stored(Login(user="edda", phrase="hunter2")))


@pytest.mark.parametrize(
    "shape",
    [
        lambda secret: {"user": "ann", "pass": secret},
        lambda secret: {"headers": [["Accept", "text/html"], ["Authorization", secret]]},
        lambda secret: {"form": [["user", "ann"], ["password", secret]]},
        lambda secret: {"form": [["sort", "key"], ["password", secret]]},
        lambda secret: {"header": ["X-Api-Key", secret]},
        lambda secret: {"env": [{"name": "DB_PASSWORD", "value": secret}, {"name": "PORT", "value": "80"}]},
        lambda secret: {"argv": ["deploy", "--token", secret, "--force"]},
    ],
)
def test_a_secret_is_masked_under_any_kind_of_name_and_where_it_is_echoed(machine, shape):
    with machine.task(user_id="ann") as task:
        task.tool("connect", shape("swordfish"), "Welcome, swordfish")
    [call] = machine.traces.get(task.id).tool_calls
    assert (call.input, call.output) == (shape("[masked]"), "Welcome, [masked]")


def test_counts_verdicts_and_lists_of_field_names_survive(stored):
    value = {
        "runs": [{"pass": 12}, {"pass": True}, {"pass": "yes"}, {"pass": ["test_login"]}],
        "required": ["password", "username"],
        "argv": ["login", "--password", "--verbose"],
        "boarding_pass": "AB12345",
    }
    assert stored(value) == value


def test_a_cut_never_leaves_part_of_a_secret():
    for shift in range(0, 60, 7):
        text = f"{'x' * (430 + shift)} sk-{BODY} {'y ' * 9000}sk-{BODY} {'z' * (430 + shift)}"
        clipped = masker.clip(text, 1000)
        assert len(clipped) <= 1000 and "a1B2" not in clipped and "c3D4" not in clipped


def test_depth_and_size_are_bounded_and_marked():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert "[cut: nested too deep]" in json.dumps(masker.value(deep))
    wide = masker.value({"rows": ["x" * 1000] * 100_000, "error": "Too many."})
    assert wide["error"] == "Too many." and wide["rows"][-1] == "[cut: 98,002 more items]"
    assert len(json.dumps(wide)) < 500_000


anything = st.recursive(
    st.none() | st.integers() | st.floats() | st.binary() | st.dates() | st.text(st.characters(codec=None)),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(anything)
def test_any_value_becomes_json_that_masking_again_does_not_change(value):
    masked = masker.value(value)
    assert orjson.loads(orjson.dumps(masked)) == masked == masker.value(masked)
