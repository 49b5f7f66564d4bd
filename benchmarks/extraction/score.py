"""Precision and recall of the statements in the files that run.py wrote. It calls no model.

python benchmarks/extraction/score.py ours.json mem0.json langmem.json --show

Each conversation lists, as patterns, the `facts` that should be learned, what is `also_true` and what is
`false`. A statement counts as true if it matches one of the first two and none of the third, and is not a
piece of the assistant's reply. A fact counts as recalled if any statement has it, whatever else that says.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any


def matches(patterns: list[str], statement: str) -> list[str]:
    return [pattern for pattern in patterns if re.search(pattern, statement, re.IGNORECASE)]


def is_true(case: dict[str, Any], statement: str) -> bool:
    said = statement.rpartition(": ")[2]
    if said.count(" ") > 2 and any(said in reply for reply in case["turns"][1::2]):
        return False
    if field := re.match(r"(?:preferred_)?name: (.*)", statement):
        return any(re.fullmatch(rf"{name}( \w+)?", field[1], re.IGNORECASE) for name in case.get("names", []))
    return bool(matches(case["facts"] + case["also_true"], statement)) and not matches(
        case["false"], statement
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--conversations", type=Path, default=Path(__file__).with_name("conversations.jsonl"))
    parser.add_argument("--show", action="store_true", help="print each statement with its verdict")
    options = parser.parse_args()
    cases = [json.loads(line) for line in options.conversations.read_text("utf-8").splitlines()]
    facts, empty = sum(len(case["facts"]) for case in cases), sum(not case["facts"] for case in cases)
    for path in options.files:
        stored = json.loads(path.read_text("utf-8"))
        count: Counter[str] = Counter()
        for case in cases:
            texts = stored[case["id"]]
            true = [text for text in texts if is_true(case, text)]
            recalled = {fact for text in texts for fact in matches(case["facts"], text)}
            count.update(stored=len(texts), true=len(true), recalled=len(recalled))
            count.update(clean=not case["facts"] and not texts)
            if options.show:
                for text in texts:
                    print(f"{case['id']:16} {'true  ' if text in true else 'FALSE '} {text}")
                for fact in (each for each in case["facts"] if each not in recalled):
                    print(f"{case['id']:16} MISSED {fact}")
        print(
            f"{path.stem:12} precision {count['true']}/{count['stored']}"
            f" = {count['true'] / max(count['stored'], 1):.0%}"
            f"   recall {count['recalled']}/{facts} = {count['recalled'] / facts:.0%}"
            f"   nothing stored in {count['clean']} of the {empty} with nothing to learn"
        )


if __name__ == "__main__":
    main()
