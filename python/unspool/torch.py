"""For PyTorch: a model's state from batch to batch, and ranks that end together."""

from unspool._torch_carry import Carry
from unspool._torch_lockstep import lockstep
from unspool._torch_merge import merge_checkpoints

__all__ = ["Carry", "lockstep", "merge_checkpoints"]
