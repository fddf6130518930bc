"""dwave-samplers' options for a schedule, which count in beta = 1/T."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxanneal._runtime.arrays import as_array, as_count, check_choice

SHAPES = ("linear", "geometric", "custom")
_SWEEPS = 1000


def plan_betas(
    shape: str, ends: Any, custom: Any, sweeps: Any, hold: Any, automatic: Callable[[], tuple[float, float]]
) -> tuple[np.ndarray, list[float]]:
    """One beta per sweep, and the two ends. `automatic()` gives those if the options do not."""
    check_choice("beta_schedule_type", shape, SHAPES)
    hold = as_count("num_sweeps_per_beta", hold)
    if ends is not None and (ends := _as_betas("beta_range", ends)).shape != (2,):
        raise ValueError("beta_range must be a pair: the first beta and the last")
    if (custom is None) == (shape == "custom"):
        raise ValueError("beta_schedule and beta_schedule_type='custom' go together; give both or neither")
    if custom is not None:
        betas = _as_betas("beta_schedule", custom)
        if sweeps not in (None, len(betas) * hold):
            raise ValueError(f"num_sweeps is {sweeps}, but beta_schedule makes {len(betas) * hold}; leave it out")
        found = [*betas[:1].tolist(), *betas[-1:].tolist()]
        if ends is not None and ends.tolist() != found:
            raise ValueError(f"beta_range is {ends.tolist()}, but beta_schedule has the ends {found}; leave it out")
        return np.repeat(betas, hold), found

    steps, left = divmod(as_count("num_sweeps", _SWEEPS if sweeps is None else sweeps, 0), hold)
    if left:
        raise ValueError(f"num_sweeps must be a multiple of num_sweeps_per_beta, which is {hold}")
    first, last = automatic() if ends is None else ends.tolist()
    if steps == 1:
        return np.full(hold, last), [first, last]
    if np.isinf([first, last]).any() or (shape == "geometric" and not min(first, last) > 0):
        raise ValueError(f"a {shape} schedule cannot run from {first} to {last}; change beta_range, or use 'custom'")
    return np.repeat((np.geomspace if shape == "geometric" else np.linspace)(first, last, steps), hold), [first, last]


def _as_betas(name: str, values: Any) -> np.ndarray:
    betas = np.asarray(as_array(name, values), float)
    if betas.ndim != 1 or not (betas >= 0).all():
        raise ValueError(f"{name} must be a list of inverse temperatures, none of them negative or NaN")
    return betas
