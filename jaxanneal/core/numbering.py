"""Converting between the model's numbering of the sites and the order in which a sweep visits them."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array
from jaxanneal._runtime.devices import hardware
from jaxanneal._runtime.unstable import looped
from jaxanneal.core.site_loop import WIDE

_Result = TypeVar("_Result")


class Numbering:
    """A model whose sites are in visiting order.

    Attributes:
        sites: the model's number of the site at each place in the order.
        ranks: the place of each of the model's sites, which is the inverse of `sites`.
    """

    sites: Array
    ranks: Array

    @property
    def num_sites(self) -> int:
        return self.sites.shape[-1]

    def padded_numbering(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """`sites` and `ranks` with idle sites added, up to `size`."""
        idle = np.arange(self.num_sites, size, dtype=np.int32)
        return np.append(self.sites, idle), np.append(self.ranks, idle)

    def inward(self, values: Array, replicas: int) -> jax.Array:
        """[n] or [R, n] in the model's numbering to [n, R] in visiting order."""
        return jnp.broadcast_to(values, (replicas, self.num_sites)).T[self.sites]

    def unbatched(
        self, function: Callable[..., _Result], replicas: int, random: bool = False
    ) -> Callable[..., _Result]:
        """`function`, which `vmap` runs as a loop if a batch axis would slow it down.

        A batch axis is slow on a CPU once the replicas fill a vector. It is also slow for a `random` order of sites,
        which would need scatters.
        """
        return looped(function) if random or (replicas >= WIDE and hardware().cpu) else function
