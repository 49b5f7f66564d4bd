"""Making text and values fit to be stored: secrets masked, sizes bounded."""

import re
from collections.abc import Iterable
from typing import Any

from lg_learning.errors import ConfigurationError
from lg_learning.identity import MAX_ID_BYTES
from lg_learning.recording.secret_keys import holds_pairs, is_secret, named
from lg_learning.recording.secrets import MASK, mask_secrets
from lg_learning.recording.values import snapshot
from lg_learning.settings import MaskHook

MESSAGE_CHARS = 32_000
VALUE_CHARS = 64_000
"""What all the strings of one value may hold. Past that, each further string keeps `_SPARE_CHARS`."""
ERROR_CHARS = 4_000
_SPARE_CHARS = 200
_MARGIN = 4_000  # Masked along with what is kept, so that a cut cannot leave half of a secret.
_ECHO_SIZES = range(6, 513)  # A shorter secret, such as "1234", would match innocent text.
_MOST_ECHOES = 100
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Masker:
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

    def json(self, value: Any) -> Any:
        """Mask and cut the strings of a `snapshot`."""
        chars_left = VALUE_CHARS

        def walk(item: Any, key: str | None, secret: bool, is_pair: bool = False) -> Any:
            nonlocal chars_left
            if isinstance(item, dict | list):
                pairs = holds_pairs(item)
                masked = [
                    walk(inner, name or key, secret or is_secret(name, inner), pairs)
                    for name, inner in named(item, is_pair=is_pair)
                ]
                return (
                    dict(zip(map(_masked_key, item), masked, strict=True))
                    if isinstance(item, dict)
                    else masked
                )
            if item is None or item == "" or isinstance(item, bool):
                return item
            if secret:
                return MASK
            if isinstance(item, str):
                item = self.clip(item, max(min(chars_left, MESSAGE_CHARS), _SPARE_CHARS), key)
                chars_left -= len(item)
            elif isinstance(item, int) and item > 10**12 and mask_secrets(str(item), key) == MASK:
                return MASK
            return item

        return walk(value, None, False)

    def knowing(self, values: Iterable[Any]) -> "Masker":
        """A masker that also hides the labelled secrets of these JSON values wherever they are echoed."""
        found: set[str] = set()

        def walk(item: Any, secret: bool, is_pair: bool = False) -> None:
            if isinstance(item, dict | list):
                pairs = holds_pairs(item)
                for name, inner in named(item, is_pair=is_pair):
                    walk(inner, secret if name is None else is_secret(name, inner), pairs)
            elif isinstance(item, str):
                if secret:
                    found.add(item)
                elif len(item) <= MESSAGE_CHARS:
                    mask_secrets(item, found=found.add)

        for value in values:
            walk(value, False)
        echoes = sorted(secret for secret in found if len(secret) in _ECHO_SIZES and _is_telling(secret))
        return Masker(self._hook, echoes[:_MOST_ECHOES]) if echoes else self


def storable(text: str) -> str:
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def label(name: object) -> str:
    """A name or an id that came with a message or an event, fit to be stored."""
    return storable(str(name)[:MAX_ID_BYTES])


def _masked_key(name: str) -> str:
    return storable(name if len(name) < 13 else mask_secrets(name[: _SPARE_CHARS + _MARGIN])[:_SPARE_CHARS])


def _is_telling(secret: str) -> bool:
    return secret.lower() not in ("password", "secret", "string", "required", MASK)
