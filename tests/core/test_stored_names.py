from dataclasses import dataclass

import pydantic
import pytest

from sciglass_opt.core.stored_names import serialize_dataclass, stored_as


@dataclass(frozen=True)
class Position:
    event_count: int


@stored_as("OldChunk", "position", event_count="events")
@dataclass(frozen=True)
class Chunk:
    event_count: int
    position: Position


CHUNK = Chunk(10, Position(3))


def test_serialize_dataclass_returns_the_stored_names():
    assert serialize_dataclass(CHUNK) == ("OldChunk", {"events": 10, "position": Position(3)})


def test_serialize_dataclass_does_not_give_a_subclass_the_name_of_its_base():
    class UserChunk(Chunk):
        pass

    class_name, _ = serialize_dataclass(UserChunk(10, Position(3)))
    assert class_name == "UserChunk"


def test_pickle_state_has_the_stored_field_names():
    stored_state = {"events": 10, "position": Position(3)}
    assert CHUNK.__getstate__() == stored_state
    restored_chunk = object.__new__(Chunk)
    restored_chunk.__setstate__(stored_state)
    assert restored_chunk == CHUNK


def test_pydantic_uses_the_stored_field_names_but_not_for_a_nested_dataclass():
    adapter = pydantic.TypeAdapter(Chunk)
    stored_json = b'{"events":10,"position":{"event_count":3}}'
    assert adapter.dump_json(CHUNK) == stored_json
    assert adapter.validate_json(stored_json) == CHUNK


def test_stored_as_keeps_the_pydantic_config_of_the_enclosing_type():
    adapter = pydantic.TypeAdapter(list[Chunk], config={"extra": "forbid"})
    with pytest.raises(pydantic.ValidationError, match="unexpected_key"):
        adapter.validate_json('[{"events": 10, "position": {"event_count": 3}, "unexpected_key": 1}]')


def test_stored_as_rejects_a_field_that_was_renamed_only_in_the_class():
    with pytest.raises(TypeError, match=r"stored_as and the fields of Position differ in event_count, events$"):
        stored_as("Position", "events")(Position)
