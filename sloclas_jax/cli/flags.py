"""absl flags made from settings, and settings made from flags."""

import dataclasses
import math
import typing
from collections.abc import Collection
from typing import Any

from absl import flags

from sloclas_jax.errors import InputError
from sloclas_jax.settings import Settings, flag_name

_DEFINERS: dict[Any, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def _plain_type(field: dataclasses.Field[Any]) -> Any:
    """The field's type, without `| None`."""
    options = typing.get_args(field.type)
    return options[0] if type(None) in options else field.type


def define(values: flags.FlagValues, kind: Any, *, without: Collection[str] = ()) -> None:
    """One flag for each field of a settings class."""
    for field in dataclasses.fields(kind):
        if field.name not in without:
            default = field.default
            if isinstance(default, tuple):
                default = [str(item).removesuffix(".0") for item in default]
            definer = _DEFINERS.get(_plain_type(field), flags.DEFINE_list)
            definer(flag_name(field), default, field.metadata["help"], flag_values=values)


def read(values: flags.FlagValues, kind: type[Settings]) -> Settings:
    given = {}
    for field in dataclasses.fields(typing.cast(Any, kind)):
        name = flag_name(field)
        if name in values and values[name].present:
            given[field.name] = _convert(name, values[name].value, _plain_type(field))
    return kind(**given)


def _convert(name: str, value: Any, kind: Any) -> Any:
    if value in ("", []):
        raise InputError(f"--{name} is empty")
    if isinstance(value, list):
        item_kind = typing.get_args(kind)[0]
        try:
            return tuple(_convert(name, item_kind(item), item_kind) for item in value)
        except ValueError:
            wanted = "whole numbers" if item_kind is int else "numbers"
            raise InputError(
                f"--{name} must be {wanted} between commas: {','.join(value)}"
            ) from None
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"--{name} must be a finite number, not {value}")
    return value
