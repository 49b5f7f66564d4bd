"""How much of LoCoMo's evidence a search finds. It measures retrieval, not answers.

python benchmarks/recall/quality.py PATH_TO_LOCOMO [--peers sqlite memory mem0-chroma mem0-qdrant]
"""

import argparse
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from locomo import CATEGORIES, Conversation, Question, read_all
from peers import PEERS, Memo

from lg_learning import LearningMachine

TOP = 10
CHARACTERS = 2000
Search = Callable[[str, str, int], list[tuple[str, list[str]]]]


class Result(NamedTuple):
    conversation: str
    category: int
    in_top: float
    in_characters: float
    cited: int


def judge(search: Search, user: str, question: Question) -> Result:
    top = {source for _, sources in search(question.text, user, TOP) for source in sources}
    hits = search(question.text, user, 50)
    lengths = accumulate(len(text) for text, _ in hits)
    fitting = {
        each for (_, sources), end in zip(hits, lengths, strict=True) if end <= CHARACTERS for each in sources
    }
    shares = (len(found & question.evidence) / len(question.evidence) for found in (top, fitting))
    return Result(user, question.category, *shares, len(top))


def report(name: str, search: Search, conversations: list[Conversation], *, in_detail: bool) -> None:
    results = [judge(search, each.name, question) for each in conversations for question in each.questions]
    table(name, results, in_detail=in_detail)


def table(name: str, results: list[Result], *, in_detail: bool) -> None:
    groups = {name: results}
    if in_detail:
        for number, label in CATEGORIES.items():
            groups[f"- {label}"] = [each for each in results if each.category == number]
        for result in results:
            groups.setdefault(f"- conversation {result.conversation}", []).append(result)
    for label, group in groups.items():
        top, characters, cited = (mean(column) for column in [*zip(*group, strict=True)][2:])
        print(f"| {label} | {len(group)} | {top:.3f} | {characters:.3f} | {cited:.1f} |", flush=True)


def add_turns(machine: LearningMachine, conversations: list[Conversation]) -> None:
    for each in conversations:
        for session in each.sessions:
            machine.remember(session.messages, user_id=each.name, thread_id=session.name, at=session.at)
    machine.flush(None)


def add_facts(machine: LearningMachine, conversations: list[Conversation]) -> None:
    for each in conversations:
        for session in each.sessions:
            for text, sources in session.facts:
                machine.memories.add(text, user_id=each.name, sources=sources, at=session.at)
    machine.flush(None)


def search_of(machine: LearningMachine) -> Search:
    def search(query: str, user: str, limit: int) -> list[tuple[str, list[str]]]:
        return [(hit.text, hit.sources) for hit in machine.search(query, user_id=user, limit=limit)]

    return search


def ours(folder: Path, conversations: list[Conversation]) -> None:
    with LearningMachine(storage=folder) as machine:
        add_turns(machine, conversations)
        report("lg_learning, turns alone", search_of(machine), conversations, in_detail=True)
        add_facts(machine, conversations)
        report("lg_learning, turns and facts", search_of(machine), conversations, in_detail=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path, help="a folder with one JSON file for each conversation")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[])
    arguments = parser.parse_args()
    conversations = read_all(arguments.locomo)
    facts = [
        (each.name, *fact) for each in conversations for session in each.sessions for fact in session.facts
    ]
    print(f"| | Questions | Top {TOP} | In {CHARACTERS:,} characters | Turns cited by {TOP} hits |")
    print("|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        ours(Path(folder, "ours"), conversations)
        embeddings = Memo()
        for name in arguments.peers:
            peer = PEERS[name](Path(folder), embeddings)
            peer.add(facts)
            report(f"{peer.name}, given the facts", peer.search, conversations, in_detail=False)


if __name__ == "__main__":
    main()
