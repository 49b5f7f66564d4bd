"""Secrets in the forms that tools return, and ids that look like them. Every value is made up at run time."""

import json
import random
import string
import uuid

import pytest

_random = random.Random(0)


def generated(size, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=size))


def hexadecimal(size):
    return generated(size, "0123456789abcdef")


WORD, KEY, HEX = "swordfish", generated(40), hexadecimal(32)
UUID = str(uuid.UUID(hexadecimal(32)))

IN_TEXT = [
    ("AZURE_OPENAI_KEY=§\nREGION=westeurope", HEX),
    ("export SECRET_KEY_BASE='§'", hexadecimal(128)),
    ("RABBITMQ_PASS=§", WORD),
    ("MAPS_KEY=§", "fake1234"),
    ("HEROKU_KEY: §", UUID),
    ("TOKEN_GITHUB=§", HEX),
    ("DB_PASSWORD=\nDB_PASSWORD_REPLICA=§", "fake1234"),
    ("<server><user>ann</user><password>§</password></server>", "two words"),
    ('<wsse:Password Type="text">§</wsse:Password>', WORD),
    ("<apiKey><![CDATA[§]]></apiKey>", WORD),
    ('<add key="SmtpPassword" value="§" />', WORD),
    ("<name>db.password</name>\n  <value>§</value>", WORD),
    ("env:\n  - name: DB_PASSWORD\n    value: §\n  - name: PORT\n    value: 80", WORD),
    ("password: |\n  §\nuser: ann", WORD),
    ("id,user,password\n1,ann,§\n2,bob,§\n\nThat is all, ann, really", WORD),
    ('user;api_key;note\nann;"§";x', "a;b"),
    ("| user | Password |\n|---|---|\n| ann | § |\n| bob | § |", WORD),
    ("user\tpassword\nann\t§", WORD),
    ("   id user   password\n0   1  ann  §\n1   2   bo  §\nThat is all of them", WORD),
    ("  user password\n0  ann §", "fake1234"),
    ("password  user\n§  ann", "fake1234"),
    ("user  api_key    note\n----  ---------  ----\nann   §  on leave\nbo    §", WORD),
    ("Found [{'value': '§', 'name': 'DB_PASSWORD'}, {'value': '80', 'name': 'PORT'}]", WORD),
    ('<add value="§" key="SmtpPassword" />', WORD),
    ("[('id', 'user', 'password'), (1, 'ann', '§'), (2, 'bob', '§')]", WORD),
    ("INSERT INTO users (name, password) VALUES ('ann', '§')", WORD),
    ("AccountName=shop;AccountKey=§;EndpointSuffix=core.test", KEY + "=="),
    ("https://x.test/maps?q=york&key=§&zoom=2", KEY),
    ("https://x.test/weather?appid=§", HEX),
    ("https://x.test/blob?sv=2024-01-01&sig=§&sp=r", KEY + "%3D"),
    ("https://x.test/o?X-Amz-Signature=§&X-Amz-Expires=60", hexadecimal(64)),
    ("https://x.test/callback?code=§&state=1", KEY),
    ("https://x.test/bot§/sendMessage", f"123456789:{generated(35)}"),
    ("https://x.test/hooks/catch/12/§", KEY),
    ("https://rpc.test/v3/§", HEX),
    ("https://§@git.test/shop.git", hexadecimal(40)),
    ("https://x.test/a?apiKey=§#top", HEX),
    ("<password>\n  §\n</password>", WORD),
    ("| Setting | Value |\n|---|---|\n| Host | db |\n| Password | § |", WORD),
    (" id | login | passwd\n----+-------+-------\n  1 | ann   | §\n(1 row)", WORD),
    *(
        ("use § now", prefix + body)
        for prefix, body in {
            "GOCSPX-": generated(28),
            "dapi": HEX,
            "ntn_": generated(46),
            "lin_api_": KEY,
            "pcsk_": f"{generated(6)}_{generated(60)}",
            "hvs.": generated(24),
            "dckr_pat_": generated(27),
            "madeup_": KEY,
            "acme_key_": HEX,
        }.items()
    ),
]
IN_JSON = [
    (lambda secret: {"signingSecretV2": secret}, WORD),
    (lambda secret: {"api_keys": [secret, secret]}, HEX),
    (lambda secret: {"header": ["id", "token"], "data": [[1, secret]]}, WORD),
    (lambda secret: {"SecretString": secret, "Name": "shop"}, WORD),
    (lambda secret: {"accountKey": secret}, KEY),
    (lambda secret: {"AZURE_OPENAI_KEY": secret}, HEX),
    (lambda secret: {"params": {"appid": secret, "q": "York"}}, HEX),
    (lambda secret: [{"ParameterKey": "DBPassword", "ParameterValue": secret}], WORD),
    (lambda secret: {"Name": "/shop/db/password", "Type": "SecureString", "Value": secret}, WORD),
    (lambda secret: [["id", "user", "password"], [1, "ann", secret]], WORD),
    (lambda secret: [["user", "password"], ["ann", secret], ["bob", secret]], WORD),
    (lambda secret: {"columns": ["id", "password"], "rows": [[1, secret], [2, secret]]}, WORD),
    (lambda secret: {"file": f"user,password\nann,{secret}\nbob,{secret}\n"}, WORD),
]
HARMLESS = [
    f"commit {hexadecimal(40)}, image sha256:{hexadecimal(64)}, request {UUID}",
    f"call_{generated(24)} toolu_01{generated(22)} chatcmpl-{generated(29)} req_{generated(32)}",
    f"ord_{generated(32)} cus_{generated(14)} pi_{generated(24)} resp_{hexadecimal(48)}",
    f"https://x.test/v1/items?cursor={KEY}&page_token={KEY}&sort_key=created_at",
    f"https://x.test/shop/commit/{hexadecimal(40)} and https://x.test/v1/orders/{HEX}",
    f"next_cursor: abc_{KEY}",
    f"primary_key={UUID} Idempotency-Key: {UUID} cache_key={HEX} max_tokens=4096",
    "PARTITION_KEY=customer2024 key=name issue_key: SHOP-12345 PWD=/srv/shop",
    "sorted(rows, key=lambda row: row.total), signature: refund(amount)",
    "Usage: login <user> <password> to start. <label for='password'>Password</label>",
    "| Field | Type |\n|---|---|\n| password | varchar(255) |\n| email | text |",
    "[('id', 'int', 'NO'), ('password', 'text', 'NO'), ('email', 'text', 'YES')]",
    "password    object\nemail       object\ndtype: object",
    " 0   password  2 non-null  object\n 1   email     2 non-null  object",
    "import token\nimport types\n\n    return token\n    return value",
    "name='user' value='ann' name='password' value=''",
    "Give your email, password, and name.\nThen wait, relax, and enjoy.",
    "def login(user, password):\n    return check(user, other)",
    "token_type=bearer password_changed=2024-01-02T10:00:00Z token_count: 123456789",
    {"key": "uploads/2024/photo1.jpg", "primary_key": HEX, "nextPageToken": KEY, "id": f"abc_{KEY}"},
    {"key": UUID, "tokens": ["Hello", "world"], "secret_name": "shop2024", "public_key": KEY},
    {"required": ["user", "password"], "optional": ["name", "email"]},
]


def test_a_secret_in_a_text_is_masked_and_the_rest_stays(stored):
    expected = [template.replace("§", "[masked]") for template, _ in IN_TEXT]
    assert [stored(template.replace("§", secret)) for template, secret in IN_TEXT] == expected
    assert stored(expected) == expected


@pytest.mark.parametrize("encode", [lambda value: value, json.dumps], ids=["value", "text"])
def test_a_secret_in_json_is_masked_and_the_rest_stays(stored, encode):
    given = [encode(shape(secret)) for shape, secret in IN_JSON]
    assert [*map(stored, given)] == [encode(shape("[masked]")) for shape, _ in IN_JSON]


def test_ids_hashes_cursors_and_prose_stay(stored):
    given = [*HARMLESS, *map(json.dumps, HARMLESS)]
    assert stored(given) == given
