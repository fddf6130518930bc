"""Machines, models and training results as safetensors files. docs/formats.md describes the layout."""

import hashlib
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from jaxanneal._runtime.arrays import also_named
from jaxanneal.core.graphs import Graph
from jaxanneal.core.model import Model
from jaxanneal.families.functions.energy_model import EnergyModel
from jaxanneal.io.lines import FormatError, quote
from jaxanneal.io.writing import write_atomically
from jaxanneal.learning.inverse.couplings import InverseResult
from jaxanneal.learning.machines.boltzmann import Machine, check_machine
from jaxanneal.learning.machines.general import BoltzmannMachine
from jaxanneal.learning.machines.restricted import RBM
from jaxanneal.saving import outline
from jaxanneal.saving.classes import RESULTS
from jaxanneal.saving.migration import from_version_2

FORMAT = "jaxanneal.machine"
VERSION = "1"  # a plain machine as a few named arrays
TREE_VERSION = "3"  # any object, with an outline
_READ = "1", "2", "3"


@also_named(model="machine")
def save(path: str | os.PathLike[str], machine: Any) -> None:
    """Write a machine, a model, or any result, such as that of `solve`, a driver or `fit`, to a safetensors file.

    A failure leaves any earlier file there as it was. A file that is read-only is not replaced.

    >>> import jaxanneal as ja
    >>> ja.save("ring.safetensors", ja.ising(1.0, graph=ja.graphs.lattice(6)))
    >>> ja.load("ring.safetensors")
    Ising(6 sites, 6 edges, states -1/+1)
    """
    learned = getattr(getattr(machine, "state", None), "machine", machine)
    if isinstance(learned, Model | InverseResult):
        if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(learned)):
            raise ValueError("the model contains NaN, so it was not saved")
    elif not isinstance(machine, RESULTS):
        check_machine(learned)
        for place, leaf in jax.tree.leaves_with_path(learned):
            if not np.isfinite(leaf).all():
                name = jax.tree_util.keystr(place[:1], simple=True)
                raise ValueError(
                    f"the machine's {name} contain NaN or inf, so it was not saved; train with a lower rate"
                )
    if type(machine) is BoltzmannMachine or (type(machine) is RBM and not machine.deeper and not machine.real_valued):
        tensors = _flat(machine)
        version = VERSION  # which every release reads
        _build(tensors)  # never write what `load` would refuse
    else:
        tensors = outline.take_apart(machine)
        version = TREE_VERSION
        outline.put_together(tensors)
    metadata = {"format": FORMAT, "version": version, "sha256": _digest(tensors)}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def load(path: str | os.PathLike[str], *, like: EnergyModel | None = None) -> Any:
    """What `save` wrote. A damaged, foreign or newer file raises `io.FormatError`.

    Args:
        like: for a model from `energy_model`, or the result of training one: a model with the same function, and
            parameters of the same shapes. A file holds no code, so without it only the `parameters` can be used.

    >>> import numpy as np, jaxanneal as ja
    >>> model = ja.energy_model(lambda weights, x: weights @ x, np.array([1.0, 2.0]), 2)
    >>> ja.save("energy.safetensors", model)
    >>> float(ja.energy(ja.load("energy.safetensors", like=model), [1, 1]))
    3.0
    """
    if like is not None and not isinstance(like, EnergyModel):
        raise TypeError(f"like must be a model from energy_model, not {type(like).__name__}")
    Path(path).open("rb").close()  # safetensors' own errors do not name the file
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError("this is a safetensors file, but not a machine saved by jaxanneal")
            if (version := metadata.get("version", "")) not in _READ:
                raise ValueError(
                    f"it has format version {quote(version)}, and this release reads {VERSION} to {TREE_VERSION}; "
                    "upgrade jaxanneal to read a newer file"
                )
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
        if _digest(tensors) != metadata.get("sha256"):
            raise ValueError("it is damaged: the contents do not match their checksum")
        if version == VERSION:
            return _build(tensors)
        saved = outline.put_together(tensors, like)
        return from_version_2(saved) if version == "2" else saved
    except safetensors.SafetensorError as error:
        raise FormatError(f"{path}: it is damaged, or not a saved machine ({error})") from None
    except (ValueError, TypeError) as error:
        raise FormatError(f"{path}: {error}") from None


def _flat(machine: RBM | BoltzmannMachine) -> dict[str, np.ndarray]:
    """The arrays of a file of version 1."""
    own = {"centres": machine.centres} if isinstance(machine, RBM) else {"edges": machine.graph.edges}
    units = np.array([machine.inputs, machine.outputs, machine.hidden], np.int64)
    tensors = {"units": units, "couplings": machine.couplings, "biases": machine.biases, **own}
    return {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}


def _digest(tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode() + tensor.tobytes())
    return digest.hexdigest()


def _build(tensors: dict[str, np.ndarray]) -> Machine:
    """The machine in a file of version 1."""
    inputs, outputs, hidden = map(int, tensors.get("units", (0, 0, 0)))
    size = inputs + outputs + hidden
    restricted = "centres" in tensors
    count = len(tensors.get("edges", ()))
    own = (
        {"couplings": (outputs, hidden), "centres": (outputs,)}
        if restricted
        else {"couplings": (count,), "edges": (count, 2)}
    )
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    if (
        shapes != {"units": (3,), "biases": (size,), **own}
        or min(inputs, outputs - 1, hidden) < 0
        or (restricted and inputs)
    ):
        raise ValueError(f"the machine's arrays do not fit together: their shapes are {shapes}")
    values = {name: outline.on_device(tensor) for name, tensor in tensors.items()}
    if restricted:
        return RBM(values["couplings"], values["biases"], values["centres"], outputs, hidden)
    graph = Graph(tensors["edges"], size)
    if (graph.edges[:, 0] >= graph.edges[:, 1]).any():
        raise ValueError("each of the machine's edges must name its lower unit first")
    return BoltzmannMachine(values["couplings"], values["biases"], graph, inputs, outputs, hidden)
