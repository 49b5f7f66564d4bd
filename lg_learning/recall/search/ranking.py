"""Scores every row of a scope for one question, and says which are relevant at all."""

from itertools import compress
from math import log, sqrt

import numpy as np

from lg_learning.recall import weights
from lg_learning.recall.index.layout import Layout, Mask
from lg_learning.recall.index.scope_index import speaker_of
from lg_learning.recall.search.question import Question
from lg_learning.recall.weights import Scores
from lg_learning.storage import cues

_IMAGINED_ROWS = 20  # In a scope of three rows, a word that all three hold is still a rare word.
_NAME_WEIGHT = 0.1  # A speaker's name says whose turn is wanted, and little about which.
_BITS = 2.0 ** np.arange(64)
_RECENT = 8
_ANY_KEYWORD = 0.1
_ALL_KEYWORDS = 0.4


class Keywords:
    """BM25 with the statistics of this scope alone, so that no user's rows move another's ranking."""

    def __init__(self, layout: Layout, question: Question) -> None:
        index = layout.index
        names = index.speaker_names.intersection(question.terms)
        self.name_bits = sum(1 << question.terms.index(name) for name in names) if names else 0
        places, rows = index.postings.match(question.hashes, layout.columns.length)
        if layout.count < index.size - 1:
            live = layout.live[rows]
            places, rows = places[live], rows[live]
        self._places, self._rows = places, rows
        holders = np.bincount(places, minlength=len(question.terms)).tolist()
        rarity = [
            log((layout.count + _IMAGINED_ROWS) / (count + 0.5)) * (_NAME_WEIGHT if term in names else worth)
            for term, worth, count in zip(question.terms, question.weights, holders, strict=True)
        ]
        scale = 1 / (3 * sqrt(sum(compress(rarity, holders)) or 1))
        self._rarity = np.array([each * scale for each in rarity], np.float32)
        self.held = np.bincount(rows, self._rarity[places], index.size)
        self.total = sum(rarity) * scale or 1.0
        self.score = self.held * layout.brevity
        self.bits = np.bincount(rows, _BITS[places], index.size)
        """For each row, a bit for each of the question's terms that it holds."""

    def nearby(self, layout: Layout) -> Scores:
        present = np.zeros((len(self._rarity), layout.index.size), np.float32)
        home = layout.home[self._rows]
        after = layout.after[home]
        around = np.array([home, after, layout.after[after], layout.before[home]])
        present.put(around + self._places * layout.index.size, 1)
        return np.einsum("t,tr->r", self._rarity, present)  # type: ignore[no-any-return]


class Ranking:
    def __init__(
        self, layout: Layout, question: Question, keywords: Keywords, meaning: Scores | None
    ) -> None:
        """`meaning` is each row's cosine with the question, less the model's baseline, if that is known."""
        self.layout = layout
        self.question = question
        self.keywords = keywords
        self.meaning = np.zeros(layout.index.size) if meaning is None else meaning
        self._unembedded = waiting = [*layout.index.unembedded]
        self.match = self.meaning + keywords.score * weights.KEYWORDS
        if waiting and meaning is not None:
            self.match[waiting] += keywords.held[waiting] * (weights.MEANING_GUESSED / keywords.total)
        self.match *= layout.live
        self.singled_out: dict[int, str] = {}
        """Rows that are relevant for another reason than their words or their meaning, with that reason."""
        self.in_period: Mask | None = None
        self.by_named_speaker: Mask | bool = False
        self.scores = self._with_context() if layout.has_turns else self._alone()
        self._single_out()

    def relevant(self, floor: float, *, any_keyword: bool) -> Mask:
        """The rows that match by themselves. Unless `any_keyword`, one common word is not enough."""
        held = self.keywords.held
        if any_keyword:
            found = (self.meaning >= floor) | (held > 0)
        else:
            found = (
                self.meaning + (held > 0) * _ANY_KEYWORD + held * (_ALL_KEYWORDS / self.keywords.total)
                >= floor
            )
            if unembedded := self._unembedded:
                found[unembedded] |= held[unembedded] > 0
        if self.singled_out:
            found[[*self.singled_out]] = True
        return found & self.layout.live

    def _alone(self) -> Scores:
        """As `_with_context` scores a row that is its own context."""
        nearby = weights.SECOND_BEFORE + weights.TURN_AFTER + weights.BEST_NEARBY
        scores = self.match * (weights.OWN_MATCH + weights.BEST_MATCH + nearby)
        return scores + self.keywords.held * weights.TERMS_NEARBY + self._of_wording()

    def _with_context(self) -> Scores:
        layout, match = self.layout, self.match
        facts, homes, best = layout.facts, layout.homes, match
        if len(facts):
            best = match.copy()
            np.maximum.at(best, homes, match[facts])
        before, after = best[layout.before], best[layout.after]
        peaks = np.maximum(np.maximum(before, after), best)
        far_before, far_after = layout.far
        context = (
            before * layout.of_question
            + before[layout.before] * weights.SECOND_BEFORE
            + after * weights.TURN_AFTER
            + np.maximum(np.maximum(peaks[far_before], peaks[far_after]), peaks) * weights.BEST_NEARBY
            + self.keywords.nearby(layout) * weights.TERMS_NEARBY
            + self._of_wording()
            + self._of_speakers()
        )
        return context[layout.home] + match * weights.OWN_MATCH + best * weights.BEST_MATCH

    def _of_wording(self) -> Scores:
        layout, question = self.layout, self.question
        scores = layout.prior
        if "when" in question.asks:
            scores = scores + (layout.columns.cues & cues.TELLS_TIME > 0) * weights.TELLS_TIME
        for periods in question.periods:
            bounds = np.array([[each.timestamp() for each in period] for period in periods])
            at = layout.columns.at
            self.in_period = within = np.logical_or.reduce((at >= bounds[:, :1]) & (at < bounds[:, 1:]))
            scores = scores + within * weights.IN_PERIOD
        return scores

    def _of_speakers(self) -> Scores:
        layout, keywords = self.layout, self.keywords
        if not keywords.name_bits:
            return (
                weights.SPEAKER_IMPLIED - layout.of_user
                if "assistant" in self.question.asks
                else layout.of_user
            )
        terms = self.question.terms
        speakers = [not speaker_of(data).names.isdisjoint(terms) for data in layout.index.speaker_codes]
        self.by_named_speaker = spoke = np.array(speakers)[layout.columns.speaker]
        named = keywords.bits.astype(np.int64) & keywords.name_bits > 0
        return np.where(layout.is_turn, spoke, named) * weights.SPEAKER_NAMED

    def _single_out(self) -> None:
        layout, question, index = self.layout, self.question, self.layout.index
        if "past" in question.asks:
            said = layout.users_own
            self._newest(said if self.in_period is None else said & self.in_period, "recent")
        if "nearby" in question.asks:
            tells_home = layout.columns.cues & cues.TELLS_HOME > 0
            self._newest(tells_home & layout.users_own, "says where the user is")
        if index.named:
            self.singled_out |= {
                row: "named in the query" for name in question.names for row in index.named.get(name, ())
            }
        if self.singled_out:
            self.scores[[*self.singled_out]] += weights.NAMED

    def _newest(self, among: Mask, reason: str) -> None:
        layout = self.layout
        personal = [name for name, store in layout.index.stores.items() if store.quotes_user]
        rows = (among & (layout.of_stores(frozenset(personal)) | (layout.is_turn & layout.live))).nonzero()[0]
        newest = rows[np.lexsort((layout.columns.id[rows], layout.columns.at[rows]))[-_RECENT:]]
        self.singled_out |= dict.fromkeys(newest.tolist(), reason)
