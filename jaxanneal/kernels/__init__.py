"""Markov kernels: one sweep of many replicas at a given temperature."""

from jaxanneal.kernels.base import Kernel, State
from jaxanneal.kernels.choice import as_kernel
from jaxanneal.kernels.spin import SpinKernel, gibbs, metropolis

__all__ = ["Kernel", "SpinKernel", "State", "as_kernel", "gibbs", "metropolis"]
