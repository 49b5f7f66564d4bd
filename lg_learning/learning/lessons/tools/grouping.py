"""Which errors are one kind, and what their wordings have in common."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

from lg_learning.learning.language import values
from lg_learning.learning.lessons.tools.error_wording import ErrorWording, Role, Token
from lg_learning.text import word_set

GAP = "…"
_MAX_VARIANTS = 3
_GENERIC = word_set("""
a an the is was to of for with in on error errors exception failed failure request response status code http
api call tool server client bad validation message detail input returned
""")
_DECISIVE = word_set("""
no not cannot never too must required missing invalid before after least most min max minimum maximum long
short large small high low early late past future greater less
""")
Witness = tuple[str, ErrorWording]
"""A voter, and the error that they met."""


def _align(one: Sequence[Token], other: Sequence[Token]) -> Sequence[tuple[str, int, int, int, int]]:
    ours, theirs = ([token.text.casefold() for token in tokens] for tokens in (one, other))
    return SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()


def _fixed(tokens: Sequence[Token]) -> list[str]:
    return [token.text.casefold() for token in tokens if token.role == Role.WORD]


def same_kind(one: ErrorWording, other: ErrorWording) -> bool:
    """Whether two errors of a tool are one message, filled in differently."""
    if one.shape == other.shape:
        return True
    arguments = {values.last_key(path).casefold() for path in (*one.paths, *other.paths)}
    common: list[str] = []
    opening: list[str] | None = None
    differing: list[str] = []
    for tag, start, end, other_start, other_end in _align(one.words, other.words):
        ours, theirs = one.words[start:end], other.words[other_start:other_end]
        if tag == "equal":
            common += (token.text.casefold() for token in ours if token.text)
            continue
        longer, shorter = sorted((_fixed(ours), _fixed(theirs)), key=len, reverse=True)
        # What one call echoed, another may have as a word or two of its own.
        fills_a_gap = ours and theirs and not shorter and len(longer) <= 2 and "not" not in longer
        if longer and not fills_a_gap:
            opening = list(common) if opening is None else opening
            differing += longer + shorter
    if not differing:
        return bool(set(common) - _GENERIC)
    if arguments & set(differing) or any(values.count_digits(word) or "_" in word for word in differing):
        return False
    if len(differing) <= 2 and not _DECISIVE & set(differing):
        return len(set(common) - _GENERIC) >= 4
    # The same complaint, and then free text, such as a note or a part of a page.
    return (
        len(set(opening or ()) - _GENERIC) >= 3
        and len(differing) >= 6
        and _ends_clause(one, len(opening or ()))
    )


def _ends_clause(wording: ErrorWording, words: int) -> bool:
    """Whether a clause or a sentence ends within, or right after, the first so many words."""
    for token in wording.tokens:
        words -= token.text[:1].isalnum()
        if words < 0:
            break
        if token.text in tuple(".:;(\"'"):
            return True
    return False


def common_wordings(witnesses: Sequence[Witness], needed: int, public: str = "") -> list[str]:
    """What at least `needed` voters were told alike, or is `public` already. Witnesses come newest first."""
    by_shape: dict[str, list[Witness]] = defaultdict(list)
    for witness in witnesses:
        by_shape[witness[1].shape].append(witness)
    groups = [group for group in by_shape.values() if len({voter for voter, _ in group}) >= needed]
    groups.sort(key=lambda group: (-len(group), group[0][1].shape))
    texts = {_common(group, needed, public): None for group in groups or [list(witnesses)]}
    # A wording with more gaps adds nothing to a fuller one.
    fullest = [text for text in texts if not any(_covers(text, other) for other in texts if other != text)]
    return [text for text in fullest or texts if re.search(r"\w", text)][:_MAX_VARIANTS]


def _covers(gapped: str, full: str) -> bool:
    position = 0
    for part in gapped.split(GAP):
        if (position := full.find(part, position)) < 0:
            return False
        position += len(part)
    return GAP in gapped


def _common(witnesses: Sequence[Witness], needed: int, public: str) -> str:
    def withheld(wording: ErrorWording) -> tuple[int, int]:
        return sum(token.role in (Role.HIDDEN, Role.HEARD) for token in wording.tokens), len(wording.tokens)

    tokens = list(min((wording for _, wording in witnesses), key=withheld).tokens)
    # What one call echoed may be the tool's own word to the others. If it is not, it gets too few votes.
    for _, wording in witnesses:
        for tag, start, end, other_start, other_end in _align(tokens, wording.tokens):
            swapped = tag == "replace" and end - start == other_end - other_start == 1
            if swapped and tokens[start].role == Role.HIDDEN:
                tokens[start] = wording.tokens[other_start]
    votes: list[set[str]] = [set() for _ in tokens]
    disputed: set[int] = set()
    for voter, wording in witnesses:
        for tag, start, end, other_start, other_end in _align(tokens, wording.tokens):
            theirs = wording.tokens[other_start:other_end]
            if tag == "equal":
                for index, token in enumerate(theirs, start):
                    if token.role not in (Role.HEARD, Role.HIDDEN):
                        votes[index].add(voter)
            elif any(token.role != Role.HIDDEN for token in theirs):
                disputed.update(range(start, end))

    def stays(index: int, token: Token) -> bool:
        enough = len(votes[index]) >= (max(2, needed) if token.role == Role.VALUE else needed)
        known = token.text in public if len(token.text) == 1 else values.mentions(public, token.text)
        return (enough or known) and (token.role == Role.WORD or index not in disputed)

    text = "".join(token.space + (token.text if stays(at, token) else GAP) for at, token in enumerate(tokens))
    text = re.sub(rf"[$€£#]?{GAP}(?:[\s,.:/-]*[$€£#]?{GAP})*", GAP, text)
    return re.sub(rf"(['\"`]){GAP}\1", GAP, text).strip()
