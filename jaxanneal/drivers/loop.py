"""The outer loop of every driver: compiled chunks of sweeps.

With concrete arguments Python calls the chunks, so a run can be watched and interrupted, and its length is no part
of what is compiled. Under a trace the same chunks run in a `lax.scan`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxanneal._arrays import Array, PyTree, is_traced, namespace

Advance = Callable[..., tuple[PyTree, PyTree]]
"""`advance(settings, common, carry, begin, end, inputs) -> (carry, outputs)` makes the sweeps `begin` to `end`.

`settings` is static. `inputs` and `outputs` have one row per sweep, padded to the length of a chunk.
"""

_CHUNK_WORK = 2**27  # spin updates: about a twentieth of a second on two cores
_traced_bars: dict[int, Any] = {}


def chunk_length(work: int, replicas: int) -> int:
    """Sweeps in a chunk: at least 32, to spread its overhead, unless those would keep Ctrl-C waiting."""
    fitting = _CHUNK_WORK / max(work * replicas, 1)
    return int(np.clip(fitting, np.clip(16 * fitting, 1, 32), 1024))


def run_chunks(
    advance: Advance,
    settings: Any,
    common: PyTree,
    carry: PyTree,
    inputs: Array | None,
    *,
    sweeps: int,
    length: int,
    progress: bool,
    stop: Callable[[PyTree], bool] | None = None,
) -> tuple[PyTree, PyTree]:
    """Make `sweeps` sweeps in chunks of `length`, or fewer if `stop(outputs of a chunk)` says so."""
    begins = np.arange(0, sweeps, length, dtype=np.int32)
    ends = np.append(begins[1:], np.int32(sweeps))
    if inputs is not None:
        inputs = namespace(inputs).pad(inputs, (0, -sweeps % length), mode="edge").reshape(-1, length)
    if is_traced(common, carry, inputs):
        if stop is not None:
            raise ValueError("stop needs concrete values, so it cannot be used under jit or vmap")
        return _scan(advance, settings, sweeps, progress, common, carry, (begins, ends, inputs))

    parts, bar = [], _open_bar(sweeps) if progress else None
    try:
        for index, (begin, end) in enumerate(zip(begins, ends, strict=True)):
            carry, outputs = advance(settings, common, carry, begin, end, None if inputs is None else inputs[index])
            jax.block_until_ready(carry)
            parts.append(jax.tree.map(lambda leaf, count=end - begin: np.array(leaf)[:count], outputs))
            if bar is not None:
                bar.update(int(end - begin))
            if stop is not None and stop(parts[-1]):
                break
    finally:
        if bar is not None:
            bar.close()
    return carry, jax.device_put(jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts))


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _scan(
    advance: Advance, settings: Any, sweeps: int, progress: bool, common: PyTree, carry: PyTree, chunks: PyTree
) -> tuple[PyTree, PyTree]:
    def body(carry: PyTree, chunk: PyTree) -> tuple[PyTree, PyTree]:
        if progress:
            # The chunk's bounds are never batched, so there is one call and one bar under vmap.
            jax.debug.callback(report_progress, chunk[0], chunk[1], sweeps)
        return advance(settings, common, carry, *chunk)

    carry, outputs = lax.scan(body, carry, chunks)
    return carry, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:sweeps], outputs)


def _open_bar(total: int, unit: str = "sweep") -> Any:
    from tqdm.auto import tqdm  # slow to import in a notebook, and seldom needed

    return tqdm(total=total, unit=unit)


def report_progress(begin: Array, end: Array, sweeps: Array, unit: str = "sweep") -> None:
    """Move the bar of a compiled loop. For `jax.debug.callback`."""
    total = int(sweeps)
    if begin == 0:
        _traced_bars[total] = _open_bar(total, unit)
    if total in _traced_bars:
        _traced_bars[total].update(int(end) - int(begin))
        if end == total:
            _traced_bars.pop(total).close()
