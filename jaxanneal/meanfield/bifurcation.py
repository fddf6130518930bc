"""Simulated bifurcation: a kernel that moves all sites at once, for the ordinary annealing driver."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._runtime.arrays import Array, ArrayLike, Clamp, KeyLike, PyTree, as_count, either, is_traced
from jaxanneal._runtime.compiling import bounded_jit
from jaxanneal._runtime.devices import Devices, hardware, placed
from jaxanneal._runtime.gradients import refusing_gradients
from jaxanneal._runtime.promotion import with_default_promotion
from jaxanneal._runtime.pytrees import per_replica, pytree, static
from jaxanneal.core import noise
from jaxanneal.core.joining import Runs, joining
from jaxanneal.core.model import Model, in_float64
from jaxanneal.drivers.anneal import AnnealResult, anneal
from jaxanneal.drivers.loop import Stop
from jaxanneal.families.spins.ising import Ising, in_spins
from jaxanneal.families.spins.kernel import SpinKernel, signs
from jaxanneal.families.spins.sweeps.base import columns
from jaxanneal.families.spins.sweeps.colour_blocks import ColourBlocks
from jaxanneal.families.spins.sweeps.layout import Layout, choose_sweep, lay_out
from jaxanneal.kernels import State, metropolis
from jaxanneal.kernels.binding import bound_to

_GAIN = 0.5  # c times the root of a site's summed squared couplings, as Goto and others chose it
_STIFF = -1.8  # an eigenvalue of cW that signs cannot follow
_LONGEST_STEP = 1.15  # the largest dt
_STABLE = 1.7  # the largest dt times the highest frequency; steps are unstable from 2
_POWER_STEPS = 24  # iterations that estimate the spectral radius
_SPREAD = 0.1  # of the first positions and momenta
_UNEVEN = 0.05  # how much a differs between sites, or ballistic replicas would all find one state
_LARGE = 1000  # sites


@pytree
class Oscillators:
    """The constants that suit one model. docs/methods.md derives them.

    Attributes:
        gains: c for each site, [n].
        step: dt.
        mode, response: the stiffest mode of cW, whose part of the force is `response * (mode . x)`, each [n].
        centre: the energy at x = 0.
        steady: whether no second mode is too stiff for the discrete form.
    """

    gains: jax.Array
    step: jax.Array
    mode: jax.Array
    response: jax.Array
    centre: jax.Array
    steady: jax.Array


@bounded_jit()
def tune(layout: Layout) -> Oscillators:
    ones = jnp.ones((layout.num_sites, 1))
    layout = lax.stop_gradient(layout)
    tiny = jnp.finfo(ones.dtype).tiny
    scale = jnp.max(layout.strengths(), initial=tiny)  # keeps the squares within range
    squares = layout.mapped(lambda value: (value / scale) ** 2).fields(ones)
    roots = jnp.where(squares > 0, _GAIN**0.5 * squares**-0.25, 0)
    mode, eigenvalues = joining(_stiffest_modes)(layout, scale, roots)
    lowest, second = eigenvalues[:, 0]
    step = jnp.minimum(_LONGEST_STEP, _STABLE / jnp.sqrt(1 - lowest))
    left = jnp.where(roots > 0, mode / roots, 0)
    right = lowest * roots * mode
    centre = layout.energy(0 * ones)[0]
    return Oscillators(roots[:, 0] ** 2 / scale, step, left[:, 0], right[:, 0], centre, second > _STIFF)


def _stiffest_modes(layout: Layout, scale: jax.Array, roots: jax.Array, _: Runs) -> tuple[jax.Array, jax.Array]:
    """The lowest mode of cW, [n, R], and its two lowest eigenvalues, [2, R]. Each column is a run of a `vmap`."""

    def image(vector: jax.Array) -> jax.Array:
        """Of a symmetric matrix with the eigenvalues of cW."""
        return roots * (layout.coupled(roots * vector) / scale)

    def power(matrix: Callable[[jax.Array], jax.Array], turns: int, seed: Array | int) -> jax.Array:
        def turn(_: jax.Array, vector: jax.Array) -> jax.Array:
            vector = matrix(vector)
            return vector / jnp.maximum(jnp.linalg.norm(vector, axis=0), jnp.finfo(vector.dtype).tiny)

        draw = noise.independent(noise.uniform, jax.random.key(seed), jnp.zeros(roots.shape[1], jnp.uint32))
        return lax.fori_loop(0, turns, turn, draw(jnp.arange(layout.num_sites, dtype=jnp.uint32)).astype(float))

    def lowest_but(known: jax.Array, seed: jax.Array) -> PyTree:
        def shifted(vector: jax.Array) -> jax.Array:  # less the spectral radius, the lowest is the largest in size
            vector = image(vector) - radius * vector
            return vector - known * jnp.sum(known * vector, 0)

        mode = power(shifted, 2 * _POWER_STEPS, seed)
        return mode, (mode, jnp.minimum(jnp.sum(mode * image(mode), 0), 0))

    radius = jnp.linalg.norm(image(power(image, _POWER_STEPS, 0)), axis=0)
    modes, eigenvalues = lax.scan(lowest_but, jnp.zeros_like(roots), jnp.arange(2))[1]
    return modes[0], eigenvalues


@pytree
class Bifurcation(SpinKernel):
    """Its position is x, its data are y and the sites' shares of `_UNEVEN`, and its temperature is 1 - a.

    Attributes:
        discrete: None leaves it to the oscillators, which are traced.
        ordered: for the descent, a kernel that can visit the sites in turn, where this one's layout cannot.
    """

    oscillators: Oscillators = per_replica(kw_only=True)
    discrete: bool | None = static(default=None)
    ordered: SpinKernel | None = None
    keeps_last_state = True

    @with_default_promotion
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        state = super().init(key, replicas, start, clamp)
        visits = jnp.arange(self.size, 4 * self.size, dtype=jnp.uint32).reshape(3, -1)  # earlier ones drew the signs
        x, y, detuning = noise.independent(noise.uniform, key, state.stream)(visits).astype(float)
        sizes = _SPREAD * abs(x) if state.held is None else jnp.where(state.held, 1, _SPREAD * abs(x))
        return state.replace(position=sizes * state.position, data=(_SPREAD * y, (127 * detuning).astype(jnp.int8)))

    @refusing_gradients
    def energy(self, state: State) -> jax.Array:
        return super().energy(_rounded(state))

    @with_default_promotion
    def positions(self, state: State) -> jax.Array:
        return super().positions(_rounded(state))

    @with_default_promotion
    def descend(self, state: State) -> State:
        ordered = self.ordered or self
        own = self.layout
        count = len(state.stream)

        def carried(values: jax.Array, source: Layout, target: Layout) -> jax.Array:
            return target.inward(values[source.ranks].T, count)

        spins = jax.tree.map(
            lambda values: carried(values, own, ordered.layout), (_rounded(state).position, state.held)
        )
        lower = SpinKernel.descend(ordered, State(spins[0], state.energy, state.stream, spins[1])).position
        return state.replace(position=carried(lower, ordered.layout, own).astype(state.position.dtype))

    def _step(self, key: jax.Array, state: State, temperature: jax.Array) -> tuple[State, jax.Array]:
        system = self.oscillators
        x = state.position
        biases = columns(self.layout.biases)
        y, detuning = state.data
        seen = {True: signs(x >= 0), False: x, None: jnp.where(system.steady, signs(x >= 0), x)}[self.discrete]
        coupled = self.layout.coupled(seen)
        force = columns(system.gains) * (coupled + biases) - temperature * (1 + _UNEVEN / 127 * detuning) * x
        if self.discrete is not False:
            # Signs would lock the stiffest mode into a swing from wall to wall, so that mode sees x itself.
            force += columns(system.response) * jnp.sum(columns(system.mode) * (x - seen), 0)
        y = y + system.step * force
        moved = x + system.step * y
        new = jnp.clip(moved, -1, 1)
        y = jnp.where(abs(moved) > 1, 0, y)
        new = new if state.held is None else jnp.where(state.held, x, new)
        energy = system.centre - jnp.sum(seen * (coupled / 2 + biases), 0)
        flips = jnp.sum((new >= 0) != (x >= 0), 0, x.dtype)
        return state.replace(position=new, data=(y, detuning), energy=energy), self._share(flips, state)

    def __repr__(self) -> str:
        return f"bifurcation({self.size} sites)"


def _rounded(state: State) -> State:
    return state.replace(position=signs(state.position >= 0))


def bifurcation(model: Ising, discrete: bool | None = None) -> Bifurcation:
    """The kernel of `bifurcate`, whose schedule falls from 1 to 0."""
    layout = lay_out(model, simultaneous=True)
    ordered = metropolis(model) if isinstance(layout.sweep, ColourBlocks) else None
    oscillators = tune(layout)
    discrete = oscillators.steady if discrete is None else discrete
    parts: PyTree = {
        "oscillators": oscillators,
        "discrete": None if is_traced(discrete) else bool(discrete),
        "ordered": ordered,
    }
    return bound_to(Bifurcation(layout, "bifurcation", "systematic", **parts), model)


@functools.singledispatch
def beats_annealing(model: Model) -> bool:
    """Whether short ballistic runs do better than annealing in equal time. docs/performance.md has the measurements."""
    return False


@beats_annealing.register
def _is_dense_glass(model: Ising) -> bool:
    if model.size < _LARGE or choose_sweep(model) != "dense":
        return False
    spins = in_spins(in_float64(model))
    couplings = spins.couplings[spins.couplings != 0]
    if not couplings.size or (hardware().cpu and np.ptp(abs(couplings)) == 0):  # annealing would count bits
        return False
    spread = np.sqrt(np.mean(couplings**2))
    return bool(abs(couplings.mean()) * model.size**0.5 < spread > 4 * np.sqrt(np.mean(spins.biases**2) / model.size))


@placed
def bifurcate(
    key: KeyLike,
    model: Ising,
    *,
    steps: int | None = None,
    sweeps: int | None = None,
    replicas: int | None = None,
    discrete: bool | None = None,
    start: ArrayLike | None = None,
    clamp: Clamp | None = None,
    progress: bool = False,
    stop: Stop | None = None,
    devices: Devices = None,
) -> AnnealResult:
    """Simulated bifurcation: each spin is a particle between walls at -1 and +1, and all move at once.

    A step is y += (-(1 - a) x + c (W g(x) + b)) dt and then x += y dt, while a rises from 0 to 1. c and dt come
    from the model. The answer is the signs of the last x, after descent to a local minimum. In the trace,
    `temperature` is 1 - a, and the energies are those of g(x) as each step began.

    Args:
        sweeps, steps: two names for the number of steps, 1,000 by default. Each is one product of W with the replicas.
        discrete: True for g(x) = sign(x), which more often finds the optimum. False for the ballistic g(x) = x, which
            comes near it in fewer steps. By default True, unless several dense clusters of repelling spins would
            make that unstable.
        start: states [n] or [R, n], toward which the particles lean at first.
        key, replicas, clamp, progress, stop, devices: as for `anneal`.

    >>> import jaxanneal as ja
    >>> ja.bifurcate(0, ja.maxcut(1, graph=ja.graphs.lattice((6, 6))))
    AnnealResult(best_energy=-72, states=[64, 36])
    """
    steps = either(sweeps=sweeps, steps=steps)
    schedule = np.linspace(1, 0, as_count("steps", 1000 if steps is None else steps) + 1)[1:]
    options: PyTree = {"start": start, "clamp": clamp, "progress": progress, "stop": stop, "devices": devices}
    return anneal(
        key,
        bifurcation(model, None if discrete is None else bool(discrete)),
        schedule,
        replicas=replicas,
        descend=True,
        **options,
    )
