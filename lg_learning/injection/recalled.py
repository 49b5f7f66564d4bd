"""The recalled text of one request. Most of it was in the last one too, so each block is written once."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from lg_learning.injection.failure_help import HELP_HEADING
from lg_learning.injection.request import digest
from lg_learning.retrieval.context import Frame, count_tokens, frame_of, framed
from lg_learning.storage.injections import InjectedLine
from lg_learning.types import LESSONS, Line, RecalledItem

UPDATED = "These replace earlier items:"
WITHDRAWN = "These no longer hold:"
Lines = tuple[InjectedLine, ...]


class Block(NamedTuple):
    """The system part, or the text on one message, as it is sent."""

    text: str
    digest: str
    tokens: float
    items: dict[int, RecalledItem]
    last_headings: tuple[tuple[Frame, str], ...]
    """Of each frame that this block or an earlier one has opened."""


@dataclass(slots=True)
class RecalledText:
    """The lines that a request holds."""

    system: Lines | None = None
    """`None` until the system part is fixed."""
    on_messages: list[tuple[str, Lines]] = field(default_factory=list)
    """The lines on each message, with that message's key."""
    removed_from: int | None = None
    """The index of the first reply that saw text which has been removed since."""

    @property
    def lines(self) -> list[InjectedLine]:
        found = [*(self.system or ())]
        for _, lines in self.on_messages:
            found += lines
        return found

    def blocks(self) -> list[Block]:
        """The system part, and then the text on each message."""
        blocks = [_block(self.system or (), ())]
        for _, lines in self.on_messages:
            blocks.append(_block(lines, blocks[-1].last_headings))
        return blocks


def items_of(blocks: Iterable[Block]) -> list[RecalledItem]:
    """One item for each record, with its tokens in all the blocks."""
    items: dict[int, RecalledItem] = {}
    for block in blocks:
        repeated = [items[id] for id in items.keys() & block.items.keys()]
        items |= block.items
        for item in repeated:
            items[item.id] = replace(item, tokens=item.tokens + items[item.id].tokens)
    return [*items.values()]


def recalled_items(lines: Iterable[Line | InjectedLine]) -> list[RecalledItem]:
    """One item for each record, with the tokens of all its lines."""
    tokens: dict[tuple[int, str], float] = {}
    for line in lines:
        item = line.record_id, line.kind
        tokens[item] = tokens.get(item, 0) + count_tokens(line.text)
    return [RecalledItem(id, kind, ceil(count)) for (id, kind), count in tokens.items()]


@lru_cache(maxsize=8192)
def stored_line(project: str, owner: str, line: Line) -> InjectedLine:
    """A line as it is stored. All who are told a lesson share its line, so a new user adds no copy of it."""
    fields = line.record_id, line.quoted_id, line.checksum, line.kind, line.heading, line.text
    # Processes cache a line by its id, so the id has to stand for every field.
    return InjectedLine(digest(project, "" if line.kind == LESSONS else owner, *map(str, fields)), *fields)


def clear_caches() -> None:
    stored_line.cache_clear()
    _block.cache_clear()


@lru_cache(maxsize=2048)
def _block(lines: Lines, last_headings: tuple[tuple[Frame, str], ...]) -> Block:
    """Framing is paid for on every later turn, so a frame has its full preface once.

    Nor does a block that continues under its frame's last heading repeat that.
    """
    headings = dict(last_headings)
    implied = set(headings.values()) - {UPDATED, WITHDRAWN, HELP_HEADING}
    rows = [(line.kind, "" if line.heading in implied else line.heading, line.text) for line in lines]
    text = framed(rows, introduced=headings)
    for kind, heading in dict.fromkeys(row[:2] for row in rows):  # In the order written.
        frame = frame_of(kind)
        headings[frame] = heading or headings.get(frame, "")
    items = {item.id: item for item in recalled_items(lines)}
    return Block(text, digest(text), count_tokens(text), items, tuple(headings.items()))
