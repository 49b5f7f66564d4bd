"""Finds secrets by the words of their label, by the sentence around them, or by their own form."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from string import ascii_letters, digits

MASK = "[masked]"
_Spans = Iterator[tuple[int, int]]

_FOREIGN = "passwort|kennwort|wachtwoord|lösenord|contraseña|contrasena|senha|hasło"
_FOREIGN += "|пароль|密码|密碼|パスワード|비밀번호"
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W\d_]+")
# Last words that do not change what a name stands for, as in SecretString or TOKEN_PROD.
_SUFFIX = re.compile(
    r"(?:_(?:value|string|base|b|hex|data|plain|text|raw|hash|confirm\w*|prod\w*|dev|old|new|v))+$"
)
# A name's kind is that of the first pattern that matches its last words. `is_secret` says what each requires.
_LABELS = {
    "public": r"""(?:page|next|continuation|cursor|pagination|sync|idempotency)_?token|cursor|after|before
        | (?:primary|foreign|sort|partition|row|cache|idempotency|dedupe?|object|public|routing)_?key
        | ids?|name|ur[il]|path|file|arn|address|etag|sha|digest|checksum|fingerprint|commit|request|order""",
    "password": r"[a-z]*pass(?:word|wd|phrase|code)s?|pwd|psk",
    "digits": r"pin(?:_code|_number)?|cv[vc]|otp|security_code|(?:card|cc)_?(?:number|num|no)",
    "secret": r"""[a-z]*(?:secrets?|token)|cookies?
        | [a-z]*(?:api|access|secret|private|signing|encryption|license|subscription|auth|master)_?keys?""",
    "login": rf"""credentials?|jwt|bearer|authorization|auth|pw|{_FOREIGN}|mot_de_passe
        | (?:db|database|smtp|ftp|mail|email|mysql|pg|redis|proxy|admin|root|user|login|query)_?pass""",
    "maybe_random": r"^keys?|sig|signature|hmac|appid|tokens|query_(?:code|sid)",
    "maybe_key": r"[a-z]*keys?|pat|(?:secret|token|api_?key|private_key|access_key)_\w+",
    "maybe_password": r"password_\w+",
}
_KINDS = {kind: re.compile(rf"(?:^|_)(?:{words})$", re.VERBOSE) for kind, words in _LABELS.items()}
_NAME_CHARS = ascii_letters + digits + "_-."
_LABEL_WORDS = (
    "pass|pw|psk|secret|token|key|pin|cvv|cvc|otp|cookie|auth|cred|sig|jwt|hmac|appid|code|sid|_pat"
)
_LABEL_END = re.compile(rf"mot de passe|{_FOREIGN}|(?:{_LABEL_WORDS})[a-z0-9_-]{{0,40}}")
_LINK = re.compile(
    r"""(?: (?P<field> (?:</\w{1,20}>)? (?:\W{1,40}type\W{1,5}\w{1,20})? (?:\\n|[^\w}]){1,40}
                       (?:\w{0,20}value|(?<=<)string) \\?["']? (?:>|[ ]?[:=][ ]?) )
          | (?P<tag> (?:"|[ ][^<>]{0,100})? > (?:<!\[CDATA\[)? (?=[^<]{1,512}</) )
          | (?P<assigned> \\?["']?\]?[ \t]{0,40}(?:=>?|:=)[ \t]{0,4} )
          | (?P<stated> (?:[ ]code|[ ]number)? (?: \\?["']?\**[ \t]{0,4}[:：]\**(?:[ ][|>]-?\s{1,40}|\s{0,4})
              | (?:[ ](?:for|to|on|of|at)(?:[ ][^\s,;]{1,40}){1,4}?)?[ ](?:is|was)(?:[ ]now)?:?[ ] ) )
          | (?P<cell> ["'],[ ]?(?=["']) | [ ]{0,40}\|[ ]{0,40} )
          | [ ](?:ist|lautet|es|est|é|är|—)[ ] | [是为は는][ ]? | (?:[ ]code|[ ]number)?[ ](?:to[ ])? )
        (?: (?P<quote>\\?["'`])(?P<quoted>(?:\\.|[^\n\\]){1,512}?)(?P=quote)
          | (?<=[>\[])\s{0,40}(?P<element>[^<\n]{1,512}?)(?=(?:\]\]>)?\s{0,40}</)
          | (?![|>]-?\s)(?P<bare>[^\s"'`{\[(<][^\s"'`]{0,2048}) )""",
    re.VERBOSE | re.IGNORECASE,
)
_LIST = re.compile(r"""["']: ?\[(\s*["'][^\[\]{}]{1,4096})\]""")
_QUOTED = re.compile(r"""["']([^"']+)["']""")
_OPENS_ELEMENT = re.compile(r'(?:<(?:\w+:)?|(?:name|key)=")$')
# What follows "password is" when the sentence is about a password and does not give one.
_ABOUT_A_PASSWORD = re.compile(
    r"""[a-z]+(?:ed|ing|ly)|a|an|the|my|your|not|no|now|too|very|still|also|just|in|on|at|for|to|what|that
      |this|it|so|being|wrong|incorrect|correct|invalid|valid|weak|strong|short|long|empty|blank|bad|ok|fine
      |old|new|same|different|reset|set|sent|lost|stolen|forgotten|unknown|mandatory|optional|about|due|must
      |should|cannot|field|input|value|none|null|true|false|str|string|secure|safe|case(?:-sensitive)?
      |\d\d?""",
    re.VERBOSE | re.IGNORECASE,
)
# A passphrase's later words: up to the end of the clause, or to the next label.
_MORE_WORDS = re.compile(r"""(?:[ ](?![^\s:=&]{0,64}[:=])[^\s"'`<>|\\,;&(){}\[\]]{1,64}(?<![.?!])){1,24}""")
_REST_OF_LINE = re.compile(r"""(?:(?![,;] \w{1,40}[:=])[^\r\n"`<|\\}]){0,512}""")
_ENDS_LINE = re.compile(r"[ ]*(?:[\r\n]|\\n|$)")
_NEXT_CLAUSE = re.compile(
    r" (?:and|but|so|or|if|because|please|thanks|i|can|could|for|to|on|in|at|is|where|what|how|why)\b",
    re.IGNORECASE,
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CHUNK = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_LETTERS_AND_DIGITS = re.compile(r"(?=.*[0-9])(?=.*[a-z])(?!\d{4}-\d\d-|\w+\(\d)[!-~]{6,}", re.IGNORECASE)

_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
    r"(?:[\w\s+/=\\:,.]+|-(?!-))*(?:-----END [A-Z ]{0,50}-----)?)"
)
_LONG_WORD = re.compile(r"(?<![\w.-])[\w.-]{16,}", re.ASCII)
# Keys that `_PREFIXED` misses, because their body is short, hexadecimal or in several parts.
_VENDOR_KEY = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        (?:sk|xai|pplx|tvly|glpat|pypi|xox[abeprs]|xapp|GOCSPX)-(?=[\w-]{0,80}[\dA-Z])[\w-]{16,}
      | sk-[a-z]{20,} | (?:[srp]k_(?:live|test)|whsec)_\w{10,}
      | (?:gh[opsur]|github_pat|lsv2_(?:pt|sk)|dop_v1|shp(?:at|ss))_\w{10,}
      | (?:hf|gsk|npm|r8|sk|ntn)_[A-Za-z0-9]{24,} | dapi[0-9a-f]{32} | hv[sbr]\.[\w-]{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | SG\.[\w-]{16,}\.[\w-]{16,}
      | (?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE,
)
_PREFIXED = re.compile(r"((?:(?:[a-z][a-z0-9]{1,11}|[A-Z][A-Z0-9]{1,7})[_.-]){1,3})([\w-]{20,250})\.*")
_KEY_PREFIX = re.compile(r"(?:key|pat|api|secret|token|(?<![a-z])[a-z]{0,2}sk)[_.-]", re.IGNORECASE)
_ID_PREFIX = re.compile(r"call|tool|req|res|msg|chat|run|trace|ord|cur|page|next|file|sha|cs_|txn|evt|user")
_NAME_BEFORE = re.compile(r"([\w-]+)(?: is)?\W{1,5}$")
# A path's token follows a webhook, a label, or a version with no collection after it.
_PATH_TOKEN = re.compile(
    r"""(?: hooks?\b[\w.-]{0,60}(?:/services|/(?=\d))?(?:/[\w@-]{1,80}){0,4}?
          | (?:token|key|secret|password|reset|invite) | /v\d )/([\w-]{20,200})(?![\w-]|/[\w-]{20})""",
    re.VERBOSE,
)
_CARD = re.compile(
    r"(?<![\w-])(?<!\d\.)(?:\d{13,19}|\d{4}([ .-])(?:\d{4}\1\d{4}\1\d{2,4}|\d{6}\1\d{4,5}))(?![\w]|-\d)",
    re.ASCII,
)
_ISSUER = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6[0245]\d{14}"
)
_OTHER_NUMBER = re.compile(
    r"(?:order|tracking|invoice|ticket|booking|shipment|parcel|serial|imei|reference)"
    r"(?:[\W_]{0,4}(?:id|no|nr|number|num|is))*[\W_]{0,5}$",
    re.IGNORECASE,
)
_FOUR_DIGITS = re.compile(r"\d{4}")

# Where the wording alone is no proof, the value must have letters and digits, or be a long number.
_UNLIKE_A_WORD = r"""["'`]?(?!\S{1,64}@\w+\.|\S{0,64}://)
    ( (?=[^\s"'`]{0,64}\d)(?=[^\s"'`]{0,64}[a-z]) [^\s"'`/(\[] [^\s"'`]{4,126} [^\s"'`.,;:?)\]}]
    | \d{6,20}\b )"""
_SAID_AFTER = re.compile(
    r"""pass(?:word|phrase|code)(?:['’]s)?
        (?:[ ](?:is|was|be|been|has|would|should|will|still|just|now|actually|simply|always|as|to
               |i|we|that|which|use|used|chose|set|reset|changed)\b){0,5}
        (?: :?[ ] | [ ][—–-][ ] | [ ]\((?=\S{6,64}\)) | ,[ ](?=\S{6,64},) )"""
    + _UNLIKE_A_WORD,
    re.VERBOSE | re.IGNORECASE,
)
_SAID_BEFORE = re.compile(
    rf"""(?<!\S){_UNLIKE_A_WORD}["'`]?[ ](?:is|was|as)[ ]
         (?:(?:my|the|a|your|our|his|her|their)[ ])?(?:\w+[ ])?
         pass(?:word|phrase|code)(?![ ](?!(?:and|but|so|for|to|on|now|then|please)\b)\w)""",
    re.VERBOSE | re.IGNORECASE,
)
_LOGIN_PAIR = re.compile(
    r"""\b(?: (?:log|sign)(?:ged|ed|ging|ing)?(?:[ ](?:me|us))?[ -]?[io]n | credentials | creds
            | user(?:name)?[ ]?(?:/|and)[ ]?pass(?:word)? )
        (?:[ ](?:details|(?:to|at|for)[ ]\S{1,60}|with|as|using|is|are)\b){0,3}:?[ ]
        [a-z][\w.@+-]{0,63}(?:[ ]/[ ]|:|(?<!\.com)(?<!\.org)(?<!\.net)/)"""
    + _UNLIKE_A_WORD,
    re.VERBOSE | re.IGNORECASE,
)
# "pass" is a ticket too, as in "boarding pass", so it counts only by itself or after a user's name.
_PASS = re.compile(
    r"""(?: (?:^|[^\w\s]|\b(?:my|and|(?:user(?:name)?|login):?[ ]\S{1,64}))[ ]?pass(?::|[ ]is)?[ ]
          | (?<![\w?&-])pass(?:=|["']:[ ]?) )"""
    + _UNLIKE_A_WORD,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_COMMAND = r"""(?: \bcurl\b[^\n]{0,200}?\s(?:-u|--user)[ =]["']?[^\s:]{1,64}: | \bmysql\w*\b[^\n]{0,200}?\s-p
    | (?<!\S)--password[ ](?![-<]|(?:is|or|and|to|must|option|flag|argument)\b) )([^\s"']+)"""
_HEADER = r"""(?: \bbearer\s+(?=[\w.~+/-]{0,64}\d|[\w.~+/-]{20})
    | authorization\W{1,6}(?:basic|token|bearer)\s+
    | authorization\W{1,6}(?=[\w.~+/-]{0,64}\d)(?=[\w.~+/-]{12}) )([\w.~+/=-]{6,})"""
_COOKIES = r"""cookie["']?[:,] ?["']?([\w.-]+=[^\s;"']*(?:; ?[\w.-]+=[^\s;"']*)*)"""
# Each pattern's one group is a secret. It is tried only on a text that holds one of its cue words.
_PATTERNS = (
    (("-----begin",), _PRIVATE_KEY),
    (("://",), re.compile(r"://[^\s:/@]{0,128}:([^\s/]{1,256})(?=@)")),
    (
        ("://",),
        re.compile(r"://(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{12,})"),
    ),
    (("://",), re.compile(r"://((?=[a-z_-]{0,64}\d)[\w-]{32,256})@", re.IGNORECASE)),
    (("/bot",), re.compile(r"/bot(\d{5,}(?::|%3A)[\w-]{20,})")),
    (("curl", "mysql", "--password"), re.compile(_COMMAND, re.VERBOSE)),
    (("bearer", "authorization"), re.compile(_HEADER, re.VERBOSE | re.IGNORECASE)),
    (("cookie",), re.compile(_COOKIES, re.IGNORECASE)),
    (("pass",), _SAID_AFTER),
    (("pass",), _SAID_BEFORE),
    (("pass",), _PASS),
    (("log", "sign", "cred", "pass"), _LOGIN_PAIR),
)
_CUES = {*f"{_LABEL_WORDS}|{_FOREIGN}".split("|"), *(word for words, _ in _PATTERNS for word in words)}

_LINE = re.compile(r"(?:^|(?<=\\n))(?![-+|:= ]+(?:\r?$|\\[rn]))(?:(?!\\[rn])[^\r\n])+", re.MULTILINE)
_TUPLE = re.compile(r"""(?<=[\[(])(?!\s*[\[(])(?:"[^"\n]{0,256}"|'[^'\n]{0,256}'|[^\[\]()])+""")
_BETWEEN_LINES = re.compile(r"(?:\r?\n|(?:\\r)?\\n)(?:[-+|:= ]+(?:\r?\n|(?:\\r)?\\n))?")
_BETWEEN_TUPLES = re.compile(r"""\W{0,80}(?:(?:values|\w{1,20}["']:\s*\[)\W{1,80})?""", re.IGNORECASE)
_DELIMITER = re.compile(r"""["'` ]{0,40}([,;|\t])""")
_COLUMN_NAME = re.compile(r"(?:[\w.#-]+(?: [\w.-]+){0,2})?")
_ALIGNED_HEADER = re.compile(r" *(?:(?!\d)[\w#][\w.#-]{0,60}(?<!\.)(?: +|$)){2,60}")
_WORD = re.compile(r"\S+")
# A pair whose value comes first. The opening bracket shows that the value is not an earlier name's.
_VALUE_FIRST = re.compile(
    r"""(?:[{(]|<\w{1,20})\s{0,40}\\?["']?\w{0,20}value\\?["']?[ ]?[:=][ ]?(\\?["'])([^\n]{1,512}?)\1
        ,?\s{0,40}\\?["']?\w{0,20}(?:name|key)\\?["']?[ ]?[:=][ ]?\\?["']([\w. -]{1,80})""",
    re.VERBOSE | re.IGNORECASE,
)


def mask_secrets(text: str, key: str | None = None) -> str:
    """Replace each secret in a text that is stored under `key`."""
    spans = _cued(text, _CUES)
    if len(text) > 12:
        spans += _unlabelled(text, key)
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def labelled_secrets(texts: Collection[str]) -> set[str]:
    """The secrets that a label or a pattern marks in any of the texts."""
    cues = [*filter(_lowered("\n".join(texts)).__contains__, _CUES)]  # One search rules most of them out.
    return {text[start:end] for text in texts for start, end in _cued(text, cues)} if cues else set()


def _lowered(text: str) -> str:
    return text.replace("İ", "I").lower()  # The one letter whose lower case is longer.


def _cued(text: str, possible_cues: Iterable[str]) -> list[tuple[int, int]]:
    """The spans of the secrets that only a text with one of the cue words can hold."""
    lowered = _lowered(text)
    if not (cues := {*filter(lowered.__contains__, possible_cues)}):
        return []
    # Keyed by their end, so that "user/password: ann/x1" keeps the user: the later, narrower span wins.
    starts = {end: start for start, end in _labelled(text, lowered)}
    for words, pattern in _PATTERNS:
        if not cues.isdisjoint(words):
            starts |= {match.end(1): match.start(1) for match in pattern.finditer(text)}
    return [(start, end) for end, start in starts.items() if MASK[:-1] not in text[start:end]]


@lru_cache(maxsize=4096)
def label_kind(name: str) -> str | None:
    """The key of `_LABELS` that a name falls under, however its words are joined."""
    words = _SUFFIX.sub("", re.sub("_+", "_", _WORD_BREAK.sub("_", name)).lower().strip("_"))
    kind = next((kind for kind, pattern in _KINDS.items() if pattern.search(words)), None)
    if name.endswith("_PASS"):  # In lower case it may be a ticket, as boarding_pass is.
        return "login"
    # An environment variable that ends in KEY seldom names a map's key, so its value need not look random.
    return "maybe_password" if kind == "maybe_key" and name.endswith("_KEY") else kind


def is_secret(name: str | None, value: object) -> bool:
    """Whether a field is secret: by its name alone or, where that is ambiguous, by its value too."""
    if name in (
        "pass",
        "Pass",
        "PASS",
        "--pass",
    ):  # Test reports have this key too, for a count or a verdict.
        text = str(value).lower() if isinstance(value, str | int) else ""
        return len(text) > 3 and text not in ("true", "false")
    kind = name and label_kind(name[-80:])
    if not kind or not kind.startswith("maybe"):
        return bool(kind) and kind != "public"
    value = value[0] if isinstance(value, list) and value else value
    if not isinstance(value, str) or " " in (value := value[:100]):
        return False
    if kind == "maybe_random":
        return len(value) >= 16 and _is_random(value) and not _UUID.search(value) and "." not in value
    return _is_random(value) or (kind == "maybe_password" and bool(_LETTERS_AND_DIGITS.fullmatch(value)))


def _is_random(value: str) -> bool:
    """Whether a value was generated: words and numbers come in longer runs of one class of character."""
    chunks = _CHUNK.findall(value)
    choppy = (
        len(chunks) >= 6 and sum(map(len, chunks)) < 2.8 * len(chunks) and not re.search(r"\d:\d\d", value)
    )
    runs = re.findall(r"[A-Za-z0-9]{12,}", value)
    return (
        any(map(_LETTERS_AND_DIGITS.fullmatch, runs))
        or (choppy and len(value) >= 16)
        or bool(_UUID.match(value))
    )


def _labelled(text: str, lowered: str) -> _Spans:
    delimiters: set[str] = set()
    has_label = False
    for label in _LABEL_END.finditer(lowered):
        before = text[max(label.start() - 60, 0) : label.start()]
        outside = before.rstrip(_NAME_CHARS)
        name = text[label.start() - len(before) + len(outside) : label.end()]
        if outside.endswith(" ") and name.isalpha():  # The label may be two words, as "API key" is.
            name = outside[len(outside[:-1].rstrip(ascii_letters)) :] + name
        elif outside.endswith(("?", "&", "&amp;")):
            name = f"query_{name}"
        if (kind := label_kind(name)) == "public" or not (kind or name == "pass"):
            continue
        has_label = True
        after = _DELIMITER.match(text, label.end())
        delimiters.update(after[1] if after else {*outside.rstrip("\"'` ")[-1:]} & {*",;|\t"})
        if kind and (items := _LIST.match(text, label.end())):
            quoted = _QUOTED.finditer(text, *items.span(1))
            yield from (item.span(1) for item in quoted if is_secret(name, item[1]))
        link = _LINK.match(text, label.end())
        if not link or (link["tag"] and not _OPENS_ELEMENT.search(outside)):
            continue
        group = link.lastgroup or ""
        value = link[group]
        if group == "bare":
            value = value.partition("\\n")[0].rstrip(".,;:)]}\\")
            if link["assigned"] and (outside.endswith(("?", "&", ";")) or "_" in name or kind != "password"):
                value = re.split(r"[&;](?=[\w;. -]+=)", value, maxsplit=1)[0]
            if name.startswith("query_"):
                value = value.partition("#")[0]
            if kind == "login" and value[:1].isascii():  # Chinese and Japanese put no space after it.
                value = re.split(r"[^!-~]", value, maxsplit=1)[0]
        if found := value.strip() not in ("", "None", "null") and _follows_label(name, kind, link, value):
            yield link.start(group), link.start(group) + len(value)
        if kind == "password" and group == "bare" and (link["assigned"] or link["stated"]):
            yield from _passphrase(name, link, value, starts_as_secret=found)
    for delimiter in delimiters:
        yield from _columns(text, _LINE, _BETWEEN_LINES, delimiter)
    if "," in delimiters:
        yield from _columns(text, _TUPLE, _BETWEEN_TUPLES, ",")
    if has_label and "\n" in text:
        yield from _aligned_columns(text)
    if has_label and "value" in lowered:
        yield from (pair.span(2) for pair in _VALUE_FIRST.finditer(text) if is_secret(pair[3], pair[2]))


def _passphrase(name: str, link: re.Match[str], first: str, *, starts_as_secret: bool) -> _Spans:
    """All the words of an unquoted value. Its first is a secret of its own too, in case the rest is prose."""
    text, start = link.string, link.start("bare")
    end, is_phrase = start + len(first), "phrase" in name.lower()
    more = _MORE_WORDS.match(text, end)
    if not more or not (is_phrase or (starts_as_secret and first.isalpha())):
        return
    if link["assigned"] and not is_phrase and not _ENDS_LINE.match(text, more.end()):
        return  # In a command or a query, a space ends the value. In a file of settings, the line does.
    if is_phrase and link["stated"] in (": ", "：") and (line := _REST_OF_LINE.match(text, end)):
        yield start, line.end()
    elif is_phrase and starts_as_secret:
        yield start, more.end()
    else:
        words = _NEXT_CLAUSE.split(more[0], maxsplit=1)[0]
        # A first word such as "correct" may open a remark instead, which has more words of that kind.
        plain = [word for word in words.split() if not _ABOUT_A_PASSWORD.fullmatch(word)]
        if len(plain) >= (1 if starts_as_secret else 3):
            yield start, end + len(words)


def _follows_label(name: str, kind: str | None, link: re.Match[str], value: str) -> bool:
    """Whether the value after a label is its secret. The looser the link, the more the value must show."""
    explicit = link["assigned"] or (link["stated"] and link["quoted"])
    if name.split()[-1] == "PWD" and value.startswith("/"):  # The shell's working directory.
        return False
    if not kind:
        return bool(explicit and link["quoted"]) and is_secret(name, value)
    if kind == "digits":
        return value.isdigit() and 3 <= len(value) <= 8
    if link["field"] or link["tag"] or kind.startswith("maybe"):
        linked = any(link.group("field", "tag", "assigned", "stated", "cell")) or name.startswith("-")
        return (linked or len(value) >= 20) and is_secret(name, value)
    if link["cell"] or kind == "login":
        return bool(
            _LETTERS_AND_DIGITS.fullmatch(value[:200]) or (explicit and name.lower().endswith("pass"))
        )
    has_digit = any(map(str.isdigit, value[:200]))
    if explicit or kind == "secret":
        return bool(explicit or (has_digit and len(value) >= 8) or (link["stated"] and len(value) >= 20))
    if link["stated"]:
        return not _ABOUT_A_PASSWORD.fullmatch(value.rstrip("!?"))
    return bool(link["quoted"]) or (has_digit and len(value) >= 6)


def _columns(text: str, rows: re.Pattern[str], gap: re.Pattern[str], delimiter: str) -> _Spans:
    """The cells under a secret heading. A table is a run of adjacent rows with the same number of cells."""
    cell = re.compile(rf"""[{delimiter}][ \n]*((?:"[^"]*")+|'[^']*'|[^{delimiter}]*)""")
    width, end, headings = 0, 0, {}
    for row in rows.finditer(text):
        cells = [*cell.finditer(delimiter + row[0])]
        values = [each[1].strip("\"'` \n") for each in cells]
        if len(cells) != width or not gap.fullmatch(text, end, row.start()):
            is_prose = (
                rows is _LINE and delimiter in ",;" and f"{delimiter} " in row[0] and " " in "".join(values)
            )
            is_header = len(cells) > 1 and not is_prose and all(map(_COLUMN_NAME.fullmatch, values[1:]))
            is_pair = (
                rows is _TUPLE and len(cells) == 2 and label_kind(values[0][-80:]) not in (None, "public")
            )
            width, headings = len(cells), dict(enumerate(values if is_header and not is_pair else ()))
        else:
            for index, heading in headings.items():
                name = values[index - 1] if heading.lower() == "value" else heading
                if (value := values[index]) not in ("", "None", "NULL", "null", "?", "%s") and is_secret(
                    name, value
                ):
                    start = row.start() - 1 + cells[index].start(1) + cells[index][1].index(value)
                    yield start, start + len(value)
        end = row.end()


def _aligned_columns(text: str) -> _Spans:
    """The cells under a secret heading, in a table that is laid out with spaces, as pandas prints one."""
    headings: list[re.Match[str]] = []
    for line in re.finditer(r"[^\r\n]+", text):
        row = line[0]
        if not row.strip("-=+ "):  # A rule under the header.
            continue
        words = [*_WORD.finditer(row)] if headings else []
        starts, ends = {word.start() for word in words}, {word.end() for word in words}
        # In a row, each heading has a cell that is flush with it, or none at all.
        filled = [each for each in headings if row[each.start() : each.end()].strip()]
        if len(filled) < 2 or not all(each.start() in starts or each.end() in ends for each in filled):
            headings = [*_WORD.finditer(row)] if _ALIGNED_HEADER.fullmatch(row) else []
            continue
        is_padded = "  " in row.strip() or "  " in headings[0].string.strip()
        for heading in (each for each in filled if label_kind(each[0])):
            # Unpadded lines may be code, and a word at the margin may open a list of names and their types.
            is_column = is_padded and heading.start() > 0
            for word in (w for w in words if w.start() < heading.end() and heading.start() < w.end()):
                is_value = word[0] not in ("None", "NULL", "NaN") and is_secret(heading[0], word[0])
                if is_value and (is_column or _LETTERS_AND_DIGITS.fullmatch(word[0])):
                    yield line.start() + word.start(), line.start() + word.end()


def _unlabelled(text: str, key: str | None) -> _Spans:
    for word in _LONG_WORD.finditer(text):
        yield from (match.span() for match in _VENDOR_KEY.finditer(text, *word.span()))
        if (match := _PREFIXED.fullmatch(text, *word.span())) and _is_prefixed_key(match, key):
            yield match.start(), match.end(2)
    for match in _PATH_TOKEN.finditer(text) if "://" in text else ():
        if _is_random(match[1]) and not _UUID.search(match[1]):
            yield match.span(1)
    for match in _CARD.finditer(text) if _FOUR_DIGITS.search(text) else ():
        if _is_card(match, key):
            yield match.span()


def _is_prefixed_key(match: re.Match[str], key: str | None) -> bool:
    """Ids have prefixes too. A key's prefix says so, or its body is longer than an id needs to be."""
    prefix, body = match.groups()
    if _ID_PREFIX.match(prefix) or _UUID.search(match[0]) or not re.search(r"[A-Za-z0-9]{14}", body):
        return False
    mixed = body not in (body.lower(), body.upper()) and len(_CHUNK.findall(body)) > len(body) / 3
    if not ((mixed and len(body) >= 30) or (_KEY_PREFIX.search(prefix) and _is_random(body))):
        return False
    before = _NAME_BEFORE.search(match.string[max(match.start() - 40, 0) : match.start()])
    return label_kind(before[1] if before else (key or "")[-80:]) != "public"


def _is_card(match: re.Match[str], key: str | None) -> bool:
    digits = "".join(filter(str.isdigit, match[0]))
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    if (sum(map(int, digits[::-2])) + doubled) % 10 or not _ISSUER.fullmatch(digits):
        return False
    # One order number in ten passes the checksum, so its label decides.
    label = match.string[max(match.start() - 40, 0) : match.start()] or (key or "")[-40:]
    return not _OTHER_NUMBER.search(label)
