"""Using a trained machine."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, ArrayLike, Data, KeyLike, PyTree, as_array, as_count, as_key, namespace
from jaxanneal._jit import bounded_jit
from jaxanneal.learning.base import Machine, check_machine, round_at_random
from jaxanneal.learning.data import as_spins, as_table, as_visible, beside, split
from jaxanneal.learning.statistics import Sampled, Statistics, as_statistics, estimate
from jaxanneal.models.ising import as_clamp

_AFFORDABLE = 2**28  # terms of an exact sum: about a second
_DRAWN_AT_ONCE = 2**24


def predict(key: KeyLike, machine: Machine, x: ArrayLike, *, statistics: Statistics | None = None) -> jax.Array:
    """P(output is on | x), [len(x), outputs]. With one output per class, `argmax(1)` classifies.

    The statistics are exact by default if that takes about a second or less, and else sampled. Give a machine
    that was trained on `MeanField` the same statistics here.
    """
    check_machine(machine)
    if not machine.inputs:
        raise ValueError("this machine has no inputs; use marginals or complete, with the known units as a mask")
    return _infer(key, machine, as_spins("x", x, machine.inputs), None, statistics)[:, : machine.outputs]


def marginals(
    key: KeyLike, machine: Machine, data: Data, known: ArrayLike, *, statistics: Statistics | None = None
) -> jax.Array:
    """P(output is on | the inputs and the known outputs), [rows, outputs].

    Args:
        data: `y`, or `(x, y)` for a machine with inputs. The unknown entries of `y` may hold anything, NaN included.
        known: a mask on `y`, [outputs] or [rows, outputs].
        statistics: as for `predict`.
    """
    return _infer(key, machine, *_partly_known(machine, data, known), statistics)[:, : machine.outputs]


def complete(
    key: KeyLike, machine: Machine, data: Data, known: ArrayLike, *, statistics: Statistics | None = None
) -> jax.Array:
    """`y` with each unknown entry set to its likelier value under `marginals`, in the encoding of `y`.

    Where several completions are likely, this may mix them; `generate` draws whole ones.

    >>> import jax, jaxanneal as ja
    >>> key, rows = jax.random.key(0), [[0, 0, 1], [1, 1, 0]]
    >>> machine = ja.fit(key, ja.boltzmann_machine(key, outputs=3, hidden=0), rows, steps=200).machine
    >>> ja.complete(key, machine, [[1, 0, 0]], known=[True, False, False]).tolist()
    [[1, 1, 0]]
    """
    on = marginals(key, machine, data, known, statistics=statistics) > 0.5
    table = as_table("data", split(machine, data)[1], machine.outputs)
    if table.dtype == bool:
        return on
    signed = (table < 0).any() & ~((table == 0) & (_as_known(known, table) != 0)).any()
    return jnp.where(on, 1, jnp.where(signed, -1, 0)).astype(jnp.int8)


def hidden_features(key: KeyLike, machine: Machine, data: Data, *, statistics: Statistics | None = None) -> jax.Array:
    """P(hidden unit is on | data), [rows, hidden]. With inputs, `data` is a tuple `(x, y)` or just `x`."""
    check_machine(machine)
    alone = machine.inputs and not isinstance(data, tuple)
    clamped = as_spins("x", data, machine.inputs) if alone else as_visible(machine, data)
    return _infer(key, machine, clamped, None, statistics)[:, machine.outputs if alone else 0 :]


def generate(
    key: KeyLike,
    machine: Machine,
    count: int,
    *,
    given: Data | None = None,
    known: ArrayLike | None = None,
    sweeps: int = 1000,
    hottest: float = 4.0,
) -> jax.Array:
    """Independent draws of the outputs as 0/1, [count, outputs], each from its own annealed Gibbs chain.

    Args:
        given: one row or `count` rows to condition on: `x` alone or, with `known`, data as for `marginals`.
        sweeps: two thirds of them cool from `hottest` to 1. Deep modes need more to be drawn in their true shares.
    """
    check_machine(machine)
    count, held = as_count("count", count), None
    if given is None and (machine.inputs or known is not None):
        raise ValueError("pass given=: the inputs of a machine that has them, or the data that known refers to")
    if known is not None:
        clamped, held = _partly_known(machine, given, known)
    elif given is not None and not machine.inputs:
        raise ValueError("this machine has no inputs; pass known= to say which entries of given to hold")
    else:
        clamped = np.zeros((1, 0)) if given is None else as_spins("x", given, machine.inputs)
    if len(clamped) not in (1, count):
        raise ValueError(f"given has {len(clamped)} rows, but must have 1 or count, which is {count}")
    statistics = Sampled(sweeps=sweeps, samples=1, chains=count // len(clamped), hottest=hottest)
    return _generate(count, statistics, as_key(key), machine, clamped, held)


def _as_known(known: ArrayLike, table: Array) -> Array:
    mask = as_array("known", known)
    if mask.shape not in (table.shape, table.shape[1:]):
        raise ValueError(
            f"known has shape {list(mask.shape)}; give a mask of {list(table.shape[1:])} or {list(table.shape)}"
        )
    return as_clamp((mask, 1), table.shape[1], binary=True)[0]


def _partly_known(machine: Machine, data: Data, known: ArrayLike) -> tuple[Array, Array]:
    """The inputs, and the other units with 0 for unknown."""
    inputs, outputs = split(machine, data)
    outputs = as_table("data", outputs, machine.outputs)
    visible = beside(inputs, as_spins("data", outputs, machine.outputs, _as_known(known, outputs)))
    rest = namespace(visible).pad(visible[:, machine.inputs :], ((0, 0), (0, machine.hidden)))
    return visible[:, : machine.inputs], rest


def _phase(machine: Machine, clamped: Array, known: Array | None) -> Any:
    return machine.phase(jnp.asarray(clamped, float), None if known is None else jnp.asarray(known, float))


def _infer(
    key: KeyLike, machine: Machine, clamped: Array, known: Array | None, statistics: Statistics | None
) -> jax.Array:
    phase = jax.eval_shape(_phase, machine, clamped, known)
    statistics, drawn = as_statistics(statistics, phase, _AFFORDABLE), max(phase.fields.size, 1)
    if isinstance(statistics, Sampled):
        chains, samples = statistics.chains or int(np.clip(2**17 // drawn, 2, 4096)), statistics.samples or 20
        statistics = dataclasses.replace(statistics, sweeps=statistics.sweeps or 100, samples=samples, chains=chains)
        drawn *= chains * samples
    return _probabilities(
        min(-(-drawn // _DRAWN_AT_ONCE), len(clamped)), statistics, as_key(key), machine, clamped, known
    )


@bounded_jit(static=(0,))
def _probabilities(
    blocks: int, statistics: Statistics, key: jax.Array, machine: Machine, clamped: Array, known: Array | None
) -> jax.Array:
    def means(block: PyTree) -> jax.Array:
        phase = _phase(machine, *block[1:])
        return phase.hold(estimate(block[0], statistics, phase).draws.mean(0))

    rows = np.minimum(np.arange(-(-len(clamped) // blocks) * blocks), len(clamped) - 1).reshape(blocks, -1)
    found = lax.map(means, (jax.random.split(key, blocks), *jax.tree.map(lambda leaf: leaf[rows], (clamped, known))))
    return jnp.clip((lax.collapse(found, 0, 2)[: len(clamped)] + 1) / 2, 0, 1)


@bounded_jit(static=(0,))
def _generate(
    count: int, statistics: Sampled, key: jax.Array, machine: Machine, clamped: Array, known: Array | None
) -> jax.Array:
    chain_key, key = jax.random.split(key)
    chains = estimate(chain_key, statistics, _phase(machine, clamped, known), independent=True)
    # Unconnected units come back as means, and are drawn here. States pass through unchanged.
    means = lax.collapse(chains.states, 0, 2)
    uniform = jax.random.uniform(key, (count, machine.outputs), minval=-1)
    return (round_at_random(means[:, : machine.outputs], uniform) > 0).astype(jnp.int8)
