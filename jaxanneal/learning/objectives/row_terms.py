"""The part of the log-likelihood that differs from row to row.

It is ln Z of the clamped phase. For a machine with inputs, that of the free phase is taken off.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal.core import noise
from jaxanneal.drivers.ais import importance_estimate
from jaxanneal.learning.conditionals.base import Conditional
from jaxanneal.learning.equilibrium.annealing import anneal
from jaxanneal.learning.machines.base import as_trainable
from jaxanneal.learning.tables import Table

_MATMUL_GAIN = 512  # products of a large matmul in the time of one term of a sum


class Effort(NamedTuple):
    """What one row may cost.

    Attributes:
        chains, sweeps: of its annealed importance sampling. From mean field, it has the square root of `sweeps`.
            None is the conditional's default.
        affordable: the terms up to which it is summed exactly instead.
    """

    chains: int
    sweeps: int | None
    affordable: float = 0


class RowTerms(NamedTuple):
    """For each row: the term, the square of its standard error, and the effective sample size of its worse phase."""

    values: jax.Array
    variances: jax.Array
    ess: jax.Array


def row_terms(key: jax.Array, machine: Any, rows: Table, effort: Effort) -> RowTerms:
    def of_block(block: tuple[jax.Array, jax.Array]) -> RowTerms:
        phases = _phases(machine, rows.take(block[1]))
        keys = noise.split(noise.sweep_key(key, block[0]), len(phases))
        clamped, *others = (_log_z(*pair, effort) for pair in zip(keys, phases, strict=True))
        for free in others:
            variances = clamped.variances + free.variances
            clamped = RowTerms(clamped.values - free.values, variances, jnp.minimum(clamped.ess, free.ess))
        return clamped

    widths = (each.shape[1] * (1 if _is_exact(each, effort) else effort.chains) for each in _shapes(machine, rows))
    blocks = rows.blocks(max(widths))
    found = lax.map(of_block, (np.arange(len(blocks)), blocks))
    return RowTerms(*(each.ravel()[: len(rows)] for each in found))


def work_for_a_row(machine: Any, rows: Table, effort: Effort) -> int:
    """Roughly, in terms of a sum."""
    annealing = effort.chains * (effort.sweeps or 0) // 2
    phases = (
        each.exact_cost if _is_exact(each, effort) else annealing * each.shape[1] for each in _shapes(machine, rows)
    )
    return int(min(rows.shape[1] + as_trainable(machine).num_couplings // _MATMUL_GAIN + sum(phases), 2**62))


def _phases(machine: Any, block: jax.Array) -> list[Conditional]:
    trainable = as_trainable(machine)
    return [trainable.clamped(block), trainable.free(block)] if trainable.has_inputs else [trainable.clamped(block)]


def _shapes(machine: Any, rows: Table) -> list[Conditional]:
    """The phases of one row, with shapes in place of their arrays."""
    return jax.eval_shape(lambda machine, rows: _phases(machine, rows.take(jnp.zeros(1, int))), machine, rows)


def _is_exact(conditional: Conditional, effort: Effort) -> bool:
    return conditional.is_quick_to_sum or conditional.exact_cost / conditional.shape[0] <= effort.affordable


def _log_z(key: jax.Array, conditional: Conditional, effort: Effort) -> RowTerms:
    if _is_exact(conditional, effort):
        log_z = conditional.exact_log_z()
        return RowTerms(log_z, jnp.zeros_like(log_z), jnp.full_like(log_z, jnp.inf))
    sweeps = effort.sweeps or conditional.annealing_sweeps
    if (nearer := conditional.from_mean_field(key)) is not None:
        conditional, sweeps = nearer, math.isqrt(effort.sweeps or 1024)
    log_z, stderr, ess = importance_estimate(anneal(key, conditional, effort.chains, sweeps, effort.chains).log_z.T)
    return RowTerms(log_z, stderr**2, ess)
