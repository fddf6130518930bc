"""Running a driver.

With concrete arguments, Python calls the chunks. So a run can be watched and interrupted, and its length is no part of
what is compiled. Under a trace, the same chunks run in a `lax.scan`.
"""

import contextlib
import time
from typing import Any, TypeVar

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree, is_inside_a_trace, is_traced, namespace
from jaxanneal._runtime.host import float_type, fold_in, to_device
from jaxanneal._runtime.progress import open_bar
from jaxanneal.drivers.gradients.refusal import detached, without_gradient
from jaxanneal.drivers.loop.driver import Driver, Paced, Start, Stop
from jaxanneal.drivers.loop.on_host import ConcreteRun
from jaxanneal.drivers.loop.programs import begin_run, finish_run, fixed_stages, scan_chunks
from jaxanneal.kernels.binding import unbound

_Result = TypeVar("_Result")
_FIRST_PACED_WORK = 2**24  # spin updates in the first chunk of a paced run, whose time sizes the next


def run(
    key: jax.Array,
    driver: Driver[_Result],
    start: Start,
    schedule: Array | int,
    *,
    descend: bool = False,
    progress: bool = False,
    stop: Stop | None = None,
) -> tuple[_Result, PyTree]:
    """Sweep once at each temperature of `schedule`, or that many times. Returns the result and the joined reports."""
    driver = unbound(driver)
    inputs = driver, start, schedule
    if not is_traced(key, inputs) and not is_inside_a_trace():
        return _call_chunks(key, driver, start, schedule, descend, progress, stop)
    if stop is not None:
        raise ValueError("stop needs concrete values, so it cannot be used under jit or vmap")
    driver, start, schedule = detached(inputs)
    outputs = _scan(key, driver, start, schedule, descend, progress)
    return without_gradient(outputs, inputs, at_once=driver.draws_samples) if is_traced(inputs) else outputs


def _call_chunks(
    key: jax.Array, driver: Driver, start: Start, schedule: Array | int, descend: bool, progress: Any, stop: Stop | None
) -> tuple[Any, PyTree]:
    sweeps = schedule if isinstance(schedule, int) else len(schedule)
    temperatures = np.asarray(() if isinstance(schedule, int) else schedule, float_type())
    steps = ConcreteRun(driver, key, start, descend, has_schedule=len(temperatures) > 0)
    pace = stop.seconds if isinstance(stop, Paced) and steps.reports_here else None
    length = steps.length if pace is None else _FIRST_PACED_WORK / max(driver.kernel.work * driver.spread.count, 1)
    carry = steps.begin()
    reports = []
    done = 0
    shared_bar = progress if hasattr(progress, "update") else None  # of a run that is made in segments
    with open_bar(sweeps) if progress and shared_bar is None else contextlib.nullcontext(shared_bar) as bar:
        while done < sweeps:
            count = min(max(int(length), 1), steps.length, sweeps - done)
            began = time.perf_counter()
            carry, report = steps.advance(carry, done, done + count, temperatures)
            if pace is not None:
                length = count * pace / (time.perf_counter() - began)
            reports.append(report)
            done += count
            if bar is not None:
                bar.update(count)
            if stop is not None and stop(float(report.best_energy[-1])):
                break
    joined = jax.tree.map(lambda *leaves: np.concatenate(leaves), *reports)
    return to_device((steps.finish(carry, None if pace is None else stop), joined))


def _scan(
    key: jax.Array, driver: Driver, start: Start, schedule: Array | int, descend: bool, progress: bool
) -> tuple[Any, PyTree]:
    stages = fixed_stages(driver)
    sweeps = schedule if isinstance(schedule, int) else len(schedule)
    length = stages[0] * stages[1] if stages else driver.length
    begins = np.arange(0, sweeps, length, dtype=np.int32)
    ends = np.minimum(begins, sweeps - length) + length
    temperatures = np.zeros((len(begins), 0))
    if not isinstance(schedule, int):
        xp = namespace(schedule)
        temperatures = xp.concatenate([schedule, xp.full(-sweeps % length, schedule[-1])]).reshape(-1, length)
    driver, key, start = driver.spread.share((driver, key, start))
    carry = begin_run(driver, fold_in(key, 0), start)
    carry, reports = scan_chunks(stages, sweeps, progress, driver, fold_in(key, 1), carry, (begins, ends, temperatures))
    return finish_run(descend, driver, carry), reports
