"""Reading the arguments and results of tool calls."""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from lg_learning.text import word_set

Leaf = str | int | float | bool | None
_PERSONAL_KEYS = word_set("""
id ids name names email mail phone mobile address street user username customer client account login
passenger guest recipient member patient employee owner contact dob iban passport surname
assignee reviewer approver author payee payer sender attendee manager beneficiary
""")
_NAME_PARTS = frozenset({"first", "middle", "last", "full", "given", "family", "preferred"})


def digest(*parts: object) -> str:
    return blake2b("\0".join(map(str, parts)).encode(), digest_size=12).hexdigest()


def child(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Leaf]]:
    """Each plain value, with a path such as `flights[].date`."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(part, child(path, key))
    elif isinstance(value, list):
        for part in value:
            yield from leaves(part, f"{path}[]")
    else:
        yield path, value


def last_key(path: str) -> str:
    return path.replace("[]", "").rpartition(".")[2]


def name_words(name: str) -> list[str]:
    """The words of a name in snake_case, kebab-case or camelCase."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_personal_key(path: str) -> bool:
    """Whether the name says who or which, as `customer` does and `customer_tier` does not."""
    words = name_words(last_key(path))
    return bool(words) and words[-1] in _PERSONAL_KEYS


@lru_cache(maxsize=1024)
def is_about_a_person(path: str) -> bool:
    """Like `is_personal_key`, but false for the names and ids of things, such as `file_name`."""
    words = name_words(last_key(path))
    if len(words) > 1 and words[-1] in ("name", "id"):
        return words[-2] in _PERSONAL_KEYS or words[-2] in _NAME_PARTS
    return is_personal_key(path)


def plain(text: str) -> str:
    """Only the letters and digits, without their case."""
    return re.sub(r"[\W_]+", "", text.casefold())


def count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def mentions(text: str, value: str) -> bool:
    return 0 < len(value) <= len(text) and value in text and bool(re.search(whole(value), text))


def whole(value: str) -> str:
    """A pattern for the value when it is not part of a longer word or number."""
    return rf"(?<![A-Za-z0-9_])(?<!\d[.,]){re.escape(value)}(?![A-Za-z0-9_]|[.,]\d)"


def subjects(arguments: Any) -> list[str]:
    """Digests of the ids that a call is about."""
    found = set()
    for path, value in leaves(arguments):
        text = str(value)
        is_date = re.fullmatch(r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?:[T ].*)?", text)
        looks_like_id = isinstance(value, str) and ("@" in text or count_digits(text) >= 2) and not is_date
        named = is_personal_key(path) or name_words(path)[-1:] in (["number"], ["ref"], ["reference"])
        if value and (looks_like_id or named):
            # "1234", "ord-1234" and "#01234" are one order.
            number = re.fullmatch(r"[a-z]*0*(\d{3,})", plain(text))
            found.add(digest(number[1] if number else plain(text))[:12])
    return sorted(found)[:40]
