"""People whom a tool's error names in a form that prose does not: by login, by address, or with no capitals.

Two users can be told of the same person, such as the holder of a lock, so common wording is not enough.
"""

import re
from collections.abc import Iterator, Sequence

from lg_learning.learning.language import values
from lg_learning.learning.language.names import GIVEN_NAMES, is_ordinary
from lg_learning.text import fold, word_set

_LOGIN = r"[^\W\d_][\w.-]*\w"
_SURNAMES = (
    "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林罗羅郑鄭梁谢謝宋唐许許韩韓冯邓曹彭曾肖田董袁潘蔡"
)
_CUED = re.compile(
    r"\b(?:(?:locked|held|owned|claimed|reserved|booked|edited|checked out) by|assigned to|belongs to)"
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
            continue
        if word in passed:
            yield match.span()
        elif len(word) > 3 and not word.istitle() and fold(word) in GIVEN_NAMES and word not in keys:
            surname = _SURNAME.match(text, match.end())
            yield match.start(), surname.end() if surname and not is_ordinary(surname[1]) else match.end()
