"""Exact answers: ln Z, moments, ground states and independent draws.

A model with up to 2^30 states can be enumerated. A larger one is summed by variable elimination, if its terms are local
and its graph is narrow enough, as a tree or a strip is. Start reading in `answers`, which chooses between the two.

Every function works under `jit` and `vmap`; `log_z` and `moments` also work under `grad`.
A `clamp=(mask, values)` restricts them to the states that agree with it, and constraints to the feasible states.
If no state is left, `log_z` is -inf and the others raise an error. Under a trace, check `ja.feasible` of a ground
state instead.
"""

from jaxanneal.exact.answers import ground_state, log_z, moments, sample
from jaxanneal.exact.enumeration import MAX_SITES, Moments

__all__ = ["MAX_SITES", "Moments", "ground_state", "log_z", "moments", "sample"]
