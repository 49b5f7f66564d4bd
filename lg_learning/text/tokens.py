"""The tokeniser: splits text into sentences, words and stemmed search terms."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from zlib import crc32

import regex
import Stemmer

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_SPACED_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
_TOKEN = regex.compile(rf"(?V1)[{_UNSPACED}]+|{_SPACED_WORD}(?:[-_'./@]{_SPACED_WORD})*[+#]*")
_ASCII_TOKEN = re.compile(r"[a-z0-9]+(?:[-_'./@][a-z0-9]+)*[+#]*")
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]")
_HAN = regex.compile(r"\p{Han}")
_PART = re.compile(r"\d+|[^-_./@\d]+")
# In other scripts a mark makes another letter, as in Devanagari or kana.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+|\p{Cf}")
_UNDECOMPOSED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "ё": "е"}
    | {"’": "'", "‐": "-", "–": "-"}
)
_CLITIC = re.compile(r"'(?:s|m|d|re|ve|ll)$|^(?:[cdjlmnst]|qu)'")
_NO_TITLE = r"(?<!\b[DM]r\.)(?<!\bMs\.)(?<!\bMrs\.)(?<!\bSt\.)(?<!\bProf\.)(?<!\b[ei]\.[ge]\.)"
_SENTENCE = re.compile(rf"\S.*?(?:[.!?]{_NO_TITLE}(?=\s)|[。！？]|$)", re.MULTILINE)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NAME_WORD = re.compile(r"[^\W_]+")
_MAX_WORD_CHARS = 80

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_FUNCTION_WORDS = """
    a about above after again all also am an and any anything are as at be because been before being below
    between both but by can can't cannot could couldn't did didn't do does doesn't doing don't down during
    each else ever for from get got had hadn't has hasn't have haven't having he her here hers herself him
    himself his how i if in into is isn't it its itself just let me might more most much must my myself no nor
    not now of off on once one only or other our ours out over own really same shall she should shouldn't so
    some something such than that the their theirs them then there these they this those through to too under
    until up us very was wasn't we were weren't what when where which while who whom whose why will with
    won't would wouldn't you your yours yourself hello hey hi ok okay please thank thanks yeah yes
    的 了 是 我 你 他 她 它 们 在 有 和 对 吗 呢 吧 啊 不 也 都 就 这 那 个 么 什 一 很 请 什么 我们 我的 你的
    です ます ません した して ている から
"""
_STOP = frozenset(_FUNCTION_WORDS.split())

# A stemmer only strips endings, so "bought" would never meet "buy".
_IRREGULAR_FORMS = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
    child:children choose:chose,chosen come:came draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten
    feel:felt find:found fly:flew,flown foot:feet forget:forgot,forgotten give:gave,given go:went,gone
    grow:grew,grown hear:heard hold:held keep:kept know:knew,known lend:lent lose:lost make:made man:men
    meet:met pay:paid ride:rode,ridden run:ran say:said see:saw,seen sell:sold send:sent sing:sang,sung
    sleep:slept speak:spoke,spoken spend:spent steal:stole,stolen swim:swam take:took,taken teach:taught
    tell:told think:thought throw:threw,thrown tooth:teeth wear:wore,worn win:won woman:women
    write:wrote,written
"""
_BASE_FORM = {
    form: base
    for base, forms in (entry.split(":") for entry in _IRREGULAR_FORMS.split())
    for form in forms.split(",")
}


def word_set(listed: str) -> frozenset[str]:
    """A word list that is written as running text."""
    return frozenset(listed.split())


def fold(text: str) -> str:
    """Drop the differences that do not change a word: letter case, accents and width."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_UNDECOMPOSED)


def search_words(text: str) -> list[str]:
    """What a search box asks for: its first 20 words, without the quotes and commas around them."""
    return [word.strip('"“”,') or word for word in text.split(maxsplit=20)[:20]]


def words(text: str) -> list[str]:
    """The folded words of a text. An id such as KX-410, or a run of a script without spaces, is one."""
    folded = fold(text)
    return (_ASCII_TOKEN if folded.isascii() else _TOKEN).findall(folded)


def terms(text: str) -> list[str]:
    """The stemmed content words of a text, in order."""
    return [term for word in words(text) for term in terms_of(word)]


def split_camel_case(name: str) -> str:
    """The name with a space between its words, as "get Order" for "getOrder"."""
    return _CAMEL_CASE_BOUNDARY.sub(" ", name)


def name_words(name: str) -> list[str]:
    """The words of a name in snake_case, kebab-case or camelCase."""
    return _NAME_WORD.findall(split_camel_case(name).casefold())


def term_hash(term: str) -> int:
    """The number that a term is stored and looked up as. It is part of the storage format.

    It is at least 256, so that it never equals the text flags that precede a record's terms.
    """
    return crc32(term.encode()) | 256


def sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def terms_of(word: str) -> tuple[str, ...]:
    """The search terms of one folded word. A stop word has none."""
    return _cached_terms(word) if len(word) <= _MAX_WORD_CHARS else _analyse(word)


def _analyse(word: str) -> tuple[str, ...]:
    if _IS_UNSPACED.match(word):
        return tuple(gram for gram in _grams(word) if gram not in _STOP)
    if len(word) > _MAX_WORD_CHARS:
        return (word[:_MAX_WORD_CHARS],)
    parts = _PART.findall(_CLITIC.sub("", word))
    stems = [_stem(part) for part in parts if part not in _STOP]
    # Whole and in parts, so that KX-410, kx410 and "KX 410" meet, and KX-411 matches less.
    return (*stems, _stem("".join(parts))) if len(parts) > 1 else tuple(stems)


_cached_terms = lru_cache(maxsize=32_768)(_analyse)


def _grams(run: str) -> Iterator[str]:
    """The character pairs and single ideographs of a script that is written without spaces."""
    yield from (run[start : start + 2] for start in range(max(len(run) - 1, 1)))
    if len(run) > 1:
        yield from _HAN.findall(run)


def _stem(word: str) -> str:
    # A stemmer cannot be shared by threads, and costs next to nothing to make.
    return Stemmer.Stemmer("english", 0).stemWord(_BASE_FORM.get(word, word))  # type: ignore[no-any-return]


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def describe(value: Any) -> str:
    """A value on one line, with no quoting or escapes."""
    if isinstance(value, dict):
        return "; ".join(f"{name}: {describe(part)}" for name, part in value.items() if not is_empty(part))
    if isinstance(value, list):
        return ", ".join(describe(part) for part in value)
    return str(value)
