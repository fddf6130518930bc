"""Exact answers for small models: ln Z, moments and ground states.

Every function works under `jit` and `vmap`; `log_z` and `moments` also work under `grad`.
A `clamp=(mask, values)` restricts them to the states that agree with it, and constraints to the feasible states.
If no state is left, `log_z` is -inf and the others raise an error. Under a trace, check `ja.feasible` of a ground
state instead.
"""

from jaxanneal.exact.enumeration import MAX_SITES, Moments, ground_state, log_z, moments

__all__ = ["MAX_SITES", "Moments", "ground_state", "log_z", "moments"]
