"""Trains a gated recurrent cell with jax.lax.scan on packed batches. Then checks that packing
changes nothing: the text's loss is the same as when each line has a row to itself.

Usage: python jax_scan.py [FILE...]    (by default, the licence texts of this machine)
"""

import itertools
import math
import sys
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

import unspool

ROWS, UNROLL, HIDDEN, STEPS = 16, 32, 32, 200
Weights: TypeAlias = "dict[str, jax.Array]"


def summed_loss(
    weights: Weights, state: jax.Array, tokens: jax.Array, targets: jax.Array, starts: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """`starts` is [rows, unroll], and marks the steps that begin a sequence."""

    def step(h: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        x, start = inputs
        h = jnp.where(start[:, None], weights["initial"], h)
        gate, new = jnp.split(x + h @ weights["recurrent"], 2, axis=-1)
        h += jax.nn.sigmoid(gate) * (jnp.tanh(new) - h)
        return h, h

    state, outputs = jax.lax.scan(step, state, (weights["embed"][tokens.T], starts.T))
    log_p = jax.nn.log_softmax(outputs @ weights["out"])
    picked = jnp.take_along_axis(log_p, jnp.maximum(targets.T, 0)[..., None], axis=-1)[..., 0]
    return -jnp.where(targets.T >= 0, picked, 0).sum(), state


def update(weights: Weights, state: jax.Array, *batch: jax.Array) -> tuple[Weights, jax.Array]:
    gradients, state = jax.grad(summed_loss, has_aux=True)(weights, state, *batch)
    # The mean's gradient, clipped to norm 1: a recurrent cell's can explode.
    norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradients)))
    rate = 1 / jnp.maximum(norm, ROWS * UNROLL)
    return jax.tree.map(lambda w, g: w - rate * g, weights, gradients), state


def train(files: list[str], weights: Weights) -> Weights:
    data = unspool.Pipeline(
        files,
        batch_size=ROWS,
        unroll=UNROLL,
        targets=True,
        pack=True,
        shuffle=True,
        epochs=0,
        states={"h": np.zeros(HIDDEN, np.float32)},  # so data.state_dict() would hold it too
    )
    compiled = jax.jit(update)
    for batch in itertools.islice(data, STEPS):
        starts = batch.position == 0
        weights, state = compiled(weights, batch.state("h"), batch.tokens, batch.targets, starts)
        batch.save_state("h", state)
    return weights


def evaluate(files: list[str], weights: Weights, pack: bool) -> tuple[float, int]:
    """The loss per byte, and the number of batches. Here the state stays on the device."""
    data = unspool.Pipeline(files, batch_size=ROWS, unroll=UNROLL, targets=True, pack=pack)
    compiled, state = jax.jit(summed_loss), jnp.zeros((ROWS, HIDDEN), jnp.float32)
    total, count = 0.0, 0
    for batch in data:
        starts = batch.position == 0 if pack else batch.reset[:, None] & (np.arange(UNROLL) == 0)
        loss, state = compiled(weights, state, batch.tokens, batch.targets, starts)
        total, count = total + float(loss), count + int(batch.length.sum())
    return total / count, data.step


def main(files: list[str]) -> None:
    shapes = {
        "embed": (256, 2 * HIDDEN),
        "recurrent": (HIDDEN, 2 * HIDDEN),
        "out": (HIDDEN, 256),
        "initial": (HIDDEN,),
    }
    rng = np.random.default_rng(0)
    weights = train(files, {k: rng.normal(0, 0.2, s).astype(np.float32) for k, s in shapes.items()})

    packed, packed_steps = evaluate(files, weights, pack=True)
    padded, padded_steps = evaluate(files, weights, pack=False)
    print(f"Packed, {packed_steps} batches give a loss of {packed:.5f}")
    print(f"Padded, {padded_steps} batches give a loss of {padded:.5f}")
    if not math.isclose(packed, padded, rel_tol=1e-5):
        sys.exit("packing changed the loss")
    if not packed < 0.8 * math.log(256):
        sys.exit("the model did not learn")


if __name__ == "__main__":
    main(sys.argv[1:] or ["/usr/share/common-licenses"])
