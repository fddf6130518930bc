"""An RBM as a scikit-learn transformer."""

import dataclasses
import functools
import numbers
from typing import Any, ClassVar

import jax
import numpy as np
import optax
import scipy.sparse
from scipy.special import expit

from jaxanneal._runtime.arrays import Matrix, as_finite, refuse_mask
from jaxanneal._runtime.host import to_device
from jaxanneal._runtime.messages import needs, warn
from jaxanneal.learning.data import compress
from jaxanneal.learning.machines.restricted import RBM, rbm
from jaxanneal.learning.objectives.likelihood import Likelihood
from jaxanneal.learning.statistics import Sampled
from jaxanneal.learning.tables import ENTRIES_AT_ONCE, Dense, Table
from jaxanneal.learning.training.trainer import fit

with needs("sklearn"):
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_random_state, gen_batches
    from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Unwatched(Likelihood):
    """The estimator keeps no history, so its likelihood is not estimated at the records."""

    follows_likelihood: ClassVar[bool] = False


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A replacement for `sklearn.neural_network.BernoulliRBM`, with its arguments, attributes and methods.

    It makes the same steps on persistent chains, with the units centred. Entries between 0 and 1 are probabilities.

    Args:
        statistics: as for `fit`. By default, persistent chains.

    Attributes:
        machine_: the `RBM` on spins, for `generate`, `marginals` and `estimate_log_likelihood`.

    >>> from jaxanneal.interop.sklearn import BernoulliRBM
    >>> BernoulliRBM(2, random_state=0).fit_transform([[0, 0, 1], [1, 1, 0]]).shape
    (2, 2)
    """

    _checks: ClassVar = {"n_components": 1, "batch_size": 1, "n_iter": 0}

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
        statistics: Any = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.statistics = statistics

    def fit(self, X: Matrix, y: Any = None) -> "BernoulliRBM":
        """Train afresh for `n_iter` epochs."""
        X = self._checked(X, reset=True)
        self._start(rows := _as_spins(X))
        return self._train(rows, X.dtype, self.n_iter * -(-len(rows) // self.batch_size), self.batch_size)

    def partial_fit(self, X: Matrix, y: Any = None) -> "BernoulliRBM":
        """Make one step on all of X. It starts from `components_` and the intercepts, if you have set them."""
        X = self._checked(X, reset=(fresh := not hasattr(self, "_result")))
        rows = Dense(np.asarray(_as_spins(X).whole()))
        if fresh:
            self._start(rows)
        if any(hasattr(self, name) for name in ("components_", "intercept_visible_", "intercept_hidden_")):
            self._adopt_assigned_weights(X.dtype)
        return self._train(rows, X.dtype, 1, len(rows))

    def transform(self, X: Matrix) -> np.ndarray:
        """P(hidden unit is on | X), [rows, n_components]."""
        return expit(self._hidden_fields(self._checked(X)))

    def gibbs(self, v: Matrix) -> np.ndarray:
        """The visible units after one sweep from `v`, which may be a single row."""
        check_is_fitted(self)
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        hidden = self._draw(self._hidden_fields(v if scipy.sparse.issparse(v) else np.asarray(v)))
        return self._draw(hidden @ self.components_ + self.intercept_visible_)

    def score_samples(self, X: Matrix) -> np.ndarray:
        """Each row's pseudo-likelihood. It sums over all the columns, where scikit-learn draws one at random."""
        X = self._checked(X)
        scores = []
        for rows in gen_batches(X.shape[0], max(ENTRIES_AT_ONCE // self.components_.size, 1)):
            block = X[rows].toarray() if scipy.sparse.issparse(X) else X[rows]
            fields = self._hidden_fields(block)[..., None]
            flips = 1 - 2 * block
            gains = np.logaddexp(0, fields + flips[:, None] * self.components_) - np.logaddexp(0, fields)
            scores.append(-np.logaddexp(0, gains.sum(1) + flips * self.intercept_visible_).sum(1))
        return np.concatenate(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked(self, X: Matrix, reset: bool = False) -> Matrix:
        refuse_mask("X", X)
        if not reset:
            check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=(np.float64, np.float32), reset=reset)

    def _start(self, rows: Table) -> None:
        for name, least in self._checks.items():
            check_scalar(getattr(self, name), name, numbers.Integral, min_val=least)
        check_scalar(self.learning_rate, "learning_rate", numbers.Real, min_val=0, include_boundaries="neither")
        self.random_state_ = check_random_state(self.random_state)
        self._seed = int(self.random_state_.randint(2**31 - 1))
        self.machine_ = self._result = _started(self.n_components, self._seed, rows)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _adopt_assigned_weights(self, dtype: np.dtype) -> None:
        """Make the machine agree with the attributes, if the user has changed them."""
        own = _on_zeros_and_ones(self.machine_, getattr(getattr(self, "components_", None), "dtype", dtype))
        if self._result is self.machine_ and hasattr(self, "components_"):  # scikit-learn starts the others at zero
            own = {name: 0 * values for name, values in own.items()}
        given = {name: as_finite(name, getattr(self, name, values)) for name, values in own.items()}
        if all(np.array_equal(given[name], own[name]) for name in own) and self._result is not self.machine_:
            return
        for name in own:
            if given[name].shape != own[name].shape:
                raise ValueError(f"{name} has shape {list(given[name].shape)}, but must have {list(own[name].shape)}")
        weights = given["components_"].T / 4
        visible = given["intercept_visible_"] / 2 + weights.sum(1)
        hidden = given["intercept_hidden_"] / 2 + (1 + np.asarray(self.machine_.centres)) @ weights
        parameters = to_device({"couplings": weights, "biases": np.r_[visible, hidden]})
        self.machine_ = dataclasses.replace(self.machine_, **parameters)
        if (state := getattr(self._result, "state", None)) is None:
            self._result = self.machine_
        else:
            self._result = dataclasses.replace(self._result, state=dataclasses.replace(state, machine=self.machine_))

    def _train(self, rows: Table, dtype: np.dtype, steps: int, batch_size: int) -> "BernoulliRBM":
        if steps:
            options: Any = {
                "steps": steps,
                "batch_size": batch_size,
                "record_every": max(steps // 10, 1),
                "progress": bool(self.verbose),
            }
            statistics = self.statistics or Sampled(start="persistent")
            optimizer = _descent(self.learning_rate)
            self._result = fit(self._seed, self._result, rows, optimizer, objective=_Unwatched(statistics), **options)
            self.machine_ = self._result.machine
        machine = self.machine_
        self.components_, self.intercept_visible_, self.intercept_hidden_ = _on_zeros_and_ones(machine, dtype).values()
        chains = getattr(getattr(self._result, "state", None), "chains", None)
        states = (
            np.zeros((batch_size, len(machine.biases)))
            if chains is None
            else np.asarray(getattr(chains, "states", chains))
        )
        self.h_samples_ = (states.reshape(-1, len(machine.biases))[:batch_size, machine.outputs :] > 0).astype(dtype)
        return self

    def _hidden_fields(self, X: Matrix) -> np.ndarray:
        return X @ self.components_.T + self.intercept_hidden_

    def _draw(self, fields: np.ndarray) -> np.ndarray:
        return self.random_state_.uniform(size=fields.shape) < expit(fields)


@functools.partial(jax.jit, static_argnums=0)
def _started(hidden: int, seed: jax.Array, rows: Table) -> RBM:
    return rbm(jax.random.key(seed), rows.shape[1], hidden, data=rows, scale=0.01 / 4)


def _on_zeros_and_ones(machine: RBM, dtype: np.dtype) -> dict[str, np.ndarray]:
    """scikit-learn's attributes for a machine on spins."""
    machine = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), machine)
    weights: Any = machine.couplings
    visible, hidden = np.split(machine.biases, [machine.outputs])
    return {
        "components_": 4 * weights.T,
        "intercept_visible_": 2 * (visible - weights.sum(1)),
        "intercept_hidden_": 2 * (hidden - (1 + machine.centres) @ weights),
    }


def _as_spins(X: Matrix) -> Table:
    """The means of spins."""
    sparse = scipy.sparse.issparse(X)
    if sparse:
        X = X.copy()
        X.sum_duplicates()
    values = X.data if sparse else X
    if values.min(initial=0) < -1e-6 or values.max(initial=0) > 1 + 1e-6:
        warn("X has entries outside 0 to 1, which training clips; scale it, as MinMaxScaler does")
    spins = 2 * values.clip(0, 1).astype(np.float32) - 1
    return dataclasses.replace(compress(X, -1), values=spins) if sparse else Dense(spins)


@functools.lru_cache
def _descent(rate: float) -> optax.GradientTransformation:
    """A step of `rate` on 0/1 units. On spins, a coupling is a quarter as large and its gradient four times."""

    def step(gradient: RBM, _: Any) -> RBM:
        return dataclasses.replace(
            gradient, couplings=-rate / 16 * gradient.couplings, biases=-rate / 4 * gradient.biases
        )

    return optax.stateless(step)
