"""Writes api.md and the pages in reference/ from the docstrings: `python docs/make_api.py`."""

import ast
import dataclasses
import inspect
import itertools
import operator
import re
from pathlib import Path

import jaxanneal as ja

STRATEGY_NAMES = """Strategy default_strategy Plan Run Search SingleRun IndependentRuns Reheating Renormalisation
RunLengths Scouting TourBreeding FewerColours Multilevel Recombination default_recombination CompilationWarning"""
TOPICS = {
    "Solving": "solve Solution anneal_many Answers configure_cache",
    "Strategies and recombinations": " ".join(f"solving.{name}" for name in STRATEGY_NAMES.split()),
    "Models": "ising qubo maxcut potts factor_graph colouring polynomial clauses constrained independent_set partition "
    "quadratic_assignment tsp hopfield dense_memory energy_model energy feasible local_fields Model Ising Potts "
    "FactorGraph Polynomial Constrained IndependentSet Partition QuadraticAssignment TSP DenseMemory EnergyModel Graph "
    "graphs.lattice graphs.complete graphs.complement",
    "Kernels": "gibbs metropolis discrete_langevin swendsen_wang houdayer tour_moves hastings random_walk flip swap "
    "reverse insert general_gibbs lift cycle mix",
    "The kernel protocol": "kernels.Kernel kernels.Sizing kernels.Bookkeeping kernels.Searching "
    "kernels.Equilibrium kernels.Sharing "
    "kernels.State kernels.pytree kernels.static kernels.default_kernel",
    "Schedules": "schedules.geometric schedules.logarithmic schedules.linear schedules.automatic "
    "schedules.temperature_range",
    "Annealing": "anneal AnnealResult Trace bifurcate recombine configure_cpu",
    "Sampling": "sample Samples parallel_tempering TemperingResult population_anneal PopulationResult PopulationTrace "
    "ais AISResult",
    "Estimates": "estimate Estimate reweight Reweighted reweighting.Curves disorder_average "
    "time_to_solution TimeToSolution",
    "Exact answers": "exact.log_z exact.moments exact.Moments exact.ground_state exact.sample",
    "Observables": " ".join(
        f"observables.{name}"
        for name in (
            "magnetisation",
            "overlap",
            "Paired",
            "structure_factor",
            "specific_heat",
            "susceptibility",
            "binder_cumulant",
            "spin_glass_susceptibility",
            "binder_ratio",
            "correlation_length",
        )
    ),
    "Mean field and recall": "mean_field MeanFieldResult mean_field_anneal MeanFieldAnnealResult critical_temperature "
    "belief_propagation Beliefs recall overlaps",
    "Boltzmann machines": "boltzmann_machine BoltzmannMachine rbm RBM CategoricalRBM fit FitResult "
    "learning.History Exact Sampled MeanField gradient "
    "learning.init learning.step learning.TrainState predict marginals complete generate hidden_features "
    "log_likelihood "
    "estimate_log_likelihood LikelihoodEstimate",
    "Objectives and inverse problems": "Likelihood PseudoLikelihood pseudo_likelihood learning.Objective inverse_ising "
    "inverse_potts InverseResult sequence_weights",
    "Files": "io.read_fasta io.Alignment io.read io.read_problem io.Problem io.FormatError io.read_tour "
    "io.write_tour save load",
    "Plots": " ".join(f"plot.{name}" for name in ja.plot.__all__),
    "Other libraries": "interop.dimod.AnnealingSampler interop.dimod.AnnealingSampler.sample "
    "interop.dimod.AnnealingSampler.sample_dqm interop.dimod.from_bqm interop.dimod.from_dqm "
    "interop.dimod.AnnealingSampler.sample_cqm interop.dimod.AnnealingSampler.sample_poly interop.dimod.from_cqm "
    "interop.dimod.from_poly interop.dimod.to_bqm interop.networkx.from_networkx interop.sklearn.BernoulliRBM",
}


PROTOCOLS = (
    ja.kernels.Kernel,
    *ja.kernels.Kernel.__bases__,
    ja.solving.Strategy,
    ja.solving.Recombination,
    ja.Model,
    ja.learning.Objective,
)
MEMBERS = {
    ja.solving.Search: "seconds_left sweeps_in seconds_for offer recombine reason",
    ja.solving.Run: "best_first",
    ja.kernels.State: "keys",
    ja.io.Problem: "objective describe",
    ja.Ising: "matrix",
    ja.Potts: "matrix",
    ja.TSP: "matrix",
    ja.Partition: "sizes",
}


def signature(function):
    """As a user would call it, with the defaults and without the types."""
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(plain)))


def flags(cls):
    """The name, the default and the docstring of each class variable that has a docstring."""
    body = ast.parse(inspect.getsource(cls)).body[0].body
    for statement, after in itertools.pairwise(body):
        if isinstance(statement, ast.AnnAssign) and statement.value and isinstance(after, ast.Expr):
            yield f"{statement.target.id} = {ast.unparse(statement.value)}", after.value.value


def members(cls):
    """A list of the members that a subclass may define or a user may call."""
    found = list(flags(cls)) if cls in PROTOCOLS else []
    for name, member in vars(cls).items():
        is_own = isinstance(member, property) or getattr(member, "__name__", None) == name
        is_public = name[0] != "_" if cls in PROTOCOLS else name in MEMBERS.get(cls, "").split()
        if is_own and is_public and member.__doc__:
            found.append((name if isinstance(member, property) else name + signature(member), member.__doc__))
    return "\n".join(f"- `{name}`: {' '.join(text.split())}" for name, text in found)


def field_names(cls):
    names = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    return [*names, *getattr(cls, "_fields", ())]


def about_class(cls):
    """The paragraphs that its docstring lacks: its members, its default settings, and the fields that it inherits."""
    paragraphs = [f"Members:\n\n{listed}"] if (listed := members(cls)) else []
    if dataclasses.is_dataclass(cls) and cls.__module__.startswith("jaxanneal.solving.strategies"):
        plain = [field for field in dataclasses.fields(cls) if isinstance(field.default, int | float | tuple)]
        paragraphs.append("Defaults: " + ", ".join(f"`{field.name}={field.default}`" for field in plain) + ".")
    parent = cls.__base__
    if inherited := field_names(parent):
        paragraphs.append(f"It also has the fields of `{parent.__name__}`: {', '.join(f'`{n}`' for n in inherited)}.")
    return paragraphs


def look_up(name):
    return operator.attrgetter(name)(ja)


def entry(name):
    thing = look_up(name)
    text, prompt, example = inspect.getdoc(thing).partition("\n>>>")
    text = re.sub(r"^(Args|Attributes|Returns|Raises):$", r"\1:\n", text.strip(), flags=re.M)
    text = re.sub(r"^ {4}(\w[\w, ]*):", r"- `\1`:", text, flags=re.M)
    text = re.sub(r"^ {8}", "  ", text, flags=re.M)
    is_called = not inspect.isclass(thing) or name in ("Graph", "Exact", "Sampled", "MeanField", "Likelihood")
    paragraphs = [f"`{name}{signature(thing)}`", text] if is_called else [text, *about_class(thing)]
    return "\n\n".join([f"## {name}", *paragraphs, *[f"```pycon\n>>>{example}\n```"] * bool(prompt)])


def pages():
    """The text of each page, by its path under docs/."""
    index = [
        "# API reference",
        "Names are relative to `jaxanneal`. `docs/make_api.py` writes these pages from the docstrings.",
        "Later releases keep every name here, with its arguments and fields, and whatever the manual shows. "
        "A module path or a helper that no page mentions may change or go.",
    ]
    found = {}
    for topic, names in TOPICS.items():
        path = f"reference/{topic.lower().replace(' ', '-')}.md"
        found[path] = "\n\n".join([f"# {topic}", *map(entry, names.split())]) + "\n"
        index += [f"## {topic}", f"[{topic}]({path}): " + ", ".join(f"`{name}`" for name in names.split()) + "."]
    return {"api.md": "\n\n".join(index) + "\n", **found}


if __name__ == "__main__":
    for path, text in pages().items():
        (Path(__file__).parent / path).write_text(text, encoding="utf-8")
