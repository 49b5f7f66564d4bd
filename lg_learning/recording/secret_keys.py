"""Which parts of a JSON value are secret by the name that they go under."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

_SECRET_KEY = re.compile(
    r"""(?:^|_)(?:
        pass(?:word|wd|phrase|code)s?(?:_(?:hash|confirm|confirmation|\d))?|pwd|pw|secrets?|credentials?
      | (?:api|access|secret|private|signing|encryption|license|subscription|auth|master)_?keys?
      | (?:access|auth|api|refresh|session)?token|jwt|bearer|authorization|auth|cookies?
      | (?:db|database|smtp|ftp|mail|email|mysql|pg|redis|proxy|admin|root|user|login)_pass
      | passwort|kennwort|wachtwoord|contrase[nñ]a|senha|mot_de_passe|пароль|密码|パスワード
      | cv[vc]2?|pin|otp|security_code|(?:card|cc)_?(?:number|num|no)
    )$""",
    re.VERBOSE,
)
_PAGING_KEY = re.compile(r"(?:page|next|continuation|cursor|pagination|sync)_?token$")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")
_HEADER_NAME = re.compile(r"(?:proxy-)?authorization|(?:set-)?cookie|x-[\w-]+|api-key", re.IGNORECASE)


def named(value: dict[str, Any] | list[Any], *, is_pair: bool = False) -> Iterator[tuple[str | None, Any]]:
    """Each item of a dict or a list, with the name that it goes under, if any.

    Beside a key, a name is the first of a pair, the `name` next to a `value`, or a command's option.
    """
    if isinstance(value, dict):
        name, held = value.get("name", value.get("key")), value.get("value")
        is_field = isinstance(name, str) and isinstance(held, str) and is_secret(name, held)
        yield from ((name if is_field and key == "value" else key, item) for key, item in value.items())
        return
    for before, item in pairwise([None, *value]):
        follows_name = (isinstance(before, str) and isinstance(item, str)) and (
            is_pair
            or (before.startswith("--") and not item.startswith("-"))
            or (len(value) == 2 and _HEADER_NAME.fullmatch(before))
        )
        yield (before if follows_name else None), item


def holds_pairs(value: Any) -> bool:
    """Whether a list is a dict in other clothes. One pair alone may well be two names of fields."""
    return isinstance(value, list) and all(isinstance(item, list) and len(item) == 2 for item in value[:50])


def is_secret(name: str | None, value: Any) -> bool:
    # Test reports have this key too, for a count or a verdict.
    if name in ("pass", "Pass", "PASS", "--pass"):
        text = str(value).lower() if isinstance(value, str | int) else ""
        return len(text) > 3 and text not in ("true", "false")
    return name is not None and _is_secret_name(name[-80:])


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    return bool(_SECRET_KEY.search(words)) and not _PAGING_KEY.search(words)
