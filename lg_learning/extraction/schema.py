"""The learner's output schema, as providers' strict modes accept it."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from lg_learning.extraction.call import UnreadableAnswerError
from lg_learning.stores.definitions import USER_MEMORY, Data, Store, without_empty
from lg_learning.text.tokens import is_empty

Schema = dict[str, Any]
STRING: Schema = {"type": "string"}
_MAX_DEPTH = 3  # Providers limit nesting, and a recursive model has no end.
_INTEGER: Schema = {"type": "integer"}
_NOTES: dict[str, Schema] = {
    "run": _INTEGER,
    "message": _INTEGER,
    "quote": STRING,
    "lasting": {"type": "boolean"},
    "replaces": {"type": "array", "items": _INTEGER},
    "repeats": {"type": "array", "items": _INTEGER},
    "until": STRING,
    "reason": STRING,
    "corrected": {"type": "boolean"},
    "score": {"type": "number"},
    "step": STRING,
    "cause": STRING,
    "lesson": _INTEGER,
    **{note: {"type": "array", "items": _INTEGER} for note in ("same", "refines", "contradicts")},
}
_LEADING_NOTES = ("run", "message", "quote")  # A model that quotes first has less room to invent.
MAX_ITEMS = 50


def object_of(properties: dict[str, Schema]) -> Schema:
    """An object with exactly these properties."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def array_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def optional(schema: Schema) -> Schema:
    """Allow an empty value. Only types other than text and lists need a union, which providers limit."""
    if schema.get("type") in ("string", "array") and "enum" not in schema:
        return schema
    return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}


def decoded(value: Any) -> Any:
    """A list or object that a model wrote as a JSON string, as Claude does in tool calls. Else the value."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


class _Lenient(GenerateJsonSchema):
    """Gives an empty schema, and no error, for a type that JSON Schema cannot express."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


class StrictFields:
    """The strict schema of each field of a pydantic model, and the way back from a model's values."""

    def __init__(self, model: type[BaseModel]) -> None:
        whole = model.model_json_schema(by_alias=False, schema_generator=_Lenient)
        self._definitions: dict[str, Schema] = whole.get("$defs", {})
        self._fields: dict[str, Schema] = self._variants(whole)[0].get("properties", {})
        self.names = list(self._fields)
        self.choices = frozenset(map(str, _enums(whole)))

    def schema(self, name: str) -> Schema:
        return self._strict(self._fields[name], 0)

    def read(self, name: str, value: Any) -> Any:
        """A model's value in the shape that the pydantic model expects, without what is empty."""
        return self._read(self._fields[name], value)

    def _variants(self, node: Schema) -> list[Schema]:
        if "$ref" in node:
            return self._variants(self._definitions[node["$ref"].rsplit("/", 1)[-1]])
        if members := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
            return [variant for member in members for variant in self._variants(member)]
        return [] if node.get("type") == "null" else [node]

    def _strict(self, node: Schema, depth: int) -> Schema:
        variants: list[Schema] = []
        for variant in self._variants(node):
            if (strict := self._strict_variant(variant, depth)) not in variants:
                variants.append(strict)
        return {"anyOf": variants} if len(variants) > 1 else next(iter(variants), STRING)

    def _strict_variant(self, node: Schema, depth: int) -> Schema:
        kind = node.get("type")
        if "enum" in node or "const" in node:
            values = [value for value in node.get("enum", [node.get("const")]) if value is not None]
            if kind in ("string", "integer", "number"):
                return {"type": kind, "enum": values}
            return {"type": "boolean"} if kind == "boolean" else {**STRING, "enum": list(map(str, values))}
        if kind in ("integer", "number", "boolean"):
            return {"type": kind}
        if kind == "array" and depth < 2 * _MAX_DEPTH:
            return array_of(self._strict(_items(node), depth + 1))
        if kind == "object" and depth < 2 * _MAX_DEPTH:
            if not node.get("properties"):
                return array_of(object_of({"key": STRING, "value": self._strict(_values(node), depth + 2)}))
            return object_of({name: self._member(node, name, depth + 2) for name in node["properties"]})
        return {**STRING, "description": f"{node['format']} format"} if "format" in node else STRING

    def _member(self, parent: Schema, name: str, depth: int) -> Schema:
        node = parent["properties"][name]
        strict = self._strict(node, depth)
        if name not in parent.get("required", ()) or {"type": "null"} in node.get("anyOf", ()):
            strict = optional(strict)
        return {**strict, "description": node["description"]} if "description" in node else strict

    def _read(self, node: Schema, value: Any) -> Any:
        variants = self._variants(node)
        if all(variant.get("type") in ("array", "object") for variant in variants):
            value = decoded(value)
        for variant in variants:
            kind, members = variant.get("type"), variant.get("properties")
            if kind == "object" and members and isinstance(value, dict) and value.keys() <= members.keys():
                return without_empty({name: self._read(members[name], each) for name, each in value.items()})
            if kind == "object" and not members and (pairs := _pairs(value)) is not None:
                return without_empty(
                    {name: self._read(_values(variant), each) for name, each in pairs.items()}
                )
            if kind == "array" and isinstance(value, list):
                entries = (self._read(_items(variant), each) for each in value)
                return [each for each in entries if not is_empty(each)]
            # Claude's structured output does not keep to the case of an enum's values.
            choices = [each for each in variant.get("enum", ()) if str(each).lower() == str(value).lower()]
            if choices and isinstance(value, str):
                return value if value in choices else choices[0]
        return value.strip() if isinstance(value, str) else value


def _enums(node: Any) -> list[Any]:
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    own = node["enum"] if isinstance(node, dict) and isinstance(node.get("enum"), list) else []
    return own + [choice for child in children for choice in _enums(child)]


def _items(array: Schema) -> Schema:
    items = array.get("items")
    return items if isinstance(items, dict) else {"anyOf": array.get("prefixItems", [])}


def _values(mapping: Schema) -> Schema:
    values = mapping.get("additionalProperties")
    return values if isinstance(values, dict) else {}


def _pairs(value: Any) -> dict[str, Any] | None:
    if isinstance(value, list):
        pairs = [each for each in value if isinstance(each, dict) and each.get("key")]
        return {str(each["key"]): each.get("value") for each in pairs} if pairs or not value else None
    return value if isinstance(value, dict) else None


@dataclass(frozen=True)
class Item:
    """One entry of the model's answer."""

    data: Data
    """The fields of the store's schema that were filled in and are valid."""
    notes: dict[str, Any]
    """What the model says about them, such as `quote` and `replaces`. Nothing in it is checked yet."""
    invalid: Data = field(default_factory=dict)
    """The fields, or entries of lists, that the store's schema refused."""

    def number(self, note: str) -> int | None:
        return next(iter(self.numbers(note)), None)

    def numbers(self, note: str) -> list[int]:
        given = decoded(self.notes.get(note))
        texts = (str(each).lstrip("Kk") for each in (given if isinstance(given, list) else [given]))
        return [int(text) for text in texts if text.isdecimal() and len(text) < 10]

    def text(self, note: str) -> str:
        given = self.notes.get(note)
        return given.strip() if isinstance(given, str) else ""


@dataclass(frozen=True, eq=False)
class SchemaSection:
    """One list of the answer: a store's items, or the judge's scores."""

    name: str
    instructions: str
    notes: dict[str, str]
    """The JSON key of each note that is asked for. It differs if a field of the store has that name."""
    store: Store | None = None
    fields: list[str] = field(default_factory=list)

    @property
    def schema(self) -> Schema:
        leading = {self.notes[note]: _NOTES[note] for note in _LEADING_NOTES if note in self.notes}
        trailing = {name: _NOTES[note] for note, name in self.notes.items() if name not in leading}
        own = {}
        for name in self.fields:
            assert self.store is not None
            schema = fields_of(self.store).schema(name)
            judged_flag = schema == {"type": "boolean"} and name in self.store.inferred
            own[name] = schema if name in self.store.required or judged_flag else optional(schema)
        if "lasting" in self.notes:  # It judges the text, so it comes right after it.
            leading |= {"text": own["text"], self.notes["lasting"]: _NOTES["lasting"]}
        return array_of(object_of(leading | own | trailing))

    @property
    def guide(self) -> str:
        described = self.store.schema.model_fields if self.store else {}
        hints = [f"{name}: {hint}" for name in self.fields if (hint := described[name].description)]
        hints += [f"{name}: the {note} as above" for note, name in self.notes.items() if name != note]
        return f"{self.name}: {self.instructions}" + (f" ({'; '.join(hints)})" if hints else "")

    def filled(self, entry: Data) -> Data:
        """An entry with its other fields empty, as a model would write it."""
        blanks = {"string": "", "array": [], "boolean": False}
        fields = self.schema["items"]["properties"]
        return {name: entry.get(name, blanks.get(schema.get("type"))) for name, schema in fields.items()}

    def takes(self, entry: Any) -> bool:
        """Whether an entry that came in no section has the shape of this one's."""
        wanted = self.store.required if self.store else self.notes.keys() - {"reason", "corrected"}
        allowed = {*self.fields, *self.notes.values()}
        return isinstance(entry, dict) and {*wanted} <= entry.keys() <= allowed

    def item(self, entry: Data) -> Item:
        notes = {note: entry.get(name) for note, name in self.notes.items()}
        if self.store is None:
            return Item({}, notes)
        read = {name: fields_of(self.store).read(name, entry.get(name)) for name in self.fields}
        valid = valid_part(self.store, read)
        return Item(valid, notes, _refused(self.store, without_empty(read), valid))


@lru_cache(maxsize=64)
def fields_of(store: Store) -> StrictFields:
    return StrictFields(store.schema)


def free_name(name: str, taken: Collection[str]) -> str:
    return free_name(f"{name}_", taken) if name in taken else name


def store_section(store: Store, *, instructions: str = "", omit: Collection[str] = ()) -> SchemaSection:
    fields = [name for name in fields_of(store).names if name not in store.internal and name not in omit]
    notes = ["run", "replaces"] if store.subject == "agent" else []
    if store.quotes_user:
        notes = ["message", "quote", "replaces", *(["repeats", "until"] if store.key is None else [])]
    if store.name == USER_MEMORY.name and "text" in fields:  # An app's own store may well be for requests.
        notes.append("lasting")
    named = {note: free_name(note, fields) for note in notes}
    return SchemaSection(store.name, f"{store.instructions} {instructions}".strip(), named, store, fields)


def valid_part(store: Store, data: Data) -> Data:
    """The fields that the schema accepts. A bad field, or a bad entry of a list, loses no other."""
    given = without_empty(data)
    if (whole := _validated(store, given)) is not None:
        return whole
    kept: Data = {}
    for name, value in given.items():
        if isinstance(value, list) and _validated(store, {name: value}) is None:
            value = [each for each in value if _validated(store, {name: [each]})]
        kept |= _validated(store, {**kept, name: value}) or {}
    return kept


def _refused(store: Store, given: Data, valid: Data) -> Data:
    refused = {name: value for name, value in given.items() if name not in valid}
    for name, value in given.items():
        if isinstance(value, list) and isinstance(valid.get(name), list) and len(valid[name]) < len(value):
            refused[name] = [each for each in value if _validated(store, {name: [each]}) is None]
    return refused


def _validated(store: Store, data: Data) -> Data | None:
    try:
        return without_empty(store.validator.fields(data))
    except Exception:  # noqa: BLE001 - the app's own validators may raise anything at a model's value
        return None


class OutputSchema:
    """The whole answer: an object with a list for each section."""

    def __init__(self, sections: Sequence[SchemaSection]) -> None:
        self.sections = sections
        self.unasked: Collection[str] = ()
        """The lists of the learner's other calls. They are ignored, so one script can answer all."""

    @property
    def schema(self) -> Schema:
        lists = {section.name: section.schema for section in self.sections}
        return {"title": "learned", **object_of(lists)}

    def read(
        self, values: Sequence[Any], *, cut: bool = False
    ) -> tuple[list[tuple[SchemaSection, Item]], int]:
        """The items of an answer, and how many of its entries had to be dropped.

        Args:
            values: The answer's JSON. There are several if the model made several tool calls.
            cut: Whether the answer was cut short. Its last entry is then unfinished, and is left out.

        Raises:
            UnreadableAnswerError: No entry follows the schema, or a whole list is broken JSON.
        """
        *earlier, last = values
        entries = list(self._entries(last))
        if cut and not _ends_in_empty_list(last):
            entries = entries[:-1]
        entries = [entry for value in earlier for entry in self._entries(value)] + entries
        if any(isinstance(entry, str) and entry.lstrip().startswith(("[", "{")) for _, entry in entries):
            raise UnreadableAnswerError("The learner's answer holds a list as text that is not valid JSON.")
        items: list[tuple[SchemaSection, Item]] = []
        counts: Counter[str] = Counter()
        for section, entry in entries:
            if section and isinstance(entry, dict) and counts[section.name] < MAX_ITEMS:
                counts[section.name] += 1
                items.append((section, section.item(entry)))
        if entries and not items:
            raise UnreadableAnswerError("The learner's answer does not follow the schema.")
        return items, len(entries) - len(items)

    def _entries(self, answer: Any) -> Iterator[tuple[SchemaSection | None, Any]]:
        named = {section.name: section for section in self.sections}
        if isinstance(answer, dict) and (not answer or answer.keys() & {*named, *self.unasked}):
            for name, given in answer.items():
                if name in named and not is_empty(entries := decoded(given)):
                    for entry in entries if isinstance(entries, list) else [entries]:
                        yield named[name], decoded(entry)
        else:
            for entry in answer if isinstance(answer, list) else [answer]:
                yield next((section for section in self.sections if section.takes(entry)), None), entry


def _ends_in_empty_list(answer: Any) -> bool:
    return isinstance(answer, dict) and bool(answer) and list(answer.values())[-1] == []
