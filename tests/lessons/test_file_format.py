"""A file of lessons reads the same however it was saved, and a bad one changes nothing."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from lg_learning import InvalidInputError, LimitError

GOOD = """\
agent: default
tenant: '*'
lessons:
- key: tone
  text: Säg 你好.
- key: steps
  text: |-
    Look first.
    Then act.
  tags: [a, b]
format: 1
"""
BOMB = "[&a0 [x], " + ", ".join(f"&a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(9)) + "]"


@pytest.fixture
def file(machine, tmp_path):
    """A file that has been synced."""
    (path := tmp_path / "lessons.yaml").write_bytes(GOOD.encode())
    machine.learnings.sync(path)
    return path


def test_it_reads_the_same_however_an_editor_saved_it(machine, file):
    texts = [GOOD, GOOD.rstrip(), f"---\n{GOOD}...\n", f"\n# Ours\n{GOOD}\n\n"]
    texts += [GOOD.replace("\n", end) for end in ("\r\n", "\r", "  \n", " \t\r\n")]
    texts.append(GOOD.replace("好.", "好. # Why").replace("tone", "tone # Ours"))
    texts.append(GOOD.replace("ä", "a\u0308"))
    for text in texts:
        marked = (f"\ufeff{text}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be"))
        for content in (text.encode(), *marked):
            file.write_bytes(content)
            diff = machine.learnings.diff(file)
            assert (diff.changes, diff.unchanged) == ([], 2), content


def test_a_bad_file_gives_its_line_and_changes_nothing(machine, file):
    before, text = machine.learnings.list(status="all"), "text: Säg 你好."
    for old, new, line, cause in [
        (text, "text: Note: be brief", 5, "not YAML"),
        (text, 'text: "Be brief', 5, "not YAML"),
        (f"  {text}", f"\t{text}", 4, "not YAML"),
        (text, "text: Post it in #alerts", 5, "as a comment"),
        (text, "text: Start ids with the # sign", 5, "as a comment"),
        (text, "text: no", 5, "`text`: It must be text"),
        (text, "text: 42", 5, "`text`: It must be text"),
        (text, "text: 2024-01-01", 5, "`text`: It must be text"),
        (text, "text: 2024-13-45", 5, "not a valid date"),
        (text, "text:", 4, "text cannot be empty"),
        (text, f"text: {'x' * 17_000}", 4, "limit is 16,000"),
        (text, "text: !important Be brief", 5, "tags"),
        (text, f"text: {BOMB}", 5, "aliases"),
        (text, f"text: {'[' * 20}", 5, "levels deep"),
        (text, f"text: {'[' * 100_000}", 5, "deep|depth"),
        (text, f"{text}\n  txet: Hello", 6, "`txet`: There is no such field"),
        (text, f"{text}\n  text: Again", 6, "already given on line 5"),
        (text, f"{text}\n  until: soon", 6, "not a time"),
        (text, f"{text}\n  tenant: 42", 6, "`tenant`: It must be text"),
        (text, f"{text}\n  learned: {{source: x, topic: a, subject: b, parts: {{}}}}", 6, "no such kind"),
        (text, f"{text}\n- {text}", 6, "same lesson is on line 4"),
        (text, f"{text}\n- Just words", 6, "must be a mapping"),
        (text, f"{text}\n<<<<<<< HEAD\n  title: A\n=======\n  title: B\n>>>>>>> main", 6, "merge conflict"),
        ("key: steps", "key: tone", 6, "already used on line 4"),
        ("[a, b]", "\n  - a\n  - 7", 12, "`tags`: It must be text"),
        ("'*'\nlessons:\n-", "acme\nlessons:\n- tenant: globex\n ", 4, "not the tenant"),
        ("agent: default", "agnet: default", 1, "`agnet`: There is no such field"),
        ("agent: default\n", "", 1, "either an `agent`"),
        ("format: 1", "format: 2", 11, "`format`"),
        ("format: 1", "format: 1\nlessons: []", 12, "already given on line 3"),
        ("format: 1", "format: 1\n---\nmore: 1", 12, "one YAML document"),
        (GOOD, "# Nothing\n", 1, "empty"),
    ]:
        file.write_bytes(GOOD.replace(old, new).encode())
        with pytest.raises(InvalidInputError, match=rf"lessons\.yaml, line {line}: .*({cause})"):
            machine.learnings.sync(file)
    assert machine.learnings.list(status="all") == before


def test_a_file_in_a_legacy_encoding_too_large_or_missing_is_refused(machine, file):
    file.write_bytes(GOOD.encode("cp1252", "ignore"))
    with pytest.raises(InvalidInputError, match="line 5: Save the file as UTF-8"):
        machine.learnings.sync(file)
    file.write_bytes(GOOD.encode() + b"#" * 16_000_000)
    with pytest.raises(LimitError, match="16,000,000 bytes"):
        machine.learnings.sync(file)
    with pytest.raises(InvalidInputError, match="Cannot read"):
        machine.learnings.sync(file.with_name("missing.yaml"))


def test_a_dump_that_is_cut_short_anywhere_is_refused(machine, file):
    machine.learnings.dump(file)
    whole = file.read_bytes().rstrip()
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        with pytest.raises(InvalidInputError, match=r"line \d"):
            machine.learnings.sync(file)


PIECES = [
    "no",
    "1",
    "~",
    " ",
    "\n",
    "\r",
    "\t",
    "\x85",
    "\u2028",
    ": ",
    " #",
    "'",
    '"',
    "- key:",
    "=======",
    "😀",
]


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=[*HealthCheck])
@example("a\n\n")
@given(st.lists(st.sampled_from(PIECES)).map("".join).filter(str.strip))
def test_any_text_comes_back_from_a_dump(machine, file, text):
    lesson = machine.learnings.add(text, title=text, tags=[text], tenant_id=text)
    machine.learnings.dump(file)
    diff = machine.learnings.diff(file)
    machine.learnings.delete(lesson.id)
    assert (diff.changes, diff.unchanged) == ([], 3)
