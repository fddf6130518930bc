"""A run with concrete arguments. It takes its start, its reports and its end in NumPy, as far as its kernel can.

Energies and the descent of spins still need a loop over the sites. The chunk's program does those too: a chunk of no
sweeps refreshes the energies, and sweeps at T = 0 are a descent.
"""

import dataclasses
from typing import Any, cast

import jax
import numpy as np

from jaxanneal._runtime.arrays import PyTree
from jaxanneal._runtime.compiling.memo import remembered
from jaxanneal._runtime.host import MOST_ENTRIES, extended, float_type, fold_in, fold_words, frozen, host_key, to_host
from jaxanneal.drivers.loop.driver import Carry, Chains, Driver, Start, Stop
from jaxanneal.drivers.loop.programs import begin_run, collect_kept, finish_run, fixed_stages, run_chunk
from jaxanneal.kernels.shared.host import can_on_host
from jaxanneal.kernels.sites import DESCENT_SWEEPS
from jaxanneal.kernels.state import State

_FIRST_DESCENT = 2  # sweeps; the best states of a cold run are seldom further than one from a local minimum
_MOST_BLANK = 2**24  # entries in the empty records that the host may make and copy to the devices


class ConcreteRun:
    """The three steps of one run. Each is taken on the host if it can be, and is otherwise compiled."""

    def __init__(self, driver: Driver, key: jax.Array, start: Start, descend: bool, has_schedule: bool) -> None:
        kernel = driver.kernel
        replicas = driver.spread.count
        words = host_key(key)
        self.start = start
        self.descend = descend
        self.stages = fixed_stages(driver)
        self.reports_here = driver.spread.hardware.cpu and vars(type(driver)).get("works_on_host", False)
        self.reports_here &= not driver.spread.spans_processes

        def can(step: str) -> bool:
            return self.reports_here and can_on_host(kernel, step, replicas)

        recorded = getattr(driver, "samples", 0) * kernel.size * replicas if can("positions") else 0
        self.descends_by_sweeps = has_schedule and can("descend by sweeps")
        self.starts_here = can("place") and words is not None and recorded <= _MOST_BLANK
        self.starts_here &= start.record is None and start.kept is None
        self.ends_here = can("positions") and recorded <= MOST_ENTRIES
        self.ends_here &= not descend or self.descends_by_sweeps or can("descend")
        self.is_padded = self.starts_here and self.ends_here and driver.may_pad and can("pad")

        self.hosted: Any = None  # the driver in NumPy
        if self.reports_here:
            on_host = dataclasses.replace(driver.spread, on_host=True)
            self.hosted = to_host(dataclasses.replace(driver, spread=on_host))
        if self.is_padded:
            driver = dataclasses.replace(driver, kernel=_padded(self.hosted.kernel))
        self.length = self.stages[0] * self.stages[1] if self.stages else driver.length
        self.no_temperatures = np.zeros(self.length if has_schedule else 0, float_type())
        self.padded_kernel: Any = driver.kernel
        self.start_key: Any = fold_words(words, 0) if self.starts_here and words is not None else fold_in(key, 0)
        self.driver, self.key = driver.spread.share(
            (driver, fold_in(key, 1) if words is None else fold_words(words, 1))
        )

    def begin(self) -> Carry:
        if not self.starts_here:
            return begin_run(self.driver, *self.driver.spread.share((self.start_key, self.start)))
        hosted = self.hosted
        spread = hosted.spread
        start = to_host(self.start)
        state = spread.pad(hosted.kernel.place(self.start_key, spread.count, start.states, start.clamp))
        state = state.replace(stream=spread.streams())
        if self.is_padded:
            state = hosted.kernel.with_idle_sites(state, self.padded_kernel.size)
            hosted = dataclasses.replace(hosted, kernel=self.padded_kernel)
        chains, records, shared = hosted.begin(state, None)
        (chains, records), shared = spread.distribute((chains, records), shared)
        carry = Carry(chains, records, shared)
        if chains.best is None:  # then no running energy decides anything
            return carry
        carry = self._chunk(carry, 0, 0, self.no_temperatures)[0]
        state, best, own = carry.chains
        assert best is not None
        energies = spread.distribute(np.array(state.energy))[0]
        return carry._replace(chains=Chains(state, best.replace(energy=energies), own))

    def advance(self, carry: Carry, begin: int, end: int, schedule: np.ndarray) -> tuple[Carry, PyTree]:
        """Make the sweeps from `begin` up to `end`, and wait for them. Returns the carry and their report.

        `schedule` has the temperatures from `begin` on, if the driver takes any.
        """
        temperatures = self.no_temperatures
        if len(schedule):
            temperatures = extended(schedule[: self.length], self.length, schedule[-1])
        carry, report = self._chunk(carry, begin, end, temperatures)
        carry.chains.state.energy.block_until_ready()
        if self.reports_here:
            report = self.hosted.report(carry, temperatures[: end - begin])
        return carry, jax.tree.map(lambda leaf: np.asarray(leaf)[: end - begin].copy(), report)

    def kept(self, carry: Carry) -> tuple[PyTree, PyTree]:
        """What the driver keeps for a checkpoint, on the host."""
        if self.driver.spread.spans_processes:
            return _fetch(collect_kept(self.driver, carry))
        if self.is_padded and self.driver.kept(carry)[0] is not None:
            carry = self._without_idle_sites(_fetch(carry._replace(records=None)))
        own, shared = _fetch(self.driver.kept(carry))
        return jax.tree.map(lambda leaf: leaf[..., : self.driver.spread.count], own), shared

    def finish(self, carry: Carry, stop: Stop | None) -> PyTree:
        """The driver's result. A descent by sweeps ends early if `stop` says so."""
        if not self.ends_here:
            return finish_run(self.descend, self.driver, carry)
        ended = _fetch(carry)
        if ended.chains.best is not None:
            ended = ended._replace(chains=ended.chains._replace(best=self._polished(carry, ended.chains.best, stop)))
        return self.hosted.finish(self._without_idle_sites(ended) if self.is_padded else ended, self.descend)

    def _polished(self, carry: Carry, best: State, stop: Stop | None) -> State:
        """The best states after any descent, with fresh energies. They take the place of the states in the chunks."""
        state, best_on_devices, own = carry.chains
        if self.descend and not self.descends_by_sweeps:
            kernel = self.padded_kernel if self.is_padded else self.hosted.kernel
            best_on_devices = self.hosted.spread.distribute(kernel.descend_on_host(best))[0]
        assert best_on_devices is not None
        carry = carry._replace(chains=Chains(best_on_devices, state, own))
        if not (self.descend and self.descends_by_sweeps):
            return _fetch(self._chunk(carry, 0, 0, self.no_temperatures)[0].chains.state)
        made = 0
        while made < DESCENT_SWEEPS:
            sweeps = min(_FIRST_DESCENT if stop else max(made, _FIRST_DESCENT), self.length)
            carry, trace = self.advance(carry, 0, sweeps, self.no_temperatures)
            made += sweeps
            if not trace.acceptance[-1] or (stop and stop(float(trace.best_energy[-1]))):
                break
        return _fetch(carry.chains.state)

    def _without_idle_sites(self, carry: Carry) -> Carry:
        size = self.hosted.kernel.size
        state, best = (each and each.replace(position=each.position[:size]) for each in carry.chains[:2])
        records = carry.records and (carry.records[0][:, :size], carry.records[1])
        return Carry(carry.chains._replace(state=cast(State, state), best=best), records, carry.shared)

    def _chunk(self, carry: Carry, begin: int, end: int, temperatures: np.ndarray) -> tuple[Carry, PyTree]:
        span = np.array(begin, np.int32), np.array(end, np.int32)
        return run_chunk(self.stages, not self.reports_here, self.driver, self.key, carry, *span, temperatures)


def _fetch(tree: PyTree) -> PyTree:
    """Copies on the host. A view would keep the devices from reusing the memory."""
    return jax.tree.map(np.array, tree)


@remembered
def _padded(kernel: Any) -> Any:
    return frozen(kernel.padded())
