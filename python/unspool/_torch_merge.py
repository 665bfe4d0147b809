"""Joins the checkpoints of several ranks, with their pipelines and carries."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from unspool._errors import ArgumentError, MismatchError
from unspool._states import merge_states
from unspool._torch_carry import FORMAT, is_carry


def _is_data(value: Any) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("checkpoint"), bytes)


def _merge_carries(parts: list[Mapping[str, Any]]) -> dict[str, Any]:
    step = max(part["step"] for part in parts)
    model = max(parts, key=lambda part: len(part["reached"]))
    # A rank that never had a batch has kept nothing, and its rows are idle.
    blank = dict.fromkeys(("insertion_index", "reached"), [-1] * len(model["reached"]))
    zeros = {name: torch.zeros_like(tensor) for name, tensor in model["tensors"].items()}
    empty: dict[str, Any] = {**blank, "tensors": zeros}
    parts = [part if part["reached"] else empty for part in parts]
    shapes = [{name: tensor.shape for name, tensor in part["tensors"].items()} for part in parts]
    for rank, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise MismatchError(f"the carries of ranks 0 and {rank} hold different states")
    return {
        "format": FORMAT,
        "step": step,
        "tensors": {n: torch.cat([part["tensors"][n].cpu() for part in parts]) for n in shapes[0]},
        **{key: [value for part in parts for value in part[key]] for key in blank},
    }


def merge_checkpoints(checkpoints: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins the dicts that ranks 0, 1, 2... saved into one for any rank of any world.

    The state_dict() of each Pipeline and Carry in them is merged, under any key and in nested
    dicts. All else, such as the model, is rank 0's. Raises MismatchError as merge_states() does,
    and for a carry from another step than its rank's data.
    """
    data_steps: list[list[int]] = []
    carries: list[tuple[list[Any], dict[str, Any]]] = []

    def join(parts: list[Any]) -> Any:
        if not isinstance(parts[0], dict):
            return parts[0]
        for kind in (_is_data, is_carry):
            if len(set(map(kind, parts))) > 1:
                raise MismatchError("the ranks' checkpoints do not all hold the same things")
        if _is_data(parts[0]):
            data_steps.append([part["step"] for part in parts])
            return merge_states(parts)
        if is_carry(parts[0]):
            carries.append((parts, {}))
            return carries[-1][1]
        joined = copy.copy(parts[0])  # which keeps a module's _metadata
        for key in joined:
            joined[key] = join([p.get(key) if isinstance(p, dict) else None for p in parts])
        return joined

    ranks = list(checkpoints)
    merged: dict[str, Any] = join(ranks) if ranks else {}
    if not data_steps:
        raise ArgumentError("there is no Pipeline.state_dict() in these checkpoints")
    for parts, place in carries:
        steps = [part["step"] for part in parts]
        if steps not in data_steps:
            raise MismatchError(
                f"the ranks' carries are at steps {steps}, but their data at {data_steps[0]}"
            )
        place.update(_merge_carries(parts))
    return merged
