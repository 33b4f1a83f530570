"""The names under which dataclasses are stored, which are independent of their names in Python.

Seeds, cache keys, cached pickles, journals and data files hold these names, so a released name never changes.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from pydantic import GetCoreSchemaHandler

# By exact class, so that a subclass with other behaviour never shares the cache key of its base class.
_STORED_NAMES: dict[type, tuple[str, Mapping[str, str]]] = {}
_MOVED_CLASSES: dict[str, type] = {}


def stored_as[T](class_name: str, /, *unchanged_fields: str, **renamed_fields: str) -> Callable[[type[T]], type[T]]:
    """Return a decorator that declares a dataclass's stored names for `serialize_dataclass`, pickle and pydantic.

    Args:
        class_name: The stored name of the class.
        unchanged_fields: The fields whose stored name equals their Python name.
        renamed_fields: The stored name of each other field, by its Python name.

    Raises:
        TypeError: The declared fields are not exactly the fields of the class.
    """
    declared_names = {name: name for name in unchanged_fields} | renamed_fields

    def register_dataclass(cls: Any) -> Any:
        field_names = [field.name for field in fields(cls)]
        mismatches = declared_names.keys() ^ set(field_names)
        if mismatches:
            raise TypeError(f"stored_as and the fields of {cls.__name__} differ in {', '.join(sorted(mismatches))}")
        stored_names = {name: declared_names[name] for name in field_names}
        _STORED_NAMES[cls] = class_name, stored_names
        if renamed_fields:
            python_names = {stored_name: name for name, stored_name in renamed_fields.items()}
            cls.__getstate__ = lambda self: _rename_keys(vars(self), renamed_fields)
            cls.__setstate__ = lambda self, state: self.__dict__.update(_rename_keys(state, python_names))
            cls.__get_pydantic_core_schema__ = partial(_build_aliased_schema, renamed_fields)
        return cls

    return register_dataclass


def moved_from[T](former_path: str) -> Callable[[type[T]], type[T]]:
    """Return a class decorator that lets the cache load entries which were pickled before the class was moved.

    The class's module must have been imported by the time that such an entry is read.

    Args:
        former_path: The module and name that those pickles contain, such as `pfa.events.showers.Showers`.
    """

    def register_class(cls: type[T]) -> type[T]:
        _MOVED_CLASSES[former_path] = cls
        return cls

    return register_class


def get_moved_class(former_path: str) -> type | None:
    """Return the class that declares `former_path` with `moved_from`, or None."""
    return _MOVED_CLASSES.get(former_path)


def serialize_dataclass(instance: Any) -> tuple[str, dict[str, Any]]:
    """Return the stored class name of a dataclass `instance`, and its values by stored field name.

    A class without `stored_as`, such as one of the user's, is stored under its Python names.
    """
    class_name, stored_names = _STORED_NAMES.get(type(instance), (type(instance).__name__, {}))
    return class_name, _rename_keys(vars(instance), stored_names)


def _build_aliased_schema(aliases: Mapping[str, str], cls: type, handler: GetCoreSchemaHandler) -> Any:
    """Return pydantic's schema of a dataclass, with `aliases` as the names of its fields in JSON.

    A `__pydantic_config__` would apply to nested dataclasses too, and would replace the config of the enclosing type.
    """
    schema = handler(cls)
    dataclass_schema: Any = handler.resolve_ref_schema(schema)
    dataclass_schema["config"] = {**dataclass_schema["config"], "serialize_by_alias": True}
    for field in dataclass_schema["schema"]["fields"]:
        if field["name"] in aliases:
            field["validation_alias"] = field["serialization_alias"] = aliases[field["name"]]
    return schema


def _rename_keys(values: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    return {new_names.get(name, name): value for name, value in values.items()}
