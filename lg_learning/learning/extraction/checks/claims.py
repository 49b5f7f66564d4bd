"""Whether a sentence that a model wrote says what the user said.

Words alone cannot tell an honest paraphrase from an invention. So where the model's wording goes beyond
the user's, the user's own words are kept in its place: nothing is invented, and no fact is lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

from lg_learning.learning.extraction.checks.speech import Clause, Speech
from lg_learning.learning.language import dates
from lg_learning.learning.language import vocabulary as words
from lg_learning.learning.language.sameness import Similarity
from lg_learning.learning.language.wording import Wording, among, pooled

UNRELATED = 0.2
"""Under this cosine similarity, two English sentences have nothing to do with each other."""
MAX_VERBATIM = 300
_CONJUNCTS = regex.compile(r"[,;，；]|\b(?:and|or|but|with)\b")
_FREE = regex.compile(r"(?i)\bwork(?:s|ing)? as\b|\b(?:named|called)\b|ユーザー")


def no_similarity(_one: str, _other: str) -> None:
    return None


@dataclass(frozen=True)
class Supported:
    text: str
    clauses: list[Clause]


def cover(stems: frozenset[str], clauses: Sequence[Clause]) -> list[Clause]:
    """A few clauses that hold as many of the words as can be found. Of equals, the later is taken."""
    held = {clause: {stem for stem in stems if among(stem, clause.pool)} for clause in reversed(clauses)}
    chosen: list[Clause] = []
    left = set(stems)
    while held and left & held[best := max(held, key=lambda clause: len(left & held[clause]))]:
        chosen.append(best)
        left -= held[best]
    return chosen


def supported(
    text: str,
    clauses: Sequence[Clause],
    speech: Speech,
    *,
    quote: Sequence[Clause] = (),
    about: Wording | None = None,
    similarity: Similarity = no_similarity,
) -> Supported | None:
    """The claim as it may be stored, if the clauses bear it out. It is of the user, or `about` a name."""
    if not clauses or words.PLACEHOLDER.fullmatch(text):
        return None
    source = " ".join(dict.fromkeys(clause.sentence.text for clause in clauses))
    claim = Wording(_FREE.sub(" ", dates.without_sound_dates(text, source, clauses[-1].day)))
    given = speech.names if about is None else about.pool
    content = claim.content - given or claim.content or claim.stems
    evidence = cover(content, clauses)
    if claim.small_talk or claim.text.rstrip().endswith("?"):
        return None
    if evidence and _faithful(claim, content, evidence, speech, given, of_user=about is None):
        return Supported(dates.anchored(text, evidence[0].day), evidence)
    if _borrowed(claim, content, evidence, speech, quote):
        return None
    if not evidence:
        evidence = [clause for clause in quote if clause.stated and not clause.wording.small_talk]
        if not evidence or not _may_paraphrase(claim, evidence, speech, similarity):
            return None
    elif not quote and 2 * len(content - claim.missing_from(_pool(evidence))) < len(content):
        return None
    own = speech.verbatim(evidence)
    if len(own) > MAX_VERBATIM or len(Wording(own).words) < 3 or _fragment(evidence):
        return None
    return Supported(dates.anchored(own, evidence[0].day), evidence)


def _pool(clauses: Sequence[Clause]) -> frozenset[str]:
    return frozenset().union(*(clause.pool for clause in clauses))


def _fragment(evidence: Sequence[Clause]) -> bool:
    """Whether the words are only the tail of a request, as "my order" is in "Where is my order?"."""
    first = evidence[0]
    within = first.start > 0 and first.sentence.text[: first.start].rstrip()[-1:].isalpha()
    return within and first.wording.plain[0] in ("my", "our")


def _faithful(
    claim: Wording,
    content: frozenset[str],
    evidence: Sequence[Clause],
    speech: Speech,
    given: frozenset[str],
    *,
    of_user: bool,
) -> bool:
    if any(clause.denies(content) for clause in evidence) and not claim.negative:
        return False
    if claim.negative and not any(clause.wording.negative for clause in evidence):
        return False
    if of_user and not all(_keeps_person(claim, clause.other_person(content)) for clause in evidence):
        return False
    said = _pool(evidence) | given | pooled(clause.question for clause in evidence if _answers(clause))
    added = claim.missing_from(said)
    if not added:
        return True
    elsewhere = speech.pool | speech.known
    invented = {stem for stem in added if stem in words.TOPICS or not among(stem, elsewhere)}
    if invented & (claim.specifics | claim.topics - {words.LIKING}) or 2 * len(invented) > len(claim.stems):
        return False
    conjuncts = [Wording(each) for each in _CONJUNCTS.split(claim.text)]
    if any(each.content and not each.share_in(said) for each in conjuncts):
        return False
    # A word that was added while another was left out may have taken its place: piano for violin.
    left_out = any(
        not among(stem, claim.pool)
        for clause in evidence
        for stem in Wording(dates.timeless(clause.wording.text)).content
    )
    return not left_out or (5 * len(added) <= len(claim.stems) and not added & claim.specifics)


def _answers(clause: Clause) -> bool:
    """Whether it is a short reply, which takes its meaning from the question."""
    return len(Wording(clause.message.text[:200]).words) <= 8


def _keeps_person(claim: Wording, person: Wording | None) -> bool:
    if person is None:
        return True
    if person.has(words.THIRD_PERSON):
        return bool(claim.relations or Wording(f"- x {claim.text}").specifics & claim.specifics)
    return person.share_in(claim.pool) > 0


def _describes_self(clause: Clause) -> bool:
    return clause.stated and clause.wording.has(words.SELF_DESCRIPTION)


def _borrowed(
    claim: Wording,
    content: frozenset[str],
    evidence: Sequence[Clause],
    speech: Speech,
    quote: Sequence[Clause],
) -> bool:
    """Whether the claim rests on something else than these words: a record, a question or the assistant."""
    elsewhere = speech.known
    # An assistant often puts what users say of themselves in other words, and a model then takes these up.
    if not any(map(_describes_self, quote)):
        elsewhere |= speech.assistant
    if not evidence:
        elsewhere |= pooled(clause.wording for clause in speech.clauses if not clause.stated)
    taken = [stem for stem in content & claim.missing_from(_pool(evidence)) if among(stem, elsewhere)]
    return 2 * len(taken) > len(content)


def _may_paraphrase(claim: Wording, quote: Sequence[Clause], speech: Speech, similarity: Similarity) -> bool:
    """With no word in common, the claim may still be the quote in other words or another language."""
    said = Wording(" ".join(clause.wording.text for clause in quote))
    if not any(clause.sentence.english for clause in quote):
        return len(said.content) >= 2 and (said.has(words.FIRST_PERSON) or not said.text.isascii())
    if claim.topics & said.topics - {words.LIKING}:
        return True
    if not said.has(words.FIRST_PERSON) or claim.specifics - speech.names:
        return False
    score = None if any(map(_describes_self, quote)) else similarity(claim.text, said.text)
    return score is None or score >= UNRELATED
