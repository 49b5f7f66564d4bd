"""Fits the ranking's weights on LoCoMo, and tests them and each signal on conversations that are held out.

There is one fold for each conversation. Weights are fitted on turns alone and on turns with facts together.

python benchmarks/recall/fit.py PATH_TO_LOCOMO
"""

import argparse
from contextlib import ExitStack
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from locomo import Conversation, read_all
from quality import TOP, Result, add_facts, add_turns, judge, search_of, table

from lg_learning import LearningMachine
from lg_learning.retrieval import ranking, search, snapshots
from lg_learning.retrieval.ranking import PartitionView, Ranking, Weights

SIGNALS = np.arange(len(Weights._fields))
MARGIN = 1.5  # The loss is mild for a turn that only e^MARGIN, or about five, others outrank.
RIDGE = 0.05 * np.eye(len(SIGNALS))
STEPS = {"common_terms": ("COMMON_TERM_DISCOUNT", 0.0), "saturation": ("saturated", lambda match: match)}
"""The parts of the ranking that have no weight, each with the patch that turns it off."""


class Examples(NamedTuple):
    """For each question and turn of a conversation, the signals and the turn's share of the evidence."""

    conversation: str
    signals: np.ndarray
    evidence: np.ndarray


def examples(machine: LearningMachine, conversation: Conversation) -> Examples:
    """A score is linear in the weights, so a signal is what a weight of 1 adds to it."""
    calls = []
    with patch.object(search, "Ranking", lambda *given: calls.append(given) or Ranking(*given)):
        for question in conversation.questions:
            machine.search(question.text, user_id=conversation.name, limit=1)
    index = calls[0][0].index
    turns = (calls[0][0].is_turn & calls[0][0].live).nonzero()[0]

    def scores(weights: np.ndarray) -> np.ndarray:
        with patch.object(ranking, "WEIGHTS", Weights(*weights)):
            view = PartitionView(index, index.store_codes, 0)
            return np.array([Ranking(view, *rest).scores[turns] for _, *rest in calls])

    unweighted = scores(np.zeros(len(SIGNALS)))
    signals = np.stack([scores(one) - unweighted for one in np.eye(len(SIGNALS))], -1)
    keys = [index.entry(turn).key for turn in turns]
    evidence = [
        [(key in each.evidence) / len(each.evidence) for key in keys] for each in conversation.questions
    ]
    return Examples(conversation.name, signals.astype(np.float32), np.array(evidence, np.float32))


def loss(data: Examples, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The logistic loss of each evidence turn against all turns that are none, its gradient and Hessian."""
    signals, (question, turn) = data.signals, data.evidence.nonzero()
    scores = signals @ weights.astype(np.float32)
    others = np.exp(scores) * (data.evidence == 0)
    total = others.sum(1)
    odds = others / total[:, None]
    expected = (odds[:, None] @ signals)[:, 0]
    margin = scores[question, turn] - np.log(total[question]) + MARGIN
    share, error = data.evidence[question, turn], 1 / (1 + np.exp(margin))
    gap = signals[question, turn] - expected[question]
    by_question = np.bincount(question, share * error, len(signals)).astype(np.float32)
    spread = (signals * np.sqrt(odds * by_question[:, None])[..., None]).reshape(-1, len(weights))
    hessian = spread.T @ spread - (expected.T * by_question) @ expected
    hessian += (gap.T * share * error * (1 - error)) @ gap
    return share @ np.logaddexp(0, -margin), -(share * error) @ gap, hessian


def fit(data: list[Examples], used: np.ndarray = SIGNALS) -> np.ndarray:
    """The best weights for the signals in `used`, by Newton's method. The loss has one minimum."""
    weights = np.where(np.isin(SIGNALS, used), Weights(), 0)
    while True:
        _, gradient, hessian = map(sum, zip(*(loss(each, weights) for each in data), strict=True))
        gradient = (gradient + RIDGE @ weights)[used]
        step = np.linalg.solve((hessian + RIDGE)[np.ix_(used, used)], gradient)
        gain = gradient @ step
        weights[used] -= step / max(1, np.sqrt(gain / 100))
        if gain < 0.5:
            return weights


def held_out(data: list[Examples], used: np.ndarray = SIGNALS) -> tuple[np.ndarray, float]:
    """Each conversation's loss under the others' weights, and the evidence in the top turns overall."""
    losses, found = [], 0.0
    for name in dict.fromkeys(each.conversation for each in data):
        weights = fit([each for each in data if each.conversation != name], used)
        own = [each for each in data if each.conversation == name]
        losses.append(sum(loss(each, weights)[0] for each in own))
        for each in own:
            found += np.take_along_axis(each.evidence, np.argsort(-each.signals @ weights)[:, :TOP], 1).sum()
    questions = sum(len(each.evidence) for each in data)
    return np.array(losses) / questions, found / questions


def search_held_out(
    machine: LearningMachine, conversation: Conversation, data: list[Examples]
) -> list[Result]:
    weights = fit([each for each in data if each.conversation != conversation.name])
    with patch.object(ranking, "WEIGHTS", Weights(*weights)):
        machine._recall_service._cache.clear()  # Its views hold priors from other weights.
        return [judge(search_of(machine), conversation.name, each) for each in conversation.questions]


def report(machines: dict[str, LearningMachine], conversations: list[Conversation]) -> None:
    def gather() -> list[Examples]:
        return [examples(machine, each) for machine in machines.values() for each in conversations]

    data = gather()
    print("Fitted on all:", Weights(*fit(data).round(2).tolist()))
    for name, machine in machines.items():
        results = [result for each in conversations for result in search_held_out(machine, each, data)]
        table(f"{name}, held out", results, in_detail=True)
    without = {name: held_out(data, np.delete(SIGNALS, at)) for at, name in enumerate(Weights._fields)}
    for name, off in STEPS.items():
        with patch.object(ranking, *off):
            without[name] = held_out(gather())
    losses, found = held_out(data)
    print(f"\n| Signal | Loss saved | Conversations that gain | Top {TOP} gained |\n|---|---|---|---|")
    for name, (its_losses, its_found) in without.items():
        saved = its_losses - losses
        print(f"| {name} | {saved.sum():.3f} | {(saved > 0).sum()} | {found - its_found:+.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path, help="a folder with one JSON file for each conversation")
    conversations = read_all(parser.parse_args().locomo)
    with TemporaryDirectory() as folder, ExitStack() as stack:
        stack.enter_context(
            patch.object(snapshots, "FEWEST_ROWS", inf)
        )  # They hold priors from one set of weights.
        machines = {
            name: stack.enter_context(LearningMachine(storage=Path(folder, name)))
            for name in ("turns and facts", "turns alone")
        }
        for machine in machines.values():
            add_turns(machine, conversations)
        add_facts(machines["turns and facts"], conversations)
        report(machines, conversations)


if __name__ == "__main__":
    main()
