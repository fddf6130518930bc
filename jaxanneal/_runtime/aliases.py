"""Module paths of earlier releases, and the modules that hold their contents now.

When you move a module, add a row to `MOVED`. Programs and pickles that name the old path then keep working.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_PREFIX = "jaxanneal."

MOVED = {
    "_arrays": "_runtime.arrays _runtime.pytrees",
    "_atomic": "_runtime.atomic",
    "_cache": "_runtime.compiling.cache",
    "_control": "_runtime.tracing.control",
    "_crossover": "solving.recombination.tours",
    "_extras": "_runtime.extras",
    "_jit": "_runtime.compiling.jit",
    "_patches": "solving.recombination.labels",
    "cli.methods": "solving.methods",
    "cli.search": "solving.search",
    "cli.strategies": "solving.strategies.reheating",
    "devices": "_runtime.devices",
    "drivers.covariance": "drivers.gradients.covariance",
    "drivers.gradients": "_runtime.tracing.refusal",
    "drivers.progress": "_runtime.progress",
    "estimates": "analysis.estimates",
    "exact.enumeration": "exact",
    "interop.dimod.brief": "interop.dimod.small_models",
    "io.arrays": "io.formats.matrix_market io.formats.npy",
    "io.binary": "io.formats.qubo io.formats.dimacs_graphs",
    "io.cities": "io.tables.cities",
    "io.clauses": "io.formats.cnf",
    "io.edges": "io.tables.edges",
    "io.fasta": "io.formats.fasta",
    "io.headings": "io.tables.headings",
    "io.machines": "io.saving.files",
    "io.matrices": "io.tables.matrices",
    "io.programmes": "io.formats.programmes.draft",
    "io.sheets": "io.tables.sheets",
    "io.tables": "io.tables.detection",
    "io.trees": "io.saving.outline",
    "io.tsplib": "io.formats.tsplib",
    "kernels.barriers": "kernels.shared.move_costs",
    "kernels.chain": "kernels.custom.chain",
    "kernels.conditional": "kernels.custom.conditional",
    "kernels.constrained": "kernels.rows.constrained",
    "kernels.functions": "kernels.custom.functions",
    "kernels.hastings": "kernels.custom.hastings",
    "kernels.packed": "sweeps.spins.byte_loop",
    "kernels.penalties": "kernels.rows.penalties",
    "kernels.proposals": "kernels.custom.proposals",
    "kernels.rows": "kernels.rows.products",
    "learning.base": "learning.machines.boltzmann learning.phases.base",
    "learning.batches": "learning.training.batches",
    "learning.cooling": "learning.statistics.cooling",
    "learning.enumeration": "learning.statistics.enumeration",
    "learning.evidence": "learning.objectives.estimated_likelihood",
    "learning.general": "learning.machines.general",
    "learning.inverse": "learning.inverse.couplings",
    "learning.layers": "learning.phases.layers",
    "learning.likelihood": "learning.objectives.likelihood learning.machines.base",
    "learning.marginal": "learning.phases.ais_path",
    "learning.objectives": "learning.objectives.base",
    "learning.optimizers": "learning.training.optimizers",
    "learning.pairs": "learning.machines.pairs",
    "learning.pairwise": "learning.phases.pairwise",
    "learning.proximal": "learning.inverse.proximal",
    "learning.pseudo": "learning.objectives.pseudo_likelihood",
    "learning.refining": "learning.machines.visible",
    "learning.regressions": "learning.inverse.regressions",
    "learning.renewal": "learning.statistics.renewal",
    "learning.restricted": "learning.machines.restricted",
    "learning.results": "learning.training.results",
    "learning.rule": "learning.training.step",
    "learning.runs": "learning.training.loop",
    "learning.sequences": "learning.inverse.sequences",
    "learning.settling": "learning.training.convergence",
    "learning.shuffling": "learning.training.shuffling",
    "learning.statistics": "learning.statistics.moments",
    "learning.training": "learning.training.trainer",
    "learning.units": "learning.phases.units",
    "learning.wiring": "learning.phases.wiring",
    "models.clauses": "models.rows.clauses",
    "models.constraints": "models.rows.constraints",
    "models.integers": "models.rows.integers",
    "models.limits": "models.rows.limits",
    "models.polynomials": "models.rows.polynomials",
    "models.rows": "models.rows.matrix",
    "observables": "analysis.observables",
    "recombination": "solving.recombination.base",
    "reduction": "solving.reduction",
    "reweighting": "analysis.reweighting",
    "solving.batches": "solving.many_models",
    "solving.blocks": "solving.strategies.renormalisation",
    "solving.colours": "solving.strategies.fewest_colours",
    "solving.focus": "solving.strategies.scouting",
    "solving.shapes": "solving.presolve",
    "solving.strategies": "solving.strategies.reheating",
    "solving.tours": "solving.strategies.tour_breeding",
    "sweeps.abreast": "sweeps.permutations.batched_tours",
    "sweeps.base": "sweeps.spins.base sweeps.reading sweeps.sites",
    "sweeps.bits": "sweeps.spins.bit_counts",
    "sweeps.cities": "sweeps.permutations.cities",
    "sweeps.coloured": "sweeps.spins.colour_blocks",
    "sweeps.colours": "sweeps.labels.colouring",
    "sweeps.dense": "sweeps.spins.panels",
    "sweeps.labels": "sweeps.labels.layout",
    "sweeps.layout": "sweeps.spins.layout sweeps.numbering",
    "sweeps.links": "sweeps.labels.building",
    "sweeps.moves": "sweeps.permutations.tour_moves",
    "sweeps.narrow": "sweeps.spins.byte_loop",
    "sweeps.packed": "sweeps.spins.byte_loop",
    "sweeps.rules": "sweeps.spins.rules",
    "sweeps.sparse": "sweeps.spins.sparse",
    "sweeps.tours": "sweeps.permutations.tour_loop",
    "sweeps.unrolled": "sweeps.spins.unrolled_panels",
}
"""Each old path and its new homes, relative to `jaxanneal`. The homes are searched in order."""


def moved_names(old_path: str) -> Callable[[str], Any]:
    """A module's `__getattr__` that finds each name in the new homes of `old_path`.

    A package that has taken over the path of a module sets `__getattr__ = moved_names(__name__)`.
    """

    def find(name: str) -> Any:
        homes = MOVED[old_path.removeprefix(_PREFIX)].split()
        if name == "__all__":
            return [each for home in homes for each in vars(_load(home)) if not each.startswith("_")]
        if not name.startswith("__") and not _is_submodule(old_path, name):
            for home in homes:
                if hasattr(_load(home), name):
                    return getattr(_load(home), name)
        raise AttributeError(f"module {old_path!r} has no attribute {name!r}")

    return find


def _load(home: str) -> ModuleType:
    return importlib.import_module(_PREFIX + home)


def _is_submodule(package: str, name: str) -> bool:
    """`from package import submodule` asks `__getattr__` first. Loading the homes then could be a circular import."""
    return hasattr(sys.modules[package], "__path__") and find_spec(f"{package}.{name}") is not None


class _OldPaths:
    """Imports an old path as a module that forwards to its new homes. It is asked only if no file has that path."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in MOVED:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved_names(module.__name__)


def install() -> None:
    sys.meta_path.append(_OldPaths())
