"""Any Python value as bounded JSON, and reading the arguments and results of tool calls."""

import dataclasses
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID

from lg_learning.text.tokens import name_words, word_set

MAX_DEPTH = 32
MAX_ITEMS = 2_000
"""The most list items and dict entries kept of one value, at all depths together."""
CUT_KEY = "[cut]"
_INT64 = range(-(2**63), 2**63)


def snapshot(value: Any, max_items: int = MAX_ITEMS) -> Any:
    """A copy made of JSON types. Strings stay whole, because they are masked before they are cut."""
    return value if value is None or type(value) is str else _Copier(max_items).copy(value)


class _Copier:
    def __init__(self, max_items: int) -> None:
        self._items_left = max_items
        self._path: list[int] = []

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is str or kind is bool or (kind is int and value in _INT64):
            return value
        if kind is float and math.isfinite(value):
            return value
        if id(value) in self._path:
            return "[cut: refers to itself]"
        self._path.append(id(value))
        try:
            return self._convert(value)
        except Exception:  # noqa: BLE001 - the app's own repr, iteration or property failed
            return f"<unreadable {type(value).__name__}>"
        finally:
            self._path.pop()

    def _convert(self, value: Any) -> Any:
        if type(value) is dict:
            return self._mapping(value.items(), len(value))
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int):
            return int(value) if int(value) in _INT64 else str(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(value)
        if isinstance(value, Mapping):
            return self._mapping(value.items(), len(value))
        if isinstance(value, list | tuple | set | frozenset | deque):
            if hasattr(value, "_fields"):
                return self._mapping(zip(value._fields, value, strict=True), len(value))
            return self._sequence(value, len(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return f"<{len(value):,} bytes>"
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, Decimal | UUID | PurePath):
            return str(value)
        if (names := _field_names(value)) is not None:
            return self._mapping(((name, getattr(value, name)) for name in names), len(names))
        if getattr(value, "shape", None) == () and hasattr(value, "item"):  # A numpy scalar.
            return self.copy(value.item())
        return repr(value)

    def _sequence(self, items: Iterable[Any], size: int) -> Any:
        if len(self._path) > MAX_DEPTH:
            return "[cut: nested too deep]"
        copied: list[Any] = []
        for item in items:
            if self._items_left <= 0:
                copied.append(f"[cut: {size - len(copied):,} more items]")
                break
            self._items_left -= 1
            copied.append(self.copy(item))
        return copied

    def _mapping(self, items: Iterable[tuple[Any, Any]], size: int) -> Any:
        if len(self._path) > MAX_DEPTH:
            return "[cut: nested too deep]"
        # Keys are paid for first, so that a long list does not push out the `error` key after it.
        kept = list(islice(items, max(self._items_left, 0)))
        self._items_left -= len(kept)
        copied = {str(self.copy(key)): self.copy(item) for key, item in kept}
        if len(kept) < size:
            copied[CUT_KEY] = f"{size - len(kept):,} more entries"
        return copied


def _field_names(value: Any) -> list[str] | None:
    """The fields of a dataclass or a pydantic model, without those that it hides from its repr."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value) if field.repr]
    fields = getattr(type(value), "model_fields", None)
    return [name for name, field in fields.items() if field.repr] if isinstance(fields, dict) else None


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
