"""The kernel protocol."""

import abc

import jax

from jaxanneal._runtime.arrays import Array, PyTree
from jaxanneal._runtime.tracing.refusal import for_users
from jaxanneal.kernels.capabilities import Bookkeeping, Equilibrium, Searching, Sharing, Sizing
from jaxanneal.kernels.state import State


class Kernel(Sizing, Bookkeeping, Searching, Equilibrium, Sharing, abc.ABC):
    """One sweep of a Markov chain, for many replicas of one model.

    A subclass is a `pytree` that defines four methods: `init`, `step`, `energy` and `positions`. That is enough for
    `anneal`, `sample`, `parallel_tempering`, `population_anneal` and `solve`.

    Everything else is a capability with a default. They come in five groups: `Sizing`, `Bookkeeping`, `Searching`,
    `Equilibrium` and `Sharing`. Override a member of one to make a driver faster, or to let it do more.

    >>> import jax, jaxanneal as ja
    >>> kernel = ja.gibbs(ja.ising(1.0, graph=ja.graphs.lattice(6)))
    >>> state = kernel.init(jax.random.key(0), 8)
    >>> state, moved = kernel.step(jax.random.key(1), state, 2.0)
    >>> kernel.positions(state).shape, moved.shape
    ((8, 6), (8,))
    """

    @abc.abstractmethod
    def init(self, key: jax.Array, replicas: int, start: PyTree = None, clamp: PyTree = None) -> State:
        """Replicas at `start`, which is one state or one for each replica. Without a start they are random."""

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, temperature: Array | float) -> tuple[State, jax.Array]:
        """One sweep at a temperature, a scalar or [R]. Returns the new state and the share of moves made, [R]."""

    @abc.abstractmethod
    def energy(self, state: State) -> jax.Array:
        """The energies [R], computed afresh and without `offset`."""

    @abc.abstractmethod
    def positions(self, state: State) -> PyTree:
        """The states as the user writes them, with the replica axis first."""

    def __init_subclass__(cls, **options: object) -> None:
        """Make the library's own kernels safe to call from a user's loop."""
        super().__init_subclass__(**options)
        if cls.__module__.startswith("jaxanneal."):
            for name in {"init", "step", "energy", "positions", "descend"} & set(vars(cls)):
                is_guarded = name in ("step", "energy") and name not in getattr(cls, "has_gradients", ())
                setattr(cls, name, for_users(vars(cls)[name], refuse_gradients=is_guarded))
