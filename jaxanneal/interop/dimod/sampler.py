"""`anneal` behind dimod's sampler interface."""

import functools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import dimod
import numpy as np

import jaxanneal as ja
from jaxanneal._runtime.arrays import as_count, as_key, check_choice
from jaxanneal._runtime.cache import caching
from jaxanneal._runtime.messages import warn
from jaxanneal.core.model import Model
from jaxanneal.families.spins.kernel import in_common_shape
from jaxanneal.interop.dimod import small_models
from jaxanneal.interop.dimod.batches import anneal_in_batches, anneal_labels, replicas_from
from jaxanneal.interop.dimod.betas import SHAPES, plan_betas
from jaxanneal.interop.dimod.constraints import from_poly
from jaxanneal.interop.dimod.models import from_bqm, from_dqm
from jaxanneal.interop.dimod.problems import as_problem
from jaxanneal.io.formats.programmes.draft import Programme
from jaxanneal.kernels import Kernel
from jaxanneal.kernels.temperatures import range_of
from jaxanneal.solving.rows.shortcuts import with_long_terms_tried


class AnnealingSampler(dimod.Sampler, dimod.PolySampler, dimod.Initialized):
    """Simulated annealing, in place of dwave-samplers' `SimulatedAnnealingSampler`.

    >>> from jaxanneal.interop.dimod import AnnealingSampler
    >>> AnnealingSampler().sample_ising({"a": 1}, {("a", "b"): 2}, num_reads=10).first.sample == {"a": -1, "b": 1}
    True
    """

    def __init__(self) -> None:
        plain = ["beta_range", "num_reads", "num_sweeps", "num_sweeps_per_beta", "beta_schedule", "seed"]
        plain += ["interrupt_function", "initial_states", "initial_states_generator", "randomize_order", "time_limit"]
        self._parameters: dict[str, list[str]] = {name: [] for name in [*plain, "proposal_acceptance_criteria"]}
        self._parameters["beta_schedule_type"] = ["beta_schedule_options"]
        self._properties = {"beta_schedule_options": SHAPES}

    @property
    def parameters(self) -> dict[str, list[str]]:
        return self._parameters

    @property
    def properties(self) -> dict[str, Any]:
        return self._properties

    @caching()
    def sample(  # type: ignore[override]
        self,
        bqm: dimod.BinaryQuadraticModel,
        beta_range: Any = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        interrupt_function: Callable[[], bool] | None = None,
        beta_schedule: Any = None,
        initial_states: Any = None,
        initial_states_generator: Any = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        time_limit: float | None = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Anneal `num_reads` times. An unknown option is named in a warning, as is usual in dimod.

        On the automatic range a read is the best state of its run, finished by descent. With another `beta_range` or a
        `beta_schedule` it is the last state, so that those options can sample.

        Args:
            beta_range: the first and last 1/T. By default from `schedules.temperature_range`.
            num_reads: by default one, or one for each initial state.
            num_sweeps: 1,000 by default. Each beta is held for `num_sweeps_per_beta` of them.
            beta_schedule_type: "geometric", "linear", or "custom" for the betas in `beta_schedule`.
            seed: any whole number from 0. By default it is drawn from `numpy.random`.
            interrupt_function: called after each batch of reads; True, or an exception, returns those made so far.
            initial_states: dimod samples. If they are too few, `initial_states_generator` is "random" to add
                random ones, "tile" to repeat them, or "none" to refuse.
            randomize_order: visit sites at random, and not in turn.
            proposal_acceptance_criteria: "Metropolis" or "Gibbs".
            time_limit: seconds in which `solve` finds one read, with the moves that keep any penalties. It replaces
                all the other options but `seed` and `initial_states`, from the best of which it starts.

        >>> import dimod
        >>> from jaxanneal.interop.dimod import AnnealingSampler
        >>> bqm = dimod.BQM({"red": -1, "green": -2}, {("red", "green"): 4}, 10, "BINARY")
        >>> float(AnnealingSampler().sample(bqm, num_reads=10, seed=0).first.energy)
        8.0
        """
        began = time.perf_counter_ns()
        self.remove_unknown_kwargs(**unknown)
        rule = str(proposal_acceptance_criteria).lower()
        check_choice("proposal_acceptance_criteria", rule, ("metropolis", "gibbs"))
        if interrupt_function is not None and not callable(interrupt_function):
            raise TypeError("interrupt_function must be a function of no arguments")
        seed = _as_seed(seed)
        model, labels = from_bqm(bqm)
        if time_limit is not None:
            _refuse_beside_a_time_limit(beta_range, num_reads, num_sweeps, beta_schedule, interrupt_function)
            found = ja.solve(seed, model, time_limit=time_limit, start=_as_rows(initial_states, labels))
            info: dict[str, Any] = {"penalties": found.penalties}
            return dimod.SampleSet.from_samples((found.best_state[None], labels), bqm.vartype, found.best_energy, info)
        if (
            initial_states is None
            and initial_states_generator == "random"
            and type(num_reads) in (int, type(None))
            and (num_reads is None or num_reads > 0)
        ):
            reads = np.random.default_rng(seed).choice(
                model.alphabet, (num_reads or 1, model.size)
            )  # far sooner than dimod
        else:
            parsed = self.parse_initial_states(bqm, initial_states, initial_states_generator, num_reads, seed % 2**32)
            columns = [parsed.initial_states.variables.index(label) for label in labels]
            reads = parsed.initial_states.record.sample[:, columns].astype(np.int8)

        scan = "random" if randomize_order else "systematic"
        small = small_models.SmallModel(model) if small_models.SmallModel.suits(model) else None
        kernel = functools.cache(lambda: in_common_shape(model, None, rule, scan))
        automatic = functools.cache(lambda: _beta_range(small or kernel()))
        betas, ends = plan_betas(
            beta_schedule_type, beta_range, beta_schedule, num_sweeps, num_sweeps_per_beta, automatic
        )
        prepared = time.perf_counter_ns()
        if reads.size and betas.size:
            search = beta_schedule is None and (beta_range is None or _is_automatic(automatic, ends))
            plain = (rule, scan, interrupt_function) == ("metropolis", "systematic", None)
            with np.errstate(divide="ignore"):
                temperatures = 1 / betas
            if small and plain and len(reads) <= small_models.MOST_READS and len(betas) <= small_models.MOST_SWEEPS:
                reads = small.anneal(seed, temperatures, reads, search)
            else:
                reads = anneal_in_batches(as_key(seed), kernel(), temperatures, reads, search, interrupt_function)
        sampled = time.perf_counter_ns()

        energies = (bqm if bqm.dtype == np.float64 else dimod.BQM(bqm, dtype=np.float64)).energies((reads, labels))
        timing = {"preprocessing_ns": prepared - began, "sampling_ns": sampled - prepared}
        timing["postprocessing_ns"] = time.perf_counter_ns() - sampled
        info = {"beta_range": ends, "beta_schedule_type": beta_schedule_type, "timing": timing}
        return dimod.SampleSet.from_samples((reads, labels), bqm.vartype, energies, info=info)

    @caching()
    def sample_dqm(
        self,
        dqm: dimod.DiscreteQuadraticModel,
        beta_range: Any = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        beta_schedule: Any = None,
        time_limit: float | None = None,
        initial_states: Any = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Anneal a discrete model by the heat bath. A variable may have up to 256 cases.

        Args:
            time_limit: seconds in which `solve` finds one read. It replaces all the other options but `seed`
                and `initial_states`.
            initial_states: dimod samples. By default each gives one read; more reads take them in turn.
            beta_range, num_reads, num_sweeps, seed: as for `sample`, like the other options.

        >>> import dimod
        >>> from jaxanneal.interop.dimod import AnnealingSampler
        >>> dqm = dimod.DQM()
        >>> dqm.set_quadratic_case(dqm.add_variable(2, "u"), 1, dqm.add_variable(3, "v"), 2, -4)
        >>> AnnealingSampler().sample_dqm(dqm).first.sample == {"u": 1, "v": 2}
        True
        """
        _warn_of_ignored("sample_dqm", unknown)
        model, labels = from_dqm(dqm)
        plan = (beta_schedule_type, beta_range, beta_schedule, num_sweeps, num_sweeps_per_beta)
        reads, info = _read(model, seed, time_limit, num_reads, plan, _as_rows(initial_states, labels))
        reads = reads.astype(np.int32)
        energies = dqm.energies((reads, labels)) if labels else np.full(len(reads), dqm.offset)
        return dimod.SampleSet.from_samples((reads, labels), "DISCRETE", energies, info=info)

    @caching()
    def sample_poly(
        self,
        polynomial: dimod.BinaryPolynomial,
        beta_range: Any = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        beta_schedule: Any = None,
        time_limit: float | None = None,
        initial_states: Any = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Anneal a polynomial of any degree, with no auxiliary variables. The options are those of `sample_dqm`.

        >>> import dimod
        >>> from jaxanneal.interop.dimod import AnnealingSampler
        >>> poly = dimod.BinaryPolynomial({"abc": -2, "a": 1}, "BINARY")
        >>> float(AnnealingSampler().sample_poly(poly).first.energy)
        -1.0
        """
        _warn_of_ignored("sample_poly", unknown)
        model, labels = from_poly(polynomial)
        plan = (beta_schedule_type, beta_range, beta_schedule, num_sweeps, num_sweeps_per_beta)
        reads, info = _read(model, seed, time_limit, num_reads, plan, _as_rows(initial_states, labels))
        if beta_range is None and beta_schedule is None:
            reads = np.array([with_long_terms_tried(model, read) for read in reads])
        energies = [*map(model.host_energy, reads)]
        return dimod.SampleSet.from_samples((reads, labels), polynomial.vartype, energies, info=info)

    @caching()
    def sample_cqm(
        self,
        cqm: dimod.ConstrainedQuadraticModel,
        time_limit: float | None = None,
        seed: int | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        initial_states: Any = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Solve a model with linear constraints. Its reads have `is_feasible` and `is_satisfied`.

        Args:
            time_limit: seconds in which `solve` finds one read. Without it, `solve` takes what the model needs.
            num_reads, num_sweeps: make that many independent runs of `anneal` instead, each of that length.
            seed: as for `sample`.
            initial_states: dimod samples to start from.

        >>> import dimod
        >>> from jaxanneal.interop.dimod import AnnealingSampler
        >>> cqm, (x, y) = dimod.CQM(), dimod.Binaries("xy")
        >>> cqm.set_objective(-2 * x - y)
        >>> _ = cqm.add_constraint(x + y <= 1)
        >>> best = AnnealingSampler().sample_cqm(cqm).first
        >>> best.sample == {"x": 1, "y": 0}, bool(best.is_feasible)
        (True, True)
        """
        _warn_of_ignored("sample_cqm", unknown)
        seed = _as_seed(seed)
        problem = cast(Programme, as_problem(cqm))
        programme, model = problem.minimised, problem.model
        starts = _as_rows(initial_states, programme.names)
        starts = None if starts is None else np.array([*map(problem.state_of, starts)])
        if num_reads is None:
            reads = ja.solve(seed, model, time_limit=time_limit, sweeps=num_sweeps, start=starts).best_state[None]
        elif time_limit is None:
            count = as_count("num_reads", num_reads)
            reads = ja.anneal(seed, model, sweeps=num_sweeps, **replicas_from(starts, count)).states[:count]
        else:
            raise ValueError("time_limit chooses the reads itself; give it or num_reads")
        values = programme.encoding.decode(reads)
        for read in np.flatnonzero(model.feasible(reads)):
            values[read] = programme.polished(values[read])
        return dimod.SampleSet.from_samples_cqm((values, list(programme.names)), cqm)


def _warn_of_ignored(method: str, options: dict[str, Any]) -> None:
    """dimod's own check would let through the options that only `sample` has."""
    for name in options:
        message = f"Ignoring unknown kwarg: {name!r}, which {method} does not have"
        warn(message, dimod.exceptions.SamplerUnknownArgWarning)


def _read(
    model: Model,
    seed: int | None,
    time_limit: float | None,
    num_reads: int | None,
    plan: tuple,
    starts: np.ndarray | None,
) -> tuple[np.ndarray, dict[str, Any]]:
    """The reads and the info of a heat bath along `plan`, the options of `plan_betas`, or of `solve`."""
    seed = _as_seed(seed)
    shape, beta_range, beta_schedule, num_sweeps, _ = plan
    if time_limit is not None:
        _refuse_beside_a_time_limit(beta_range, num_reads, num_sweeps, beta_schedule)
        return ja.solve(seed, model, time_limit=time_limit, start=starts).best_state[None], {}
    kernel = ja.gibbs(model)
    count = (1 if starts is None else len(starts)) if num_reads is None else as_count("num_reads", num_reads)
    automatic = functools.partial(_beta_range, kernel)
    betas, ends = plan_betas(*plan, automatic)  # type: ignore[call-arg]
    search = beta_schedule is None and (beta_range is None or _is_automatic(automatic, ends))
    return anneal_labels(seed, kernel, betas, count, search, starts), {"beta_range": ends, "beta_schedule_type": shape}


def _refuse_beside_a_time_limit(*options: Any) -> None:
    if any(option is not None for option in options):
        raise ValueError("time_limit chooses the reads, sweeps and betas itself; give it or them")


def _as_rows(samples: Any, labels: Sequence[Hashable]) -> np.ndarray | None:
    """dimod samples as an array whose columns are in the order of `labels`."""
    if samples is None:
        return None
    values, given = dimod.as_samples(samples)
    column = {label: place for place, label in enumerate(given)}
    if not len(values) or column.keys() != set(labels):
        raise ValueError("initial_states must have a value for each of the model's variables, and for no other")
    return values[:, [column[label] for label in labels]]


def _as_seed(seed: int | None) -> int:
    seed = np.random.randint(2**31) if seed is None else seed
    if not isinstance(seed, int | np.integer):
        raise TypeError(f"seed must be a whole number or None, not {seed!r}")
    if seed < 0:
        raise ValueError(f"a seed must be zero or positive, not {seed}")
    return int(seed)


def _is_automatic(automatic: Callable[[], tuple[float, float]], ends: list[float]) -> bool:
    """Whether a range is the one that an earlier call reported. It stops short of freezing, so it needs the descent."""
    return ends[0] < ends[1] and np.allclose(ends, automatic(), 1e-5, 0)


def _beta_range(problem: Kernel | small_models.SmallModel) -> tuple[float, float]:
    hot, cold = range_of(problem) if isinstance(problem, Kernel) else problem.temperature_range()
    return 1 / float(hot), 1 / float(cold)
