"""A model's state: tensors in any nest of tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch

Route: TypeAlias = "tuple[Any, ...]"


def map_nest(change: Callable[[Route, Any], Any], nest: Any, path: Route = ()) -> Any:
    """The nest with each leaf changed. None is not a leaf."""
    if nest is None:
        return None
    if isinstance(nest, Mapping | torch.nn.ParameterDict):
        items = {key: map_nest(change, value, (*path, key)) for key, value in nest.items()}
        if not isinstance(nest, dict):
            return items
        nest = copy.copy(nest)
        for key, value in items.items():
            nest[key] = value
        return nest
    if isinstance(nest, tuple | list | torch.nn.ParameterList):
        values = [map_nest(change, value, (*path, i)) for i, value in enumerate(nest)]
        if isinstance(nest, tuple):
            return getattr(nest, "_make", tuple)(values)
        return values
    if dataclasses.is_dataclass(nest):
        nest = copy.copy(nest)
        for name in (field.name for field in dataclasses.fields(nest)):
            object.__setattr__(nest, name, map_nest(change, getattr(nest, name), (*path, name)))
        return nest
    return change(path, nest)


def name_of(path: Route) -> str:
    return "state" + "".join(f"[{key!r}]" for key in path)


def tensors_in(nest: Any) -> dict[str, torch.Tensor]:
    found: dict[str, torch.Tensor] = {}

    def note(path: Route, leaf: Any) -> None:
        if not isinstance(leaf, torch.Tensor):
            raise TypeError(
                f"{name_of(path)} is of type {type(leaf).__name__}; a state is a tensor, or a "
                "tuple, list, dict or dataclass of states"
            )
        found[name_of(path)] = leaf

    map_nest(note, nest)
    return found
