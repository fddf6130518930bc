"""Taking an object apart into named arrays and a JSON outline, and putting it together again."""

import dataclasses
import json
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree, as_label, is_traced
from jaxanneal.families.functions.energy_model import EnergyModel
from jaxanneal.io.lines import quote
from jaxanneal.learning.training.optimizers import Stored
from jaxanneal.learning.training.step import TrainState
from jaxanneal.saving.classes import ADDED_FIELDS, ON_HOST, READ_ONLY, RESULTS, STORED, STORED_NAMES, stored_fields

_OUTLINE = "outline"


def take_apart(thing: Any) -> dict[str, np.ndarray]:
    """The arrays in `thing`, named by their places in it, and one more that holds the outline as UTF-8."""

    def outline(node: Any, place: str) -> Any:
        if isinstance(node, np.ndarray | np.generic | jax.Array):
            array = np.asarray(node, order="C")
            name = f"{len(tensors)}{place}"
            plain = array.dtype != jnp.bfloat16
            tensors[name] = array if plain else array.view(np.uint16)
            return {"tensor" if plain else "bfloat16": name}
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if type(node) in (tuple, list):
            return {type(node).__name__: [outline(item, f"{place}.{k}") for k, item in enumerate(node)]}
        if isinstance(node, dict):
            return {"dict": [[outline(as_label(name), place), outline(item, place)] for name, item in node.items()]}
        if isinstance(node, TrainState):
            objective: Any = node.phases if type(node.phases) in STORED_NAMES else None  # a user's own is given again
            node = dataclasses.replace(node, optimizer_state=Stored.of(node.optimizer_state), phases=objective)
        if isinstance(node, EnergyModel):
            node = without_code(node)
        if type(node) in STORED_NAMES:
            fields = {
                name: outline(getattr(node, name), f"{place}.{name}")
                for name in stored_fields(type(node))
                if getattr(node, name) is not None or (type(node), name) not in ADDED_FIELDS
            }
            return {STORED_NAMES[type(node)]: fields}
        if ".values" in place or isinstance(thing, RESULTS):
            # A user's own states, and what `observe` returned, keep their arrays and their names.
            named = {jax.tree_util.keystr(path, simple=True): leaf for path, leaf in jax.tree.leaves_with_path(node)}
            if "" not in named:
                return outline(named, "")
        raise TypeError(
            f"{type(node).__name__} is no class of jaxanneal's, and a file cannot hold code; save its arrays"
        )

    if is_traced(thing):
        raise TypeError("a file cannot be written under jit or vmap")
    tensors: dict[str, np.ndarray] = {}
    text = json.dumps(outline(thing, ""))
    return {**tensors, _OUTLINE: np.frombuffer(text.encode(), np.uint8)}


def put_together(tensors: dict[str, np.ndarray], like: EnergyModel | None = None) -> Any:
    """The object that `take_apart` was given."""

    def build(node: Any, on_host: bool = False) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind in ("tensor", "bfloat16"):
            tensor = tensors[content] if kind == "tensor" else tensors[content].view(jnp.bfloat16)
            return tensor if on_host else on_device(tensor)
        if kind in ("tuple", "list"):
            return (tuple if kind == "tuple" else list)(build(item, on_host) for item in content)
        if kind == "dict":
            return {build(name): build(item, on_host) for name, item in content}
        if (make := STORED.get(kind) or READ_ONLY.get(kind)) is None:
            raise ValueError(f"it holds a {quote(kind)}, which this release does not know; upgrade jaxanneal")
        made = make(**{name: build(item, on_host or make in ON_HOST) for name, item in content.items()})
        return with_code(made, like) if isinstance(made, EnergyModel) else made

    try:
        return build(json.loads(tensors[_OUTLINE].tobytes()))
    except (KeyError, AttributeError, RecursionError) as error:
        raise ValueError(f"it is damaged: its outline does not fit its arrays ({type(error).__name__})") from None


def on_device(tensor: np.ndarray) -> Array:
    """64-bit numbers stay on the host, where JAX's 32-bit mode cannot round them."""
    return tensor if tensor.dtype.itemsize == 8 else jnp.asarray(tensor)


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
