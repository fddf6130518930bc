"""Machines as safetensors files. docs/formats.md describes the layout."""

import hashlib
import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from jaxanneal._atomic import write_atomically
from jaxanneal.io.lines import FormatError, quote
from jaxanneal.learning.base import Machine, check_machine
from jaxanneal.learning.general import BoltzmannMachine
from jaxanneal.learning.restricted import RBM
from jaxanneal.models.graphs import Graph

FORMAT, VERSION = "jaxanneal.machine", "1"


def save(path: str | os.PathLike[str], machine: Machine) -> None:
    """Write `machine` to a safetensors file. A failure leaves any earlier file there as it was."""
    check_machine(machine)
    tensors = {
        "units": np.array([machine.inputs, machine.outputs, machine.hidden], np.int64),
        "couplings": np.ascontiguousarray(machine.couplings),
        "biases": np.ascontiguousarray(machine.biases),
    }
    if isinstance(machine, RBM):
        tensors["centres"] = np.ascontiguousarray(machine.centres)
    elif isinstance(machine, BoltzmannMachine):
        tensors["edges"] = machine.graph.edges
    for name in (name for name, tensor in tensors.items() if not np.isfinite(tensor).all()):
        raise ValueError(f"the machine's {name} contain NaN or inf, so it was not saved; train with a lower rate")
    _build(tensors)  # never write what `load` would refuse
    metadata = {"format": FORMAT, "version": VERSION, "sha256": _digest(tensors)}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def load(path: str | os.PathLike[str]) -> Machine:
    """The machine that `save` wrote. A damaged, foreign or newer file raises `io.FormatError`."""
    Path(path).open("rb").close()  # safetensors' own errors do not name the file
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError("this is a safetensors file, but not a machine saved by jaxanneal")
            if metadata.get("version") != VERSION:
                raise ValueError(
                    f"it has format version {quote(metadata.get('version', ''))}, and this release reads {VERSION}; "
                    "upgrade jaxanneal to read a newer file"
                )
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
        if _digest(tensors) != metadata.get("sha256"):
            raise ValueError("it is damaged: the contents do not match their checksum")
        return _build(tensors)
    except safetensors.SafetensorError as error:
        raise FormatError(f"{path}: it is damaged, or not a saved machine ({error})") from None
    except (ValueError, TypeError) as error:
        raise FormatError(f"{path}: {error}") from None


def _digest(tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode() + tensor.tobytes())
    return digest.hexdigest()


def _build(tensors: dict[str, np.ndarray]) -> Machine:
    inputs, outputs, hidden = map(int, tensors.get("units", (0, 0, 0)))
    size, restricted = inputs + outputs + hidden, "centres" in tensors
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
    # Float64 stays on the host, where JAX's 32-bit mode cannot round it.
    values = {name: tensor if tensor.dtype == np.float64 else jnp.asarray(tensor) for name, tensor in tensors.items()}
    if restricted:
        return RBM(values["couplings"], values["biases"], values["centres"], outputs, hidden)
    graph = Graph(tensors["edges"], size)
    if (graph.edges[:, 0] >= graph.edges[:, 1]).any():
        raise ValueError("each of the machine's edges must name its lower unit first")
    return BoltzmannMachine(values["couplings"], values["biases"], graph, inputs, outputs, hidden)
