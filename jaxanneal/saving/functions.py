"""Models from `energy_model` in files. A file holds their parameters, and never their function."""

import dataclasses
from typing import Any, NoReturn

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal.families.functions.energy_model import EnergyModel


def missing_function(parameters: PyTree, x: jax.Array) -> NoReturn:
    raise ValueError("a file holds this model's parameters but not its function; use ja.load(path, like=model)")


def without_code(model: EnergyModel) -> EnergyModel:
    """The model as a file holds it. Parameters in a library's own classes become a list of their arrays."""
    is_plain = all(type(node) in (dict, list, tuple, type(None)) for node in _containers(model.parameters))
    parameters = model.parameters if is_plain else jax.tree.leaves(model.parameters)
    return dataclasses.replace(model, parameters=parameters, function=None)  # type: ignore[arg-type]


def with_code(saved: EnergyModel, like: EnergyModel | None) -> EnergyModel:
    """A model from a file, with the function and the structure of `like`."""
    if like is None:
        return dataclasses.replace(saved, function=missing_function)
    ours, theirs = (
        (model.size, model.levels, jax.tree.map(np.shape, without_code(model).parameters)) for model in (saved, like)
    )
    if ours != theirs:
        raise ValueError(f"it holds {saved!r}, whose size, levels or parameters do not have the shapes of like=")
    return jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(saved))


def _containers(tree: PyTree) -> list[Any]:
    """Every container in `tree`."""
    nodes = []

    def note(node: object) -> bool:
        if not isinstance(node, np.ndarray | jax.Array):
            nodes.append(node)
        return False

    jax.tree.leaves(tree, note)
    return nodes
