"""Running a driver.

With concrete arguments, Python calls the chunks. So a run can be watched and interrupted, and its length is no part of
what is compiled. Under a trace, the same chunks run in a `lax.scan`.
"""

import contextlib
import time
from typing import Any, TypeVar

import jax
import numpy as np

from jaxanneal._runtime.arrays import Array, PyTree, as_count, is_inside_a_trace, is_traced
from jaxanneal._runtime.host import float_type, fold_in, to_device
from jaxanneal._runtime.processes import stopping_together
from jaxanneal._runtime.progress import open_bar
from jaxanneal._runtime.tracing.refusal import detached, without_gradient
from jaxanneal.drivers.checkpoint import Checkpoint, check_same_clamp
from jaxanneal.drivers.loop.driver import Driver, Paced, Start, Stop
from jaxanneal.drivers.loop.on_host import ConcreteRun
from jaxanneal.drivers.loop.programs import Plan, begin_run, finish_run, fixed_stages, scan_chunks
from jaxanneal.kernels.shared.binding import unbound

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
    name: str = "",
    earlier: Checkpoint | None = None,
) -> tuple[_Result, PyTree, Checkpoint]:
    """Sweep once at each temperature of `schedule`, or that many times, after the sweeps of any `earlier` checkpoint.

    Returns the result, the joined reports, and a checkpoint for the driver of that `name`.
    """
    driver = unbound(driver)
    first = 0 if earlier is None else earlier.sweeps
    end = as_count("the sweeps of the whole run", first + (schedule if isinstance(schedule, int) else len(schedule)))
    plan = Plan(first, max(driver.last_checkpoint(end), first), end)
    if earlier is not None:
        check_same_clamp(earlier, start.clamp)
        start = start._replace(kept=(earlier.own, earlier.shared))
    inputs = driver, start, np.zeros(0) if isinstance(schedule, int) else schedule
    if not is_traced(key, inputs) and not is_inside_a_trace():
        outputs, sweeps = _call_chunks(key, inputs, plan, descend, progress, stop)
    elif stop is not None:
        raise ValueError("stop needs concrete values, so it cannot be used under jit or vmap")
    else:
        outputs = _scan(key, detached(inputs), plan, descend, progress)
        outputs = without_gradient(outputs, inputs, at_once=driver.draws_samples) if is_traced(inputs) else outputs
        sweeps = plan.checkpoint
    result, reports, kept = outputs
    arrays = (tuple(jax.tree.leaves(part)) for part in (*kept, start.clamp))
    kind = str(jax.random.key_impl(key))
    checkpoint = Checkpoint(jax.random.key_data(key), kind, name, np.int32(sweeps), driver.spread.count, *arrays)
    return result, reports, checkpoint


def _call_chunks(
    key: jax.Array, inputs: PyTree, plan: Plan, descend: bool, progress: Any, stop: Stop | None
) -> tuple[PyTree, int]:
    """Returns the result, the reports and what is kept; and the sweep at which that was kept."""
    driver, start, schedule = inputs
    temperatures = np.asarray(schedule, float_type())
    steps = ConcreteRun(driver, key, start, descend, has_schedule=len(temperatures) > 0)
    pace = stop.seconds if isinstance(stop, Paced) and steps.reports_here else None
    paced = np.inf if pace is None else _FIRST_PACED_WORK / max(driver.kernel.work * driver.spread.count, 1)
    carry = steps.begin()
    reports = []
    done = plan.first
    kept = None
    with contextlib.ExitStack() as stack:
        bar = progress if hasattr(progress, "update") else None  # of a run that is made in segments
        if progress and bar is None:
            bar = stack.enter_context(open_bar(plan.end - plan.first))
        agree = stack.enter_context(stopping_together()) if driver.spread.spans_processes else bool
        while done < plan.end:
            if done == plan.checkpoint:
                kept = steps.kept(carry)
            count = int(min(max(paced, 1), plan.chunk_end(done, steps.length) - done))
            began = time.perf_counter()
            carry, report = steps.advance(carry, done, done + count, temperatures[done - plan.first :])
            if pace is not None:
                paced = count * pace / (time.perf_counter() - began)
            reports.append(report)
            done += count
            if bar is not None:
                bar.update(count)
            if agree(stop is not None and bool(stop(float(report.best_energy[-1])))):
                break
    kept = kept or steps.kept(carry)
    joined = jax.tree.map(lambda *leaves: np.concatenate(leaves), *reports)
    result, joined = to_device((steps.finish(carry, None if pace is None else stop), joined))
    return (result, joined, kept), min(done, plan.checkpoint)


def _scan(key: jax.Array, inputs: PyTree, plan: Plan, descend: bool, progress: bool) -> PyTree:
    driver, start, schedule = inputs
    driver, key, start = driver.spread.share((driver, key, start))
    carry = begin_run(driver, fold_in(key, 0), start)
    carry, reports, kept = scan_chunks(fixed_stages(driver), plan, progress, driver, fold_in(key, 1), carry, schedule)
    return finish_run(descend, driver, carry), reports, kept
