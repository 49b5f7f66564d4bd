"""Validating writes against a store's schema, given that a write may name only some of the fields.

Single fields are checked on the write. Validators that compare fields run on the resulting record.
"""

from functools import cached_property
from inspect import signature
from typing import Annotated, Any, NamedTuple

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
    field_validator,
    model_validator,
)

from lg_learning.display.formatting import kind
from lg_learning.errors import InvalidInputError, LimitError
from lg_learning.runtime.reporting import logger

Data = dict[str, Any]

MAX_CHARS = 16_000
MAX_ENTRIES = 1_000
MAX_DEPTH = 16


def check_size(store: str, data: Any) -> None:
    """Refuse a write that is too long, too deep or has too many entries."""
    chars = entries = 0
    stack = [(data, 0)]
    while stack:
        value, depth = stack.pop()
        if isinstance(value, dict | list | tuple | set):
            entries += len(value)
            if entries > MAX_ENTRIES or depth > MAX_DEPTH:
                raise LimitError(
                    f"One {kind(store).lower()} may hold {MAX_ENTRIES:,} entries, {MAX_DEPTH} levels deep."
                )
            inner = [*value, *value.values()] if isinstance(value, dict) else value
            stack += [(each, depth + 1) for each in inner]
        else:
            chars += len(str(value))
    if chars > MAX_CHARS:
        raise LimitError(f"This {kind(store).lower()} has {chars:,} characters; the limit is {MAX_CHARS:,}.")


def describe_errors(error: ValidationError) -> str:
    """Describe a validation error in one line, without quoting the input."""
    problems = ((".".join(map(str, each["loc"])), each["msg"]) for each in error.errors())
    return "; ".join(f"{place}: {message}" if place else message for place, message in problems) + "."


class DeclaredValidators(NamedTuple):
    """The names of a schema's validators. Those in `cross_field` can see more than one field."""

    of_model: set[str]
    of_fields: set[str]
    cross_field: set[str]


def declared_validators(schema: type[BaseModel]) -> DeclaredValidators:
    """List a schema's validators. This is the package's only use of pydantic's private parts.

    If those have changed, none are listed, so every validator runs on just the fields of each write.
    """
    try:
        declared = schema.__pydantic_decorators__
        of_model, of_fields = declared.model_validators, declared.field_validators
        cross_field = {name for name, each in of_model.items() if each.info.mode != "before"} | {
            name
            for name, each in of_fields.items()
            # The second parameter is `info`, which holds the other fields.
            if each.info.mode == "after" and len(signature(each.func).parameters) > 1
        }
    except AttributeError:
        logger.warning(
            "With this version of pydantic, validators of %s see only the fields of each write.",
            schema.__name__,
        )
        return DeclaredValidators(set(), set(), set())
    return DeclaredValidators(set(of_model), set(of_fields), cross_field)


class _UnreadableError(Exception):
    """A stored value no longer fits its type: it was masked, or the schema has changed."""


def _readable(value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    try:
        return None if value is None else parse(value)
    except ValidationError as error:
        raise _UnreadableError from error


class Validator:
    """Checks the writes to one store."""

    def __init__(self, store: str, schema: type[BaseModel]) -> None:
        self._store = store
        self._schema = schema
        self._declared = declared_validators(schema)
        self._cross_field = self._declared.cross_field

    @cached_property
    def patch_schema(self) -> type[BaseModel]:
        """The schema for a write: every field is optional, and no validator compares fields."""
        optional = {
            name: (
                Annotated[(field.annotation, *field.metadata, None)] | None,
                Field(None, description=field.description),
            )
            for name, field in self._schema.model_fields.items()
        }
        return self._variant(optional, without=self._cross_field)

    @cached_property
    def _record_schema(self) -> type[BaseModel]:
        """The schema for a whole record. It only compares fields: a value may not validate twice."""
        typed = {
            name: (Annotated[(field.annotation, WrapValidator(_readable))], ...)
            for name, field in self._schema.model_fields.items()
        }
        return self._variant(
            typed, without=(self._declared.of_model | self._declared.of_fields) - self._cross_field
        )

    def fields(self, data: Data) -> Data:
        """Check each field that is given, and return them as JSON values."""
        checked = self._run(self.patch_schema, _given(data))
        return {name: checked.get(name) for name in data if name in self._schema.model_fields}

    def together(self, record: Data, written: Data) -> Data:
        """Validate the record that a write results in. Validators may change the written fields."""
        if not self._cross_field:
            return record
        whole = {**self._schema.model_construct().__dict__, **_given(record)}
        if not whole.keys() >= self._schema.model_fields.keys():
            return record  # As in pydantic, fields are not compared while a required one is missing.
        try:
            checked = self._run(
                self._record_schema, {name: whole[name] for name in self._schema.model_fields}
            )
        except _UnreadableError:
            return record
        return record | {name: checked.get(name) for name in _given(written) if name in record}

    def _run(self, model: type[BaseModel], data: Data) -> Data:
        try:
            return model.model_validate(data, by_name=True).model_dump(mode="json", include=set(data))
        except ValidationError as error:
            raise InvalidInputError(
                f"Not a valid {kind(self._store).lower()}: {describe_errors(error)}"
            ) from error
        except (TypeError, AttributeError, KeyError) as error:
            raise InvalidInputError(f"A validator of {self._store} failed: {error!r}.") from error

    def _variant(self, fields: dict[str, Any], *, without: set[str]) -> type[BaseModel]:
        """A subclass with these fields. The validators in `without` are overridden by no-ops."""
        of_model = self._declared.of_model
        no_ops = {
            name: (model_validator(mode="after") if name in of_model else field_validator("*"))(lambda it: it)
            for name in without
        }
        name = self._schema.__name__
        base = type(name, (self._schema,), {"model_config": ConfigDict(extra="forbid"), **no_ops})
        return create_model(name, __base__=base, **fields)


def _given(data: Data) -> Data:
    return {name: value for name, value in data.items() if value is not None}
