"""Bringing what a file of an earlier format held up to date."""

import dataclasses
from typing import Any

import jax.numpy as jnp

from jaxanneal.drivers.sample import Samples


def from_version_2(saved: Any) -> Any:
    """In format 2, the checkpoint of `sample` left out the running energies of most ready-made kernels.

    It held a position, perhaps the energies, the kernel's data, and two counts. Only the energies were floats [R].
    """
    if not isinstance(saved, Samples) or saved.checkpoint is None:
        return saved
    position, *others = own = saved.checkpoint.own
    if any(leaf.shape == own[-1].shape and jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in own[:-2]):
        return saved
    energies = saved.energies if saved.energies_less_offset is None else saved.energies_less_offset
    own = position, energies[..., -1, :], *others
    return dataclasses.replace(saved, checkpoint=dataclasses.replace(saved.checkpoint, own=own))
