"""Using a trained machine."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, KeyLike, as_count, as_key, is_traced
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.model import Model
from jaxanneal.families.labels.potts import label_type
from jaxanneal.learning import posteriors
from jaxanneal.learning.data import as_known, as_spins, as_table
from jaxanneal.learning.machines.base import Trainable, as_rows, as_trainable, as_visible
from jaxanneal.learning.machines.boltzmann import Machine, check_machine
from jaxanneal.learning.machines.categorical import CategoricalRBM
from jaxanneal.learning.statistics import Sampled, Statistics
from jaxanneal.learning.tables import Dense, Table

# Above these, the chains get a warning.
_LARGEST_ERROR = 0.05  # the standard error of a probability
_LARGEST_STDERR = 1.5  # the scatter of ln Z between separate populations


@with_default_promotion
def predict(key: KeyLike, machine: Machine, x: ArrayLike, *, statistics: Statistics | None = None) -> jax.Array:
    """P(output is on | x), [len(x), outputs]. With one output per class, `argmax(1)` classifies.

    The statistics are exact by default if that takes a few seconds or less than sampling. Sampled ones come from
    four separate populations, with a warning if they leave a standard error above 0.05. Give a machine that was
    trained on `MeanField` the same statistics here.

    >>> import jaxanneal as ja
    >>> untrained = ja.boltzmann_machine(0, inputs=2, outputs=1, hidden=3, scale=0)
    >>> ja.predict(0, untrained, [[0, 1], [1, 1]]).round(2).tolist()
    [[0.5], [0.5]]
    """
    check_machine(machine)
    if not machine.inputs:
        raise ValueError("this machine has no inputs; use marginals or complete, with the known units as a mask")
    return _infer(key, machine, Dense(as_spins("x", x, machine.inputs)), None, statistics, machine.as_marginals)


@with_default_promotion
def marginals(
    key: KeyLike, machine: Machine, data: Data, known: ArrayLike, *, statistics: Statistics | None = None
) -> jax.Array:
    """P(output is on | the inputs and the known outputs), [rows, outputs]. Gaussian units give their means.

    For a model on labels, or a categorical RBM, it is the chance of each label, [rows, n, levels].

    Args:
        machine: a machine, or any model that `fit` trains.
        data: `y`, or `(x, y)` for a machine with inputs. The unknown entries of `y` may hold anything, NaN included.
        known: a mask on `y`, [outputs] or [rows, outputs].
        statistics: as for `predict`.

    >>> import jaxanneal as ja
    >>> pair = ja.ising(0.5, graph=[(0, 1)])
    >>> round(float(ja.marginals(0, pair, [[1, 0]], known=[True, False])[0, 1]), 2)  # sigmoid(2 x 0.5)
    0.73
    """
    trainable = _checked(machine)
    rows, held = trainable.evidence(data, known)
    found = _infer(key, machine, Dense(rows), held, statistics, trainable.as_marginals)
    if not getattr(machine, "real_valued", False):
        return found
    table = as_table("data", data, machine.outputs)
    return jnp.where(as_known(known, table), table, found)  # without the rounding of the machine's own units


@with_default_promotion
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
    if found.ndim == 3:
        return found.argmax(2).astype(label_type(found.shape[2]))
    is_model = isinstance(machine, Model)
    if not is_model and machine.real_valued:
        return found
    on = found > 0.5
    table = as_table("data", data if is_model else machine.split(data)[1], found.shape[1])
    if table.dtype == bool:
        return on
    signed = (table < 0).any() & ~((table == 0) & (as_known(known, table) != 0)).any()
    return jnp.where(on, 1, jnp.where(signed, -1, 0)).astype(jnp.int8)


@with_default_promotion
def hidden_features(key: KeyLike, machine: Machine, data: Data, *, statistics: Statistics | None = None) -> jax.Array:
    """P(hidden unit is on | data), [rows, hidden]. With inputs, `data` is a tuple `(x, y)` or just `x`.

    A deep machine gives all its layers side by side: by mean field, where they are too large to be exact.

    >>> import jaxanneal as ja
    >>> ja.hidden_features(0, ja.rbm(0, 3, 2, scale=0), [[0, 1, 1]]).tolist()
    [[0.5, 0.5]]
    """
    if isinstance(machine, CategoricalRBM):
        return jax.nn.sigmoid(2 * machine.hidden_fields(machine.features(jnp.asarray(as_visible(machine, data)))))
    check_machine(machine)
    if machine.inputs and not isinstance(data, tuple):
        rows = Dense(as_spins("x", data, machine.inputs))
        return _infer(key, machine, rows, None, statistics, lambda means: _chances(means[:, machine.outputs :]))
    return _infer(key, machine, as_rows(machine, data), None, statistics, _chances, machine.hidden_statistics)


@with_default_promotion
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
    """Draws of the outputs, [count, outputs]: 0/1, real numbers for Gaussian units, or a model's own states.

    They are exact and independent where enumeration takes a few seconds or less. Otherwise they come from a
    population that is resampled as it cools, and draws may be related. With at most one row `given`, the population
    is pooled with weighted draws near the modes that many quenches find. So even a sharp mode keeps its
    share. It warns if separate parts of the population disagree.

    Args:
        given: one row or `count` rows to condition on: `x` alone or, with `known`, data as for `marginals`.
        sweeps: two thirds of them cool to T = 1, and pass `hottest` half way.

    >>> import jaxanneal as ja
    >>> ja.generate(0, ja.rbm(0, 6, 2), 100).shape
    (100, 6)
    """
    count = as_count("count", count)
    statistics = Sampled(sweeps=sweeps, hottest=hottest)
    trainable = _checked(machine)
    rows, held = trainable.evidence(given, known)
    if len(rows) not in (1, count):
        raise ValueError(f"given has {len(rows)} rows, but must have 1 or count, which is {count}")
    drawn, log_z_stderr = posteriors.draws(as_key(key), machine, rows, held, count, statistics)
    if not is_traced(log_z_stderr) and log_z_stderr > _LARGEST_STDERR:
        warn(
            f"the chains have not mixed: separate populations differ by {log_z_stderr:.1f} in ln Z, so modes may not "
            "have their true shares; use more sweeps"
        )
    return trainable.as_draws(drawn)


def _checked(machine: Any) -> Trainable:
    trainable = as_trainable(machine)
    trainable.check()
    return trainable


def _infer(
    key: KeyLike,
    machine: Any,
    rows: Table,
    known: Array | None,
    statistics: Statistics | None,
    wanted: Callable[[jax.Array], jax.Array],
    otherwise: Statistics | None = None,
) -> jax.Array:
    """What is `wanted` of the conditional's means."""
    means, errors = posteriors.means(as_key(key), machine, rows, known, statistics, otherwise or Sampled())
    if errors is not None and not is_traced(errors):
        # The chances are linear in the means. A Gaussian unit's error counts as a share of twice its spread.
        scale = 2 * machine.spreads if getattr(machine, "real_valued", False) and known is not None else 1
        errors = abs(wanted(errors) - wanted(0 * errors)) / scale
        _warn_of_errors(np.asarray(errors).reshape(len(errors), -1).max(1, initial=0))
    return wanted(means)


def _warn_of_errors(errors: np.ndarray) -> None:
    """`errors` has one standard error for each row."""
    if rows := np.count_nonzero(errors > _LARGEST_ERROR):
        warn(
            f"the chains have not mixed: in {rows} of {len(errors)} rows the standard error is above "
            f"{_LARGEST_ERROR}, and it reaches {errors.max():.2f}; pass statistics=ja.Sampled() with more chains "
            "and sweeps, or ja.Exact()"
        )


def _chances(means: jax.Array) -> jax.Array:
    return jnp.clip((means + 1) / 2, 0, 1)
