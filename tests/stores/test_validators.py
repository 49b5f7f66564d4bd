"""A custom schema's validators, given that a write may name only some of the fields."""

from datetime import date

import pytest
from pydantic import BaseModel, Field, field_validator, model_validator

from lg_learning import InvalidInputError, Store, UserProfileConfig


class Budget(BaseModel):
    least: int = 0
    most: int = 10

    @model_validator(mode="after")
    def in_order(self):
        if self.least > self.most:
            raise ValueError("least is above most")
        return self


class Trip(BaseModel):
    city: str
    start: date
    end: date

    @field_validator("end")
    @classmethod
    def after_start(cls, end, info):
        if end < info.data["start"]:
            raise ValueError("it ends before it starts")
        return end


class Speaker(BaseModel):
    languages: list[str] = []
    main: str | None = None
    card: str | None = Field(None, pattern=r"^\d+$")

    @field_validator("languages", mode="before")
    @classmethod
    def from_text(cls, listed):
        return listed.split(",")

    @model_validator(mode="after")
    def speaks_main(self):
        self.main = self.main and self.main.title()
        if self.main and self.main not in self.languages:
            raise ValueError("main is not among the languages")
        return self


@pytest.fixture
def profile_of(make_machine):
    return lambda schema: make_machine(user_profile=UserProfileConfig(schema=schema)).profile


@pytest.mark.parametrize("verb", ["add", "update"])
def test_a_patch_is_compared_with_the_stored_fields_or_else_their_defaults(profile_of, verb):
    profile = profile_of(Budget)
    write = getattr(profile, verb)

    with pytest.raises(InvalidInputError, match="least is above most"):
        write(user_id="ann", least=20)
    assert write(user_id="ann", least=1).text == "least: 1"
    write(user_id="ann", most=100)
    write(user_id="ann", least=20)
    with pytest.raises(InvalidInputError, match="least is above most"):
        write(user_id="ann", most=15)

    assert profile.get(user_id="ann").text == "least: 20; most: 100"


@pytest.mark.parametrize("key", [None, ("city",)])
def test_a_field_validator_sees_the_other_fields_whichever_one_changes(make_machine, key):
    trips = make_machine(stores=[Store(name="trips", schema=Trip, instructions="", key=key)]).stores["trips"]
    with pytest.raises(InvalidInputError, match="ends before"):
        trips.add(user_id="ann", city="Oslo", start="2030-05-01", end="2030-04-01")
    trip = trips.add(user_id="ann", city="Oslo", start="2030-05-01", end="2030-05-09")

    for change in ({"end": "2030-04-01"}, {"start": "2030-06-01"}):
        with pytest.raises(InvalidInputError, match="ends before"):
            trips.update(trip.id, **change)
    assert trips.update(trip.id, end="2030-05-20").end == "2030-05-20"


def test_fields_are_not_compared_until_the_required_ones_are_known(make_machine):
    store = Store(name="trips", schema=Trip, instructions="", key=("city",))
    trips = make_machine(stores=[store]).stores["trips"]

    trips.add(user_id="ann", city="Oslo", end="2030-05-09")

    with pytest.raises(InvalidInputError, match="ends before"):
        trips.add(user_id="ann", city="Oslo", start="2030-06-01")


def test_a_validator_sees_the_extended_list_and_may_tidy_what_was_written(profile_of):
    profile = profile_of(Speaker)
    profile.add(user_id="ann", languages="Dutch,German", main="dutch")

    now = profile.add(user_id="ann", languages="French")

    assert (now.languages, now.main) == (["Dutch", "German", "French"], "Dutch")
    with pytest.raises(InvalidInputError, match="not among"):
        profile.update(user_id="ann", languages="French")


def test_a_masked_value_does_not_block_later_writes(profile_of):
    profile = profile_of(Speaker)
    assert "4111" not in profile.add(user_id="ann", card="4111111111111111").card

    assert profile.add(user_id="ann", languages="Dutch").languages == ["Dutch"]


def test_a_validator_that_crashes_gets_a_clear_error(profile_of):
    with pytest.raises(InvalidInputError, match="A validator of user_profile failed"):
        profile_of(Speaker).add(user_id="ann", languages=7)
