"""What a secret looks like in a text: by its label, or by its own form."""

import re
from collections.abc import Callable, Sequence
from functools import partial

MASK = "[masked]"

_VENDOR_KEY = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        (?:sk|xai|pplx|tvly|glpat|pypi|xox[abeprs]|xapp)-(?=[\w-]{0,80}[\dA-Z])[\w-]{16,}
      | sk-[a-z]{20,}
      | (?:[srp]k_(?:live|test)|whsec|gh[opsur]|github_pat|lsv2_(?:pt|sk)|dop_v1|shp(?:at|ss))_\w{10,}
      | (?:hf|gsk|npm|r8|sk)_[A-Za-z0-9]{24,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | SG\.[\w-]{16,}\.[\w-]{16,}
      | (?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
    r"(?:[\w\s+/=\\:,.]+|-(?!-))*(?:-----END [A-Z ]{0,50}-----)?"
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,128}:([^\s/]{1,256})(?=@)")
_URL_SECRET = re.compile(
    r"://(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{12,})", re.ASCII
)
_COMMAND_PASSWORD = re.compile(
    r"""(?: \bcurl\b[^\n]{0,200}?\s(?:-u|--user)[ =]["']?[^\s:]{1,64}: | \bmysql\w*\b[^\n]{0,200}?\s-p
          | (?<!\S)--password[ ](?![-<]|(?:is|or|and|to|must|option|flag|argument)\b)
        )([^\s"']+)""",
    re.VERBOSE,
)
_HEADER = re.compile(
    r"""(?: \bbearer\s+(?=[\w.~+/-]{0,64}\d|[\w.~+/-]{20}) | authorization\W{1,6}(?:basic|token|bearer)\s+
          | authorization\W{1,6}(?=[\w.~+/-]{0,64}\d)(?=[\w.~+/-]{12})
        )([\w.~+/=-]{6,})""",
    re.VERBOSE | re.IGNORECASE,
)
_COOKIES = re.compile(r"""cookie["']?[:,] ?["']?([\w.-]+=[^\s;"']*(?:; ?[\w.-]+=[^\s;"']*)*)""", re.I)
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
          | (?<![\w-])pass(?:=|["']:[ ]?) )"""
    + _UNLIKE_A_WORD,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_PASS_FIELD = re.compile(r"""(?:[?&]pass=|["']pass["']: ?["'])(?!true|false)([^\s&"']{4,256})""", re.I)
_PAIR = re.compile(
    r"""[(\[]["'][\w-]{0,40}(?:password|secret|api[_-]?key|(?<!page_)(?<!page)token)["'],[ ]?(?=["'])"""
    + _UNLIKE_A_WORD,
    re.VERBOSE | re.IGNORECASE,
)
# Other languages' labels, and short ones. Here only a value with a digit is taken for a password.
_OTHER_LABELS = (
    *("passwort", "kennwort", "wachtwoord", "lösenord", "contraseña", "senha", "mot de passe", "hasło"),
    *("пароль", "密码", "密碼", "パスワード", "비밀번호", "pw", "db_pass", "smtp_pass", "admin_pass"),
)
_OTHERWISE_LABELLED = re.compile(
    rf"""(?<![a-z])(?:{"|".join(map(re.escape, _OTHER_LABELS))})["']?
          (?:[ ]?[:=：是为は는]|[ ](?:is|ist|lautet|es|est|é|är|to|—)[ ])[ ]{{0,2}}["']?
        ((?=[!-~]{{0,64}}[0-9])(?!\[masked)[!#-&(-~]{{5,128}}[!#-&*+0-9@-Za-z])""",
    re.VERBOSE | re.IGNORECASE,
)
# Patterns whose one group is a secret, each with the words without which it is not worth trying.
_Cued = Sequence[tuple[Sequence[str], re.Pattern[str]]]
_BEFORE_LABELS: _Cued = (
    (("://",), _URL_PASSWORD),
    (("://",), _URL_SECRET),
    (("curl", "mysql", "--password"), _COMMAND_PASSWORD),
    (("bearer", "authorization"), _HEADER),
    (("cookie",), _COOKIES),
    (("pass",), _PASS_FIELD),
    (("password", "secret", "key", "token"), _PAIR),
    (("log", "sign", "cred", "pass"), _LOGIN_PAIR),
)
_AFTER_LABELS: _Cued = (
    (("pass",), _SAID_AFTER),
    (("pass",), _SAID_BEFORE),
    (("pass",), _PASS),
    (_OTHER_LABELS, _OTHERWISE_LABELLED),
)
_LABEL_WORDS = ("pass", "pwd", "secret", "token", "key", "pin", "cvv", "cvc", "cookie", "security code")
_CUES = {*_LABEL_WORDS, *(cue for cues, _ in (*_BEFORE_LABELS, *_AFTER_LABELS) for cue in cues)}
_LABELLED = re.compile(
    r"""(?P<label>
            (?P<password>pass(?:word|wd|phrase|code)|(?<![a-z])pwd)
          | (?P<digits>(?<![a-z])(?:pin(?:[ _-]?(?:code|number))?|cv[vc]2?|security[ ]code))
          | (?<!page_)(?<!page)(?<!next_)(?<!next)token | secret | cookie
          | (?:api|access|secret|private|signing|license|subscription|account)[ _-]?key
          | (?P<bare>(?<![\w-])key)
        )(?![a-z])
        (?P<link>
            \\?["']?[ \t]{0,4}(?:=>?|:|：)\s{0,4}
          | (?:[ ](?:for|to|on|of|at)(?:[ ][^\s,;]{1,40}){1,4}?)?[ ](?:is|was)(?:[ ]now)?:?[ ]
          | [ ](?:to[ ])?
        )
        (?: (?P<quote>\\?["'`])(?P<quoted>(?:\\.|[^\n\\]){1,512}?)(?P=quote)
          | (?P<value>[^\s"'`{\[(<][^\s"'`]{0,2048}) )""",
    re.VERBOSE | re.IGNORECASE,
)
# What follows "password is" when the sentence is about a password and does not give one.
_ABOUT_A_PASSWORD = re.compile(
    r"""[a-z]+(?:ed|ing|ly)|a|an|the|my|your|not|no|now|too|very|still|also|just|in|on|at|for|to|what|that
      |this|it|so|being|wrong|incorrect|correct|invalid|valid|weak|strong|short|long|empty|blank|bad|ok|fine
      |old|new|same|different|reset|set|sent|lost|stolen|forgotten|unknown|mandatory|optional|about|due|must
      |should|cannot|field|input|value|none|null|true|false|str|string|secure|safe|case(?:-sensitive)?
      |\d\d?""",
    re.VERBOSE | re.IGNORECASE,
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
_LONG_WORD = re.compile(r"[\w.-]{16}", re.ASCII)


def mask_secrets(text: str, key: str | None = None, found: Callable[[str], None] | None = None) -> str:
    """Replace each secret. `found` is told of those that only their label gives away."""
    lowered = text.lower()
    if "private key" in lowered:
        text = _PRIVATE_KEY.sub(MASK, text)
    if _LONG_WORD.search(text):
        text = _VENDOR_KEY.sub(MASK, text)
    if _FOUR_DIGITS.search(text):
        text = _CARD.sub(lambda match: MASK if _is_card(match, key) else match[0], text)
    if not any(map(lowered.__contains__, _CUES)):
        return text
    text = _mask_cued(text, lowered, _BEFORE_LABELS, found)
    if any(map(lowered.__contains__, _LABEL_WORDS)):
        text = _mask_labelled(text, found)
    return _mask_cued(text, lowered, _AFTER_LABELS, found)


def _mask_cued(text: str, lowered: str, patterns: _Cued, found: Callable[[str], None] | None) -> str:
    for cues, pattern in patterns:
        if any(map(lowered.__contains__, cues)):
            text = pattern.sub(partial(_mask_group, found), text)
    return text


def _mask_group(found: Callable[[str], None] | None, match: re.Match[str]) -> str:
    if found:
        found(match[1])
    return f"{match.string[match.start() : match.start(1)]}{MASK}{match.string[match.end(1) : match.end()]}"


def _mask_labelled(text: str, found: Callable[[str], None] | None) -> str:
    pieces, done, position = [], 0, 0
    while match := _LABELLED.search(text, position):
        group = "quoted" if match["quoted"] else "value"
        value = match["quoted"] or match["value"].rstrip(".,;:)]}\\")
        if "=" in match["link"] and text[match.start() - 1 : match.start()] in ("?", "&", "_"):
            value = value if match["quoted"] else value.partition("&")[0]
        if not _gives_secret(match, value):
            position = match.end("label")  # The next word may be a label itself.
            continue
        if found:
            found(value)
        pieces += [text[done : match.start(group)], MASK]
        done = position = match.start(group) + len(value)
    return "".join([*pieces, text[done:]])


def _gives_secret(match: re.Match[str], value: str) -> bool:
    if not value or MASK[:-1] in value:
        return False
    if match["digits"]:
        return value.isdigit() and 3 <= len(value) <= 8
    has_digit = any(char.isdigit() for char in value[:200])
    if match["bare"]:
        return has_digit and len(value) >= 20 and not value.isdigit() and "=" not in match["link"]
    stated = match["link"].strip() not in ("", "to")
    if stated and (match["quoted"] or "=" in match["link"]):
        return value not in ("None", "null")
    if not match["password"]:
        return (has_digit and len(value) >= 8) or (stated and len(value) >= 20)
    if stated:
        return not _ABOUT_A_PASSWORD.fullmatch(value.rstrip("!?"))
    return bool(match["quoted"]) or (has_digit and len(value) >= 6)


def _is_card(match: re.Match[str], key: str | None) -> bool:
    digits = "".join(filter(str.isdigit, match[0]))
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    if (sum(map(int, digits[::-2])) + doubled) % 10 or not _ISSUER.fullmatch(digits):
        return False
    # One order number in ten passes the checksum, so its label decides.
    label = match.string[max(match.start() - 40, 0) : match.start()] or (key or "")[-40:]
    return not _OTHER_NUMBER.search(label)
