"""People whom a tool's error names in a form that prose does not: by login, by address, or by one bare word.

Two users can be told of the same person, such as the holder of a lock, so common wording is not enough.
"""

import re
from collections.abc import Iterator, Sequence

import regex

from lg_learning.learning.language import values
from lg_learning.learning.language.names import GIVEN_NAMES, is_ordinary
from lg_learning.text import fold, word_set

_LOGIN = r"[^\W\d_][\w.-]*\w"
_SURNAMES = (
    "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林罗羅郑鄭梁谢謝宋唐许許韩韓冯邓曹彭曾肖田董袁潘蔡"
)
_CUED = re.compile(
    r"\b(?:(?:locked|held|owned|claimed|reserved|booked|edited|checked out|approved|signed|reviewed|created"
    r"|opened|modified|taken) by|assigned to|belongs to)"
    rf" (?:user )?['\"`]?({_LOGIN})"
    rf"|\b(?:user(?:name)?|login|owner|assignee|author)(?::? ['\"`]|=|: (?=[\w.-]++(?! \w)))({_LOGIN})",
    re.I,
)
_SURE = re.compile(
    r"(?<![\w'\"`@])(@[^\W\d_]+[._\d]\w*)(?![\w.]*\.\w)"
    r"|(?<![\w.])((?:\d{1,3}\.){3}\d{1,3})(?!\.?\d)"
    r"|[/\\](?:home|Users)[/\\]+([\w.-]+)"
    rf"|(?:[用客][户戶]|会员|乘客|患者) ?([{_SURNAMES}][\u4e00-\u9fff]{{1,2}}?)(?=[的已不没未无在]|\W|$)"
    r"|([\u4e00-\u9fff]{1,3})(?:先生|女士|小姐|様|さん)"
)
# With no dictionary, a rare name looks like any capitalised word. What is said of it tells them apart.
_BEFORE_A_NAME = re.compile(r"\b(?:by|ask|contact|notify|(?:approval|consent|sign-off) (?:from|of)) $", re.I)
_AFTER_A_NAME = re.compile(
    r"['’]s\b| (?:has|had|must|can|cannot|needs to)(?: not| yet| already)* "
    r"(?:approve|sign|review|decline|consent|booked|claimed|locked|checked|opted|unsubscribed|left the)"
    r"| (?:already )?(?:approved|declined|booked|claimed|locked|owns|holds) (?:it|th\w+|your)\b"
    r"| (?:is|was)(?: not| already| currently| still)* "
    r"(?:editing|viewing|away|out of (?:the )?office|on (?:leave|holiday|vacation|call)|an? (?:member|admin))"
    r"| has no (?:access|permission|card)"
)
_ROLE = re.compile(
    r"(?:assignee|reviewer|approver|author|owner|manager|attendee|recipient|employee|colleague)s?"
    r"(?: (?:must|should|is|are)\b| ?[^\w ])",
    re.I,
)
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{Ll}+(?:[ -]\p{Lu}\p{Ll}+)*\b")
_WORD = re.compile(r"[^\W\d_]+")
_SURNAME = re.compile(r"[ ._-]([^\W\d_]+)")
_NOBODY = word_set("another someone somebody anyone nobody multiple several different self me myself")


def named(
    text: str, arguments: Sequence[tuple[str, values.Leaf]], listed: set[int]
) -> Iterator[tuple[int, int]]:
    """The spans that name a person. `listed` are the positions of the values that the tool allows."""
    for match in _SURE.finditer(text):
        yield match.span(match.lastindex or 0)
    keys = {values.last_key(path) for path, _ in arguments}
    for match in _CUED.finditer(text):
        login = match[match.lastindex or 0]
        if not (is_ordinary(login) or login.casefold() in _NOBODY or login in keys):
            yield match.span(match.lastindex or 0)
    for start, end in (run.span() for run in _CAPITALISED.finditer(text)):
        if (_BEFORE_A_NAME.search(text, 0, start) or _AFTER_A_NAME.match(text, end)) and start not in listed:
            yield from (word.span() for word in _WORD.finditer(text, start, end) if _is_rare(word[0], keys))
    # A part of a name that was passed may be an ordinary word, as in Will Turner.
    passed = {
        word
        for path, value in arguments
        if isinstance(value, str) and len(value) <= 80 and values.is_about_a_person(path)
        for word in _WORD.findall(value)
        if word.istitle()
    }
    for match in _WORD.finditer(text):
        word = match[0]
        if match.start() in listed and not text.startswith((".", "_"), match.end()):
            if (_is_rare(word, keys) or fold(word) in GIVEN_NAMES) and _ROLE.search(text, 0, min(listed)):
                yield match.span()
        elif word in passed:
            yield match.span()
        elif len(word) > 3 and not word.istitle() and fold(word) in GIVEN_NAMES and word not in keys:
            surname = _SURNAME.match(text, match.end())
            yield match.start(), surname.end() if surname and not is_ordinary(surname[1]) else match.end()


def _is_rare(word: str, keys: set[str]) -> bool:
    return word.istitle() and not is_ordinary(word) and word.casefold() not in keys
