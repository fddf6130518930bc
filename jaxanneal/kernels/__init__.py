"""Markov kernels: one sweep of many replicas at a given temperature."""

from jaxanneal._arrays import pytree, static
from jaxanneal.kernels import constrained as constrained  # it registers its kernels
from jaxanneal.kernels.base import Kernel, State
from jaxanneal.kernels.choice import as_kernel, default_kernel
from jaxanneal.kernels.labels import LabelKernel
from jaxanneal.kernels.spin import SpinKernel, gibbs, metropolis

__all__ = [
    "Kernel",
    "LabelKernel",
    "SpinKernel",
    "State",
    "as_kernel",
    "default_kernel",
    "gibbs",
    "metropolis",
    "pytree",
    "static",
]
