"""Using a trained machine."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, KeyLike, as_array, as_count, as_key, is_traced, namespace
from jaxanneal._runtime.tracing.shelter import sheltered
from jaxanneal._runtime.warn import warn
from jaxanneal.learning import posteriors
from jaxanneal.learning.data import as_spins, as_table, beside
from jaxanneal.learning.machines.base import as_rows
from jaxanneal.learning.machines.boltzmann import Machine, check_machine
from jaxanneal.learning.statistics.moments import Sampled, Statistics
from jaxanneal.learning.tables import Dense, Table
from jaxanneal.models.ising import as_clamp

# Above these, the chains get a warning.
_LARGEST_ERROR = 0.05  # the standard error of a probability
_LARGEST_DOUBT = 1.5  # the scatter of ln Z between separate populations
_NEARLY_ZERO = 1e-30  # stands for a known 0, since 0 marks what is unknown


@sheltered
def predict(key: KeyLike, machine: Machine, x: ArrayLike, *, statistics: Statistics | None = None) -> jax.Array:
    """P(output is on | x), [len(x), outputs]. With one output per class, `argmax(1)` classifies.

    The statistics are exact by default if that takes a few seconds or less than sampling. Sampled ones come from
    four separate populations, with a warning if they leave a standard error above 0.05. Give a machine that was
    trained on `MeanField` the same statistics here.
    """
    check_machine(machine)
    if not machine.inputs:
        raise ValueError("this machine has no inputs; use marginals or complete, with the known units as a mask")
    return _chances(
        _infer(key, machine, Dense(as_spins("x", x, machine.inputs)), None, statistics, slice(machine.outputs))
    )


@sheltered
def marginals(
    key: KeyLike, machine: Machine, data: Data, known: ArrayLike, *, statistics: Statistics | None = None
) -> jax.Array:
    """P(output is on | the inputs and the known outputs), [rows, outputs]. Gaussian units give their means.

    Args:
        data: `y`, or `(x, y)` for a machine with inputs. The unknown entries of `y` may hold anything, NaN included.
        known: a mask on `y`, [outputs] or [rows, outputs].
        statistics: as for `predict`.
    """
    inputs, held = _partly_known(machine, data, known)
    found = machine.outward(_infer(key, machine, Dense(inputs), held, statistics, slice(machine.outputs)))
    if not machine.real_valued:
        return jnp.asarray(found)
    return jnp.where(held[:, : machine.outputs] == 0, found, as_table("data", data, machine.outputs))


@sheltered
def complete(
    key: KeyLike, machine: Machine, data: Data, known: ArrayLike, *, statistics: Statistics | None = None
) -> jax.Array:
    """`y` with each unknown entry set to its likelier value under `marginals`, in the encoding of `y`.

    Where several completions are likely, this may mix them; `generate` draws whole ones.
    Gaussian units get their means.

    >>> import jax, jaxanneal as ja
    >>> key, rows = jax.random.key(0), [[0, 0, 1], [1, 1, 0]]
    >>> machine = ja.fit(key, ja.boltzmann_machine(key, outputs=3, hidden=0), rows, steps=200).machine
    >>> ja.complete(key, machine, [[1, 0, 0]], known=[True, False, False]).tolist()
    [[1, 1, 0]]
    """
    found = marginals(key, machine, data, known, statistics=statistics)
    if machine.real_valued:
        return found
    on = found > 0.5
    table = as_table("data", machine.split(data)[1], machine.outputs)
    if table.dtype == bool:
        return on
    signed = (table < 0).any() & ~((table == 0) & (_as_known(known, table) != 0)).any()
    return jnp.where(on, 1, jnp.where(signed, -1, 0)).astype(jnp.int8)


@sheltered
def hidden_features(key: KeyLike, machine: Machine, data: Data, *, statistics: Statistics | None = None) -> jax.Array:
    """P(hidden unit is on | data), [rows, hidden]. With inputs, `data` is a tuple `(x, y)` or just `x`.

    A deep machine gives all its layers side by side: by mean field, where they are too large to be exact.
    """
    check_machine(machine)
    if machine.inputs and not isinstance(data, tuple):
        rows = Dense(as_spins("x", data, machine.inputs))
        return _chances(_infer(key, machine, rows, None, statistics, slice(machine.outputs, None)))
    return _chances(
        _infer(key, machine, as_rows(machine, data), None, statistics, slice(None), machine.hidden_statistics)
    )


@sheltered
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
    """Draws of the outputs, [count, outputs]: 0/1, or real numbers for Gaussian units.

    They are exact and independent where enumeration takes a few seconds or less. Otherwise they come from a
    population that is resampled as it cools, so that modes keep their shares, and draws may be related. It warns if
    separate parts of the population disagree.

    Args:
        given: one row or `count` rows to condition on: `x` alone or, with `known`, data as for `marginals`.
        sweeps: two thirds of them cool to T = 1, and pass `hottest` half way.
    """
    check_machine(machine)
    count = as_count("count", count)
    held = None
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
    statistics = Sampled(sweeps=sweeps, hottest=hottest)
    drawn, doubt = posteriors.draws(as_key(key), machine, clamped, held, count, statistics)
    if not is_traced(doubt) and doubt > _LARGEST_DOUBT:
        warn(
            f"the chains have not mixed: separate populations differ by {doubt:.1f} in ln Z, so modes may not have "
            "their true shares; use more sweeps"
        )
    return jnp.asarray(machine.outward(drawn)) if machine.real_valued else (drawn > 0).astype(jnp.int8)


def _as_known(known: ArrayLike, table: Array) -> Array:
    mask = as_array("known", known)
    if mask.shape not in (table.shape, table.shape[1:]):
        raise ValueError(
            f"known has shape {list(mask.shape)}; give a mask of {list(table.shape[1:])} or {list(table.shape)}"
        )
    return as_clamp((mask, 1), table.shape[1], binary=True)[0]


def _partly_known(machine: Machine, data: Data, known: ArrayLike) -> tuple[Array, Array]:
    """The inputs, and the other units with 0 for unknown."""
    check_machine(machine)
    inputs, outputs = machine.split(data)
    outputs = as_table("data", outputs, machine.outputs)
    mask = _as_known(known, outputs)
    xp = namespace(machine, outputs)
    outputs = machine.check_outputs("data", outputs, mask)
    if machine.real_valued:
        outputs = xp.asarray(machine.inward(outputs))
        outputs = xp.where(mask, xp.where(outputs == 0, _NEARLY_ZERO, outputs), 0)
    visible = beside(inputs, outputs)
    return visible[:, : machine.inputs], namespace(visible).pad(outputs, ((0, 0), (0, machine.hidden)))


def _infer(
    key: KeyLike,
    machine: Machine,
    clamped: Table,
    known: Array | None,
    statistics: Statistics | None,
    wanted: slice,
    otherwise: Statistics | None = None,
) -> jax.Array:
    """The means of the `wanted` free units."""
    means, errors = posteriors.means(as_key(key), machine, clamped, known, statistics, otherwise or Sampled())
    if errors is not None and not is_traced(errors):
        worst = np.asarray(errors)[:, wanted].max(1, initial=0) / 2
        if rows := np.count_nonzero(worst > _LARGEST_ERROR):
            warn(
                f"the chains have not mixed: in {rows} of {len(worst)} rows the standard error is above "
                f"{_LARGEST_ERROR}, and it reaches {worst.max():.2f}; pass statistics=ja.Sampled() with more chains "
                "and sweeps, or ja.Exact()"
            )
    return means[:, wanted]


def _chances(means: jax.Array) -> jax.Array:
    return jnp.clip((means + 1) / 2, 0, 1)
