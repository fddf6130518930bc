"""Using a trained machine."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, ArrayLike, Data, KeyLike, as_array, as_count, as_key, is_traced, namespace
from jaxanneal._runtime.messages import warn
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal.core.model import Model
from jaxanneal.families.labels.potts import label_type
from jaxanneal.families.spins.ising import as_clamp
from jaxanneal.learning import model_posteriors, posteriors
from jaxanneal.learning.data import as_spins, as_table, beside
from jaxanneal.learning.machines.base import as_rows, as_visible
from jaxanneal.learning.machines.boltzmann import Machine, check_machine
from jaxanneal.learning.machines.categorical import CategoricalRBM
from jaxanneal.learning.statistics.moments import Sampled, Statistics
from jaxanneal.learning.tables import Dense, Table

# Above these, the chains get a warning.
_LARGEST_ERROR = 0.05  # the standard error of a probability
_LARGEST_STDERR = 1.5  # the scatter of ln Z between separate populations
_NEARLY_ZERO = 1e-30  # stands for a known 0, since 0 marks what is unknown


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
    return _chances(
        _infer(key, machine, Dense(as_spins("x", x, machine.inputs)), None, statistics, slice(machine.outputs))
    )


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
    if isinstance(machine, Model):
        return _marginals_of_model(as_key(key), machine, data, known, statistics)
    inputs, held = _partly_known(machine, data, known)
    found = machine.outward(_infer(key, machine, Dense(inputs), held, statistics, slice(machine.outputs)))
    if not machine.real_valued:
        return jnp.asarray(found)
    return jnp.where(held[:, : machine.outputs] == 0, found, as_table("data", data, machine.outputs))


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
    signed = (table < 0).any() & ~((table == 0) & (_as_known(known, table) != 0)).any()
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
        return _chances(_infer(key, machine, rows, None, statistics, slice(machine.outputs, None)))
    return _chances(
        _infer(key, machine, as_rows(machine, data), None, statistics, slice(None), machine.hidden_statistics)
    )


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
    population that is resampled as it cools, so that modes keep their shares, and draws may be related. It warns if
    separate parts of the population disagree.

    Args:
        given: one row or `count` rows to condition on: `x` alone or, with `known`, data as for `marginals`.
        sweeps: two thirds of them cool to T = 1, and pass `hottest` half way.

    >>> import jaxanneal as ja
    >>> ja.generate(0, ja.rbm(0, 6, 2), 100).shape
    (100, 6)
    """
    count = as_count("count", count)
    statistics = Sampled(sweeps=sweeps, hottest=hottest)
    draw = _draws_of_model if isinstance(machine, Model) else _draws_of_machine
    drawn, log_z_stderr = draw(as_key(key), machine, count, given, known, statistics)
    if not is_traced(log_z_stderr) and log_z_stderr > _LARGEST_STDERR:
        warn(
            f"the chains have not mixed: separate populations differ by {log_z_stderr:.1f} in ln Z, so modes may not "
            "have their true shares; use more sweeps"
        )
    return drawn


def _draws_of_model(
    key: jax.Array, model: Any, count: int, given: Data | None, known: ArrayLike | None, statistics: Sampled
) -> tuple[jax.Array, jax.Array]:
    if (given is None) != (known is None):
        raise ValueError("given and known go together: the rows to condition on, and a mask of the entries to hold")
    if known is None:
        given = np.zeros((1, model.size))
        known = np.zeros(model.size, bool)
    rows, held = _known_sites(model, given, known)
    _check_given(len(rows), count)
    return model_posteriors.draws(key, model, rows, held, count, statistics)


def _marginals_of_model(
    key: jax.Array, model: Any, data: Data, known: ArrayLike, statistics: Statistics | None
) -> jax.Array:
    found, errors = model_posteriors.means(key, model, *_known_sites(model, data, known), statistics)
    off, on = map(float, model.alphabet[:2])
    if errors is not None and not is_traced(errors):
        _warn_of_errors(np.asarray(errors) / (on - off))
    return (found - off) / (on - off)


def _known_sites(model: Any, data: Data, known: ArrayLike) -> tuple[Array, Array]:
    """Rows of a model's states, in which each unknown entry holds some allowed value, and the mask of the known."""
    trainable = model_posteriors.visible(model)
    trainable.check()
    table = as_table("data", data, model.size)
    held = namespace(table, known).broadcast_to(_as_known(known, table), table.shape)
    fillers = len(model.alphabet) - 1 - trainable.allowed[:, ::-1].argmax(1)
    return trainable.check_dense(namespace(table, held, fillers).where(held, table, fillers)), held


def _check_given(rows: int, count: int) -> None:
    if rows not in (1, count):
        raise ValueError(f"given has {rows} rows, but must have 1 or count, which is {count}")


def _draws_of_machine(
    key: jax.Array, machine: Any, count: int, given: Data | None, known: ArrayLike | None, statistics: Sampled
) -> tuple[jax.Array, jax.Array]:
    check_machine(machine)
    held = None
    if given is None and (machine.inputs or known is not None):
        raise ValueError("pass given=: the inputs of a machine that has them, or the data that known refers to")
    if known is not None:
        clamped, held = _partly_known(machine, given, known)
    elif given is not None and not machine.inputs:
        raise ValueError("this machine has no inputs; pass known= to say which entries of given to hold")
    else:
        clamped = np.zeros((1, 0)) if given is None else as_spins("x", given, machine.inputs)
    _check_given(len(clamped), count)
    drawn, log_z_stderr = posteriors.draws(key, machine, clamped, held, count, statistics)
    return jnp.asarray(machine.outward(drawn)) if machine.real_valued else (drawn > 0).astype(jnp.int8), log_z_stderr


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
        _warn_of_errors(np.asarray(errors)[:, wanted].max(1, initial=0) / 2)
    return means[:, wanted]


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
