"""Restricted Boltzmann machines: two layers, so every step is a matmul."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, ArrayLike, Data, KeyLike, PyTree, as_count, as_finite, as_key, pytree, static
from jaxanneal.learning import wiring
from jaxanneal.learning.base import Draws, Machine, Phase, matmul, round_at_random
from jaxanneal.learning.data import as_spins, base_rates
from jaxanneal.learning.marginal import MarginalPath
from jaxanneal.learning.pairwise import Pairwise
from jaxanneal.models.graphs import Graph
from jaxanneal.models.ising import Ising
from jaxanneal.sweeps import noise


@pytree
class RBM(Machine):
    """Q(v, h) is proportional to exp((v - c)'Wh + b'(v, h)), on spins. Built by `rbm`.

    Attributes:
        couplings: W, [visible, hidden].
        biases: b, the visible units' and then the hidden ones'.
        centres: c, [visible]. They only shift the hidden biases, and are not learned.
    """

    couplings: Array
    biases: Array
    centres: Array
    outputs: int = static()
    hidden: int = static()
    inputs: int = static(default=0)

    @property
    def plain_biases(self) -> jax.Array:
        """The biases of the same machine without centres."""
        return jnp.asarray(self.biases).at[self.outputs :].add(-matmul(lax.stop_gradient(self.centres), self.couplings))

    @property
    def model(self) -> Ising:
        graph = wiring.layered(0, self.outputs, [self.hidden])
        return Ising(self.couplings.reshape(-1), self.plain_biases, np.zeros(()), graph)

    @property
    def learning_rate(self) -> float:
        return 0.1 / self.outputs**0.5

    def marginal_path(self, temperature: Array, data: Data) -> MarginalPath:
        """What `ais` follows."""
        rates = self.centres if data is None else base_rates(as_spins("data", data, self.outputs))
        biases, hidden_biases = jnp.split(self.plain_biases / temperature, [self.outputs])
        return MarginalPath(self.couplings / temperature, biases, hidden_biases, jnp.arctanh(rates))

    def hidden_fields(self, visible: jax.Array) -> jax.Array:
        return matmul(visible - lax.stop_gradient(self.centres), self.couplings) + self.biases[self.outputs :]

    def visible_fields(self, hidden: jax.Array) -> jax.Array:
        return jnp.einsum("...h,vh->...v", hidden, self.couplings, precision="highest") + self.biases[: self.outputs]

    def phase(self, clamped: jax.Array, known: jax.Array | None = None) -> Phase:
        if clamped.shape[1]:
            gain = matmul(clamped, self.biases[: self.outputs])
            return Pairwise(self.hidden_fields(clamped), gain, known, jnp.zeros(0), Graph([], self.hidden), 0)
        fields = jnp.broadcast_to(self.plain_biases, (len(clamped), len(self.biases)))
        return Bipartite(fields, jnp.zeros(len(clamped)), known, self)

    def contrast(self, visible: jax.Array, free: Draws, clamped: Draws) -> "RBM":
        # Stacking the phases, with weights of opposite sign, makes the whole gradient one matmul.
        draws = lax.collapse(free.draws, 0, 2)
        units = jnp.concatenate([draws, jnp.concatenate([visible, clamped.draws[0]], 1)])
        weights = jnp.concatenate([jnp.full(len(draws), 1 / len(draws)), jnp.full(len(visible), -1 / len(visible))])
        pairs = matmul((units[:, : self.outputs] - self.centres).T, weights[:, None] * units[:, self.outputs :])
        pairs = pairs if free.covariance is None else pairs + free.covariance
        return dataclasses.replace(
            self, couplings=pairs, biases=matmul(weights, units), centres=jnp.zeros_like(self.centres)
        )

    def __repr__(self) -> str:
        return f"RBM(visible={self.outputs}, hidden={self.hidden})"


@pytree
class Bipartite(Phase):
    """The free phase of an RBM. A sweep updates the visible layer and then the hidden one."""

    fields: jax.Array
    gain: jax.Array
    known: jax.Array | None
    machine: RBM

    @property
    def listed(self) -> range:
        visible, hidden = self.machine.outputs, self.machine.hidden
        return range(visible) if visible <= hidden else range(visible, visible + hidden)

    def listed_couplings(self) -> jax.Array:
        own, couplings = len(self.listed), self.machine.couplings
        return jnp.pad(couplings.T, ((0, 0), (0, own))) if self.listed.start else jnp.pad(couplings, ((0, 0), (own, 0)))

    def per_coupling(self, pairs: jax.Array) -> jax.Array:
        return pairs[:, : self.machine.outputs].T if self.listed.start else pairs[:, self.machine.outputs :]

    def energies(self, states: jax.Array) -> jax.Array:
        visible, hidden = jnp.split(states, [self.machine.outputs], -1)
        return -jnp.sum(states * self.fields, -1) - jnp.sum(matmul(visible, self.machine.couplings) * hidden, -1)

    def gibbs(self, key: jax.Array, states: jax.Array, temperatures: jax.Array, kept: int) -> Draws:
        machine, size = self.machine, self.machine.outputs
        streams = jnp.arange(states.shape[-1], dtype=jnp.uint32)
        below, above = (noise.independent(noise.uniform, key, part) for part in jnp.split(streams, [size]))
        chains = jnp.arange(states[..., 0].size, dtype=jnp.uint32).reshape(states.shape[:2])

        def sweep(hidden: jax.Array, step: PyTree) -> PyTree:
            temperature, visits = step[0], chains + step[1] * chains.size
            visible = round_at_random(jnp.tanh(machine.visible_fields(hidden) / temperature), below(visits))
            visible = self._hold_visible(visible)
            means = jnp.tanh(machine.hidden_fields(visible) / temperature)
            return round_at_random(means, above(visits)), jnp.concatenate([visible, means], -1)

        steps, hidden = (temperatures, jnp.arange(len(temperatures), dtype=jnp.uint32)), states[..., size:]
        if len(temperatures) > kept:
            hidden = lax.scan(lambda *args: (sweep(*args)[0], None), hidden, [part[:-kept] for part in steps])[0]
        hidden, draws = lax.scan(sweep, hidden, [part[-kept:] for part in steps])
        return Draws(lax.collapse(draws, 0, 2), None, draws[-1].at[..., size:].set(hidden))

    def relax(self, means: jax.Array, temperatures: jax.Array, tap: bool, damping: float) -> Draws:
        machine, squares = self.machine, self.machine.couplings**2

        def update(old: jax.Array, fields: jax.Array, other: jax.Array, squares: Array, t: jax.Array) -> jax.Array:
            new = jnp.tanh(fields / t - (old * matmul(1 - other**2, squares) / t**2 if tap else 0))
            return new + damping * (old - new)

        def sweep(layers: PyTree, temperature: jax.Array) -> PyTree:
            visible, hidden = layers
            visible = self._hold_visible(
                update(visible, machine.visible_fields(hidden), hidden, squares.T, temperature)
            )
            return [visible, update(hidden, machine.hidden_fields(visible), visible, squares, temperature)], None

        layers = lax.scan(sweep, jnp.split(self.hold(means), [machine.outputs], -1), temperatures)[0]
        visible, hidden = (lax.collapse(1 - layer**2, 0, 2) for layer in layers)
        means = jnp.concatenate(layers, -1)
        return Draws(means, machine.couplings * matmul(visible.T, hidden) / len(visible) if tap else None, means)

    def _hold_visible(self, visible: jax.Array) -> jax.Array:
        if self.known is None:
            return visible
        known = self.known[:, : self.machine.outputs]
        return jnp.where(known == 0, visible, known)


def rbm(key: KeyLike, visible: int, hidden: int, *, data: Data | None = None, scale: ArrayLike = 0.01) -> RBM:
    """A restricted Boltzmann machine, in which only visible and hidden units are connected.

    Args:
        data: the training table. Give it if you can: the visible biases then start at its base rates and the units
            are centred on its means, which makes learning much faster on unbalanced data such as images.
        scale: the standard deviation of the first couplings.

    >>> import jax
    >>> rbm(jax.random.key(0), 6, 2)
    RBM(visible=6, hidden=2)
    """
    visible, hidden = as_count("visible", visible), as_count("hidden", hidden)
    centres = jnp.zeros(visible) if data is None else base_rates(as_spins("data", data, visible))
    couplings = as_finite("scale", scale) * jax.random.normal(as_key(key), (visible, hidden))
    return RBM(couplings, jnp.concatenate([jnp.arctanh(centres), jnp.zeros(hidden)]), centres, visible, hidden)
