"""What the user said, clause by clause, and which of it was stated and not asked or made up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from difflib import SequenceMatcher
from functools import cached_property

import regex

from lg_learning import clock
from lg_learning.learning.language import vocabulary as words
from lg_learning.learning.language.wording import Wording, among, pooled
from lg_learning.text import sentences
from lg_learning.trace import Message

_CLAUSE_START = regex.compile(
    r"(?<=[,;:]\s|[，；、—]|\s[-–]\s)"
    r"|(?<=\s)(?=(?:but|because|although|though|so)\s|(?:and|since|as)\s(?:i|my|we|he|she|they)\b)",
    regex.IGNORECASE,
)
_LEADING = regex.compile(r"^(?:(?:and|but|so|because|since|also|oh|well|btw|by the way)\b\W*)+", regex.I)
_NAMED_SUBJECT = regex.compile(r"^\W*(\p{Lu}\w+)(?: \p{Lu}\w+)*(?:'s \w+)? (?:is|has|was|\p{Ll}+(?:s|ed))\b")
_QUESTION = ("?", "？", "؟", "吗")
QUOTED_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Clause:
    message: Message
    wording: Wording
    sentence: Wording
    start: int
    """Where it begins in the sentence."""
    stated: bool
    question: Wording
    """What the assistant had just asked, if anything."""

    @property
    def at(self) -> datetime:
        return self.message.at or clock.now()

    @property
    def day(self) -> date:
        return self.at.date()

    @cached_property
    def agrees(self) -> bool:
        agreed = words.AGREEMENT.match(self.wording.text) and not self.sentence.negative
        return bool(self.question.text and agreed and len(self.wording.words) <= 3)

    @cached_property
    def pool(self) -> frozenset[str]:
        """The words that a claim may take from it. An instruction, such as "use metric", states a wish."""
        wish = () if "i" in self.wording.plain and not self.wording.has(words.LASTING) else (words.LIKING,)
        return self.wording.pool.union(wish, self.question.pool if self.agrees else ())

    @cached_property
    def named_subject(self) -> frozenset[str]:
        """The name in "Greta is vegan"."""
        match = _NAMED_SUBJECT.match(self.wording.text)
        return Wording(match[1]).content if match else frozenset()

    def first_of(self, stems: frozenset[str]) -> int | None:
        starts = (word.start for word in self.wording.words if among(word.stem or word.plain, stems))
        return next(starts, None)

    def denies(self, stems: frozenset[str]) -> bool:
        """Whether these words are said under a negation."""
        if not self.sentence.english:
            return self.wording.negative  # The negation may follow its verb.
        text = self.wording.text
        for word in self.wording.words:
            if word.stem and among(word.stem, stems):
                negations = list(words.NEGATION.finditer(text, 0, word.start))
                if negations and not words.NEGATION_ENDS.search(text[: word.start + 1], negations[-1].end()):
                    return True
        return False

    def other_person(self, stems: frozenset[str]) -> Wording | None:
        """Whom these words are said of, if that is not the user: "friend", "she" or "Greta"."""
        before = self.sentence.text[: self.start + (self.first_of(stems) or 0)]
        mentions = [
            (match.start(), match[0], pattern is not words.FIRST_PERSON)
            for pattern in (words.FIRST_PERSON, words.RELATION, words.THIRD_PERSON)
            for match in pattern.finditer(before)
        ]
        if mentions:
            _, person, other = max(mentions)
            return Wording(person) if other else None
        named = _NAMED_SUBJECT.match(self.sentence.text)
        impersonal = not self.sentence.has(words.FIRST_PERSON)
        return Wording(named[1]) if named and impersonal and Wording(named[1]).content else None


def _clauses(message: Message, question: Wording) -> Iterator[Clause]:
    pretending = False
    for text in map(str.strip, sentences(message.text)):
        sentence = Wording(text)
        pretending = pretending or sentence.has(words.MAKE_BELIEVE)
        pieces = _CLAUSE_START.split(sentence.text)
        start, asking = 0, bool(words.ORDER.match(sentence.text))
        for number, piece in enumerate(pieces, 1):
            last = number == len(pieces)
            asking = asking or bool(words.REQUEST.match(piece)) or piece.startswith("¿")
            asking = asking or (last and piece.rstrip("!。").endswith(_QUESTION))
            split = len(piece) if pretending else _statement_start(piece, sentence, asking=asking)
            for offset, part, stated in ((0, piece[:split], False), (split, piece[split:], True)):
                if (wording := Wording(part)).words:
                    stated = stated and not _is_passing(wording)
                    yield Clause(message, wording, sentence, start + offset, stated, question)
            start += len(piece)
        pretending = pretending and text.endswith(":")


def _is_passing(clause: Wording) -> bool:
    """Whether it tells only of the moment, as "still building" does."""
    rest = Wording(words.PASSING.sub("", clause.text))
    return rest.text != clause.text and len(rest.content) <= (0 if rest.has(words.FIRST_PERSON) else 2)


def _statement_start(clause: str, sentence: Wording, *, asking: bool) -> int:
    """Where a clause begins to state something. A request may: "Find a lunch, given that I'm vegan"."""
    if sentence.has(words.LASTING) and not (asking and sentence.text.endswith(_QUESTION)):
        return 0
    if not asking:
        unreal = words.UNREAL.search(clause)
        return len(clause) if unreal and len(Wording(clause[: unreal.start()]).content) == 0 else 0
    if sentence.has(words.LASTING) and regex.search(r"(?i)\b(?:can|could|would|will) you\b", sentence.text):
        return 0
    # "Charge my card" tells nothing of the user, as "Add my wife Ana" does.
    order = None if words.RELATION.search(clause) else words.ORDER.match(clause)
    statement = words.SELF_STATEMENT.search(clause, order.end() if order else 0)
    if statement is None or words.UNREAL.search(clause, 0, statement.start()):
        return len(clause)
    return statement.start()


def last_question(message: Message) -> str:
    """The last thing that an assistant's message asks, if anything."""
    said = sentences(message.text) if message.role == "assistant" else []
    return next((each for each in reversed(said) if each.endswith(_QUESTION)), "")


class Speech:
    def __init__(self, messages: Sequence[Message], known: Sequence[str] = (), names: str = "") -> None:
        """`known` are the texts of records that the learner saw. `names` is what the user is called."""
        self.clauses: list[Clause] = []
        question = Wording("")
        for message in messages:
            if message.role == "user":
                self.clauses += _clauses(message, question)
            question = Wording(last_question(message))
        self.stated = [clause for clause in self.clauses if clause.stated]
        self.pool = pooled(clause.wording for clause in self.clauses)
        self.known = pooled(map(Wording, known))
        self.assistant = pooled(Wording(each.text) for each in messages if each.role == "assistant")
        speakers = " ".join(each.name for each in messages if each.role == "user" and each.name)
        self.names = Wording(f"{names} {speakers}").pool

    def quoted(self, quote: str, message: Message | None = None) -> list[Clause]:
        """The clauses that a quote is from. It is looked for first in the message that was cited."""
        wanted = Wording(quote).plain
        by_message: dict[int, list[Clause]] = {} if message is None else {id(message): []}
        for clause in self.clauses:
            by_message.setdefault(id(clause.message), []).append(clause)
        for clauses in by_message.values() if wanted else ():
            owners = [clause for clause in clauses for _ in clause.wording.plain]
            said = [word for clause in clauses for word in clause.wording.plain]
            blocks = SequenceMatcher(None, said, wanted, autojunk=False).get_matching_blocks()
            if sum(block.size for block in blocks) >= QUOTED_SHARE * len(wanted):
                found = (owners[block.a + step] for block in blocks for step in range(block.size))
                return list(dict.fromkeys(found))
        return []

    def around(self, clauses: Sequence[Clause]) -> list[Clause]:
        """The stated clauses of the same sentences."""
        within = {id(clause.sentence) for clause in clauses}
        return [clause for clause in self.stated if id(clause.sentence) in within]

    def verbatim(self, clauses: Sequence[Clause]) -> str:
        """The user's own words for these clauses, with what it takes to tell whom they are about."""
        places = {self.clauses.index(clause) for clause in clauses}
        for place in sorted(places):
            while self._leans_back(place):
                places.add(place := place - 1)
        text = " ".join(self.clauses[place].wording.text.strip() for place in sorted(places))
        text = _LEADING.sub("", text).rstrip(" ,;:，；、—–-?？")
        return text[:1].upper() + text[1:]

    def _leans_back(self, place: int) -> bool:
        """Whether a clause needs the one before it, for its subject or its condition."""
        clause, earlier = self.clauses[place], self.clauses[place - 1]
        if place == 0 or earlier.message is not clause.message or earlier.wording.small_talk:
            return False
        opening = _LEADING.sub("", clause.wording.text)
        if earlier.sentence is not clause.sentence:
            return earlier.stated and bool(words.REFERS_BACK.match(opening))
        conditional = bool(words.UNREAL.match(earlier.wording.text))
        return conditional or (earlier.stated and not words.FIRST_PERSON.match(opening))
