"""Prepares text and JSON for storage: masks secrets and bounds sizes."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise, repeat
from typing import Any

import orjson

from lg_learning.config import MaskHook
from lg_learning.errors import ConfigurationError
from lg_learning.redaction.secrets import MASK, is_secret, label_kind, labelled_secrets, mask_secrets
from lg_learning.text.values import snapshot
from lg_learning.types import MAX_ID_BYTES

MESSAGE_CHARS = 32_000
VALUE_CHARS = 64_000
"""What all the strings of one value may hold. Past that, each further string keeps `_SPARE_CHARS`."""
ERROR_CHARS = 4_000
_SPARE_CHARS = 200
_MARGIN = 4_000  # Masked along with what is kept, so that a cut cannot leave half of a secret.
_ECHO_SIZES = range(6, 513)  # A shorter secret, such as "1234", would match innocent text.
_MOST_ECHOES = 100
_PLACEHOLDERS = ("password", "secret", "string", "required", MASK)
_NAME_KEYS = ("name", "Name", "key", "Key")
_HEADER_NAME = re.compile(r"(?:proxy-)?authorization|(?:set-)?cookie|x-[\w-]+|api-key", re.IGNORECASE)
_KEYWORD = re.compile(r"[a-z_-]{1,24}")
_Names = list[str | None] | None
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Masker:
    """Masks secrets, then applies the app's `mask` hook. `known` secrets are masked wherever they occur."""

    def __init__(self, hook: MaskHook | None = None, known: Iterable[str] = ()) -> None:
        self._hook = hook
        self._known = sorted(known, key=len, reverse=True)

    def text(self, text: str, key: str | None = None) -> str:
        """Mask a text, and replace the characters that a database refuses."""
        for secret in self._known:
            if secret in text:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        text = mask_secrets(text, key)
        if self._hook:
            text = self._hook(key, text)
            if not isinstance(text, str):
                raise ConfigurationError(f"mask must return a string, not {type(text).__name__}.")
        return storable(text)

    def clip(self, text: str, limit: int = MESSAGE_CHARS, key: str | None = None) -> str:
        """Mask a text and, if it is longer than `limit`, keep its head and tail around a mark."""
        if len(text) <= limit:
            return self.text(text, key)
        half = (limit - 40) // 2
        head = self.text(text[: half + _MARGIN], key)[:half]
        tail = self.text(text[-half - _MARGIN :], key)[-half:]
        return f"{head}\n[cut: {len(text) - 2 * half:,} characters]\n{tail}"

    def value(self, value: Any) -> Any:
        """Any value as bounded, masked JSON."""
        return self.json(snapshot(value))

    def document(self, value: Any) -> Any:
        """Mask JSON that is read as messages later. No item is dropped, and JSON in a string stays valid."""
        return self.json(snapshot(value, sys.maxsize), whole=True)

    def json(self, value: Any, *, whole: bool = False) -> Any:
        """Mask and cut the strings of a `snapshot`. `whole` is for `document`."""
        chars_left = VALUE_CHARS

        def walk(item: Any, key: str | None, secret: bool, columns: _Names = None) -> Any:
            nonlocal chars_left
            if isinstance(item, dict | list):
                masked = [
                    walk(each, name or key, secret or is_secret(name, each), names)
                    for name, each, names in _named(item, columns)
                ]
                return (
                    masked
                    if isinstance(item, list)
                    else dict(zip(map(_masked_key, item), masked, strict=True))
                )
            if item is None or item == "" or isinstance(item, bool):
                return item
            if secret or (isinstance(item, int) and item > 10**12 and mask_secrets(str(item), key) == MASK):
                return MASK
            if isinstance(item, str) and whole:
                return self._document_text(item, key)
            if isinstance(item, str):
                item = self.clip(item, max(min(chars_left, MESSAGE_CHARS), _SPARE_CHARS), key)
                chars_left -= len(item)
            return item

        return walk(value, None, False)

    def knowing(self, values: Iterable[Any]) -> "Masker":
        """A masker that also hides the labelled secrets of these JSON values wherever they are echoed."""
        found: set[str] = set()
        texts: set[str] = set()

        def walk(item: Any, secret: bool, columns: _Names = None) -> None:
            if isinstance(item, dict | list):
                for name, each, names in _named(item, columns):
                    walk(each, secret if name is None else is_secret(name, each), names)
            elif isinstance(item, str) and secret:
                found.add(item)
            elif isinstance(item, str) and len(item) <= MESSAGE_CHARS:
                texts.add(item)

        for value in values:
            walk(value, False)
        found |= labelled_secrets(texts)
        echoes = sorted(
            each for each in found if len(each) in _ECHO_SIZES and each.lower() not in _PLACEHOLDERS
        )
        return Masker(self._hook, echoes[:_MOST_ECHOES]) if echoes else self

    def _document_text(self, text: str, key: str | None) -> str:
        if key in ("role", "type") and _KEYWORD.fullmatch(text):
            return text  # The app's hook must not make a message unreadable.
        if text.startswith(("{", "[", '"')):
            with suppress(orjson.JSONDecodeError):
                masked = self.document(inner := orjson.loads(text))
                return text if masked == inner else orjson.dumps(masked).decode()
        return self.clip(text, key=key)


def _named(value: dict[str, Any] | list[Any], columns: _Names) -> Iterator[tuple[str | None, Any, _Names]]:
    """Each child with its name, if it has one, and the column names for its own rows or cells."""
    # A result may have hundreds of plain rows, with no table in them and no value that another field names.
    if (
        isinstance(value, dict)
        and list not in map(type, value.values())
        and "value" not in "".join(value).lower()
    ):
        return zip(value, value.values(), repeat(None))
    return _named_by_context(value, columns)


def _named_by_context(
    value: dict[str, Any] | list[Any], columns: _Names
) -> Iterator[tuple[str | None, Any, _Names]]:
    if isinstance(value, dict):
        field = next(
            (each for key, each in value.items() if key.endswith(_NAME_KEYS) and _is_label(each)), None
        )
        has_table = any(map(_is_table, value.values()))
        header = next(filter(None, map(_header, value.values())), None) if has_table else None
        for key, each in value.items():
            name = field if field and key.endswith(("value", "Value")) else key
            yield name, each, header if header and _is_table(each) else None
    elif _is_table(value) and _holds_pairs(value, columns):
        yield from ((None, row, [None, row[0]]) for row in value)
    elif _is_table(value):
        yield None, value[0], columns
        header = columns or _header(value[0])
        yield from ((None, row, header) for row in value[1:])
    elif columns and len(columns) == len(value):
        yield from ((name, each, None) for name, each in zip(columns, value, strict=True))
    else:
        for before, each in pairwise([None, *value]):
            is_name = isinstance(before, str) and (
                before.startswith("--") or (len(value) == 2 and _HEADER_NAME.fullmatch(before))
            )
            yield (before if is_name and isinstance(each, str) and each[:1] != "-" else None), each, None


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, list) for row in value)


def _holds_pairs(rows: list[list[Any]], columns: _Names) -> bool:
    """Whether the rows are key-value pairs, such as HTTP headers, and not a table of two columns."""
    if not all(len(row) == 2 and isinstance(row[0], str) for row in rows):
        return False
    return any(_is_label(row[0]) for row in rows) or not (columns or _is_label(rows[0][1]))


def _is_label(name: Any) -> bool:
    return isinstance(name, str) and len(name) <= 80 and label_kind(name) not in (None, "public")


def _header(row: Any) -> _Names:
    names = (
        [each.get("name") if isinstance(each, dict) else each for each in row]
        if isinstance(row, list)
        else []
    )
    return [name if _is_label(name) else None for name in names] if any(map(_is_label, names)) else None


def storable(text: str) -> str:
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def label(name: object) -> str:
    """A name or an id that came with a message or an event, fit to be stored."""
    return storable(str(name)[:MAX_ID_BYTES])


def _masked_key(name: str) -> str:
    return storable(name if len(name) < 13 else mask_secrets(name[: _SPARE_CHARS + _MARGIN])[:_SPARE_CHARS])
