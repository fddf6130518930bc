"""LP and MPS files as modelling tools write them."""

import itertools
import warnings

import dimod
import highspy
import numpy as np
import pulp
import pyomo.environ as pyomo
import pytest

import jaxanneal as ja

BAG = """NAME bag
{sense}ROWS
 N  gain
 L  cap
COLUMNS
    M  'MARKER' 'INTORG'
    a  gain  6  cap  3
    b  gain  5  cap  2
    d  gain  4  cap  2
    M  'MARKER' 'INTEND'
RHS
    RHS  cap  4
BOUNDS
 BV BND a
 BV BND b
 BV BND d
ENDATA
"""
PLAIN = BAG.format(sense="")
LARGEST = BAG.format(sense="OBJSENSE\n MAX\n")
IN_FIXED_COLUMNS = """NAME          with spaces
ROWS
 N  the cost
 G  row one
COLUMNS
    M         'MARKER'                 'INTORG'
    my x      the cost           2.0   row one            1.0
    M         'MARKER'                 'INTEND'
RHS
              row one            3.0
BOUNDS
 UP my set    my x               9.0
ENDATA
"""


def lp(objective, rows="", rest=""):
    return f"{objective}\nSubject To\n{rows}\n{rest}\nEnd\n"


@pytest.mark.parametrize(
    ("name", "text", "best"),
    [
        ("a.mps", "*SENSE:Maximize\n" + PLAIN, 9),
        ("a.mps", "*SENSE:Maximize\n" + PLAIN.replace("gain  5", "gain  5.000000000000e+00"), 9),
        (
            "a.mps",
            "*SENSE:Maximize\n" + PLAIN.replace("gain  ", "gain  -").replace("cap  4", "cap  4.000000000000e0"),
            9,
        ),
        ("a.mps", BAG.format(sense="OBJSENSE MAXIMIZE\n"), 9),
        ("a.mps", BAG.format(sense="OBJSENSE\nMAX\n"), 9),
        ("a.txt", "OBJSENSE\n    maximise\n" + PLAIN, 9),
        ("a.mps", LARGEST.replace(" b ", " name ").replace("BND b", "BND name"), 9),
        ("a.mps", LARGEST.replace(" b ", " RHS ").replace("BND b", "BND RHS").replace("\n    ", "\n"), 9),
        (
            "a.mps",
            PLAIN.replace("ROWS", "OBJNAME\n other\nROWS\n N first").replace("gain", "other").replace(" 5", " -5"),
            -5,
        ),
        ("a.mps", LARGEST + "NAME bag\nQUADOBJ\n b d 2\nENDATA\n", 11),
        ("a.mps", LARGEST.replace("ENDATA", "QMATRIX\n b d 2\n d b 2\n b b 2\nENDATA"), 12),
        (
            "a.mps",
            LARGEST.replace("COLUMNS", "LAZYCONS\n L late\nCOLUMNS").replace("b  gain  5", "b late 1\n b gain 5"),
            6,
        ),
        ("a.mps", LARGEST.replace("RHS  cap  4", "cap 4 gain -1.5D1"), 24),
        ("a.mps", PLAIN.replace("BOUNDS", "RANGES\n R cap 1\nBOUNDS"), 6),
        ("a.mps", IN_FIXED_COLUMNS, 6),
        ("a.lp", lp("Maximize\n 5 a + 4 b + 7 Constant", "a + b <= 1", "Bounds\n Constant = 1\nBinaries\n a b"), 12),
        ("a.lp", lp("max\no: +7 ONE -1 x", "c: +1 ONE = 1", "binary\n x"), 7),
        ("a.lp", lp("Maximize\n 5 x[0] + 4 y[a,-1] + [ 2 x[0] * y[a,-1]]/2", "", "Binaries\n x[0] y[a,-1]"), 10),
        ("a.lp", lp("Maximize\nOBJ: 3 u + 4 v", "_C1: 2 u + 3 v <= 13", "Generals\nu\nv"), 19),
        ("a.lp", lp("Minimize\n 3 u + 4 v", "2 u + 3 v >= 13", "Generals\nu\nv"), 18),
        ("a.lp", lp("Minimize\n - 6 x + [ 2 x ^ 2 ] / 2", "", "Bounds\n x free\nGeneral\n x"), -9),
        ("a.lp", lp("Maximize\n x + x", "c: x + 2 x + 1 <= 11", "Generals\n x"), 6),
        (
            "a.lp",
            lp("Maximize\n x", "-2 <= x - 3 <= 6\nLazy Constraints\n l: x <= 4", "Generals\n x\nSemi-Continuous"),
            4,
        ),
        ("a.lp", lp("Maximize\nOBJ: bin + 2 end", "c: end + bin <= 3", "Bounds\n end <= 2\nGenerals\nend\nbin"), 5),
        ("a.lp", lp("Minimize\n 1e21 x", "x >= 1", "Binary\n x"), 10**21),
        ("a.lp", lp("Minimize\n 2 x + y", "x + y <= 9", "Bounds\n x = 3\n y = 0.5\nGeneral\n x"), 6.5),
        ("a.lp", lp("Minimize\n 2 y", "", "Bounds\n y = 4"), 8),
        ("a.lp", lp("Max x", "0.1 x <= 10000000.1", "Bounds\n 1e8 <= x <= 100000008\nGeneral x"), 100000001),
        pytest.param(
            "a.lp",
            lp("Minimize\n - 6 x + [ 2 x ^ 2 ] / 2", "", "Bounds\n -1e9 <= x <= 1e9\nGeneral\n x"),
            -9,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_optimum_of_a_file(tmp_path, name, text, best):
    (tmp_path / name).write_text(text)
    found = ja.solve(0, tmp_path / name)
    assert found.feasible and found.objective == best


def test_names_with_brackets_are_kept(tmp_path):
    (tmp_path / "a.lp").write_text(lp("Maximize\n x[0] + y[a,1] + z(2)", "", "Binaries\n x[0] y[a,1] z(2)"))
    assert ja.io.read_problem(tmp_path / "a.lp").names == ("x[0]", "y[a,1]", "z(2)")


@pytest.mark.parametrize("name", ["p0033.mps", "lseu.mps", "stein45.mps", "harp2.mps.gz"])
def test_public_files_and_their_lp_forms_agree_with_highs(data, tmp_path, name):
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(data / "miplib" / name))
    theirs = highs.getLp()
    renamed = [f"x{column}" for column in range(theirs.num_col_)]  # in an LP file, a name cannot start with a digit
    for column, new in enumerate(renamed):
        highs.passColName(column, new)
    for row in range(theirs.num_row_):
        highs.passRowName(row, f"r{row}")
    highs.writeModel(str(tmp_path / "a.lp"))
    for path, names in (data / "miplib" / name, theirs.col_names_), (tmp_path / "a.lp", renamed):
        ours = ja.io.read_problem(path).minimised
        order = [*map(ours.names.index, names)]
        np.testing.assert_allclose(ours.costs[order], theirs.col_cost_, 1e-14)
        np.testing.assert_allclose(
            ours.A[:, order].tocsc().sum(0),
            np.add.reduceat(theirs.a_matrix_.value_, theirs.a_matrix_.start_[:-1]),
            1e-12,
        )
        np.testing.assert_allclose([ours.row_lower, ours.row_upper], [theirs.row_lower_, theirs.row_upper_], 1e-14)


class Random:
    """A small programme: two binary and two integer variables, and one row of each kind."""

    def __init__(self, seed, quadratic):
        random = np.random.default_rng(seed)
        self.bounds = [(0, 1), (0, 1), *((low, low + 2) for low in random.integers(-3, 2, 2).tolist())]
        self.costs = (random.choice([-1, 1], 4) * random.integers(1, 40, 4) / 10).tolist()
        self.products = (random.integers(-4, 5, 2) * quadratic).tolist()
        self.constant = int(random.integers(-9, 10))
        self.rows = (random.choice([-1, 1], (3, 4)) * random.integers(1, 4, (3, 4))).tolist()
        inside = [random.integers(low, high + 1) for low, high in self.bounds]
        self.limits = (self.rows @ np.array(inside) + [2, -2, 0]).tolist()

    def objective(self, x):
        total = sum(cost * value for cost, value in zip(self.costs, x, strict=True))
        return total + self.products[0] * x[0] * x[2] + self.products[1] * x[3] * x[3] if any(self.products) else total

    def constraints(self, x):
        loads = [sum(entry * value for entry, value in zip(row, x, strict=True)) for row in self.rows]
        return [loads[0] <= self.limits[0], loads[1] >= self.limits[1], loads[2] == self.limits[2]]


def by_pulp(programme, path, maximise):
    """PuLP writes no constant."""
    problem = pulp.LpProblem("random", pulp.LpMaximize if maximise else pulp.LpMinimize)
    variable = getattr(problem, "add_variable", pulp.LpVariable)
    x = [variable(f"x{k}", *bounds, "Binary" if k < 2 else "Integer") for k, bounds in enumerate(programme.bounds)]
    problem += programme.objective(x)
    for constraint in programme.constraints(x):
        problem += constraint
    if path.suffix == ".lp":
        problem.writeLP(str(path))
    else:
        problem.writeMPS(str(path), with_objsense=path.stem == "objsense")
    return 1, 0


def by_pyomo(programme, path, maximise):
    model = pyomo.ConcreteModel()
    model.x = pyomo.Var(
        range(4), domain=lambda _, k: pyomo.Binary if k < 2 else pyomo.Integers, bounds=lambda _, k: programme.bounds[k]
    )
    x = list(model.x.values())
    sense = pyomo.maximize if maximise else pyomo.minimize
    model.objective = pyomo.Objective(expr=programme.objective(x) + programme.constant, sense=sense)
    model.rows = pyomo.Constraint(range(3), rule=lambda _, row: programme.constraints(x)[row])
    model.write(str(path), io_options={"symbolic_solver_labels": True})
    return 1, programme.constant


def by_dimod(programme, path, maximise):
    """dimod only minimises, so its users negate the objective."""
    cqm = dimod.CQM()
    integers = (
        dimod.Integer(f"x{k}", lower_bound=low, upper_bound=high) for k, (low, high) in enumerate(programme.bounds)
    )
    x = [*dimod.Binaries(["x0", "x1"]), *list(integers)[2:]]
    sign = -1 if maximise else 1
    cqm.set_objective(sign * (programme.objective(x) + programme.constant))
    for constraint in programme.constraints(x):
        cqm.add_constraint(constraint)
    path.write_text(dimod.lp.dumps(cqm))
    return sign, programme.constant


@pytest.mark.parametrize("maximise", [False, True])
@pytest.mark.parametrize(
    ("write", "name"),
    [
        (by_pulp, "a.lp"),
        (by_pulp, "a.mps"),
        (by_pulp, "objsense.mps"),
        (by_pyomo, "a.lp"),
        (by_pyomo, "a.mps"),
        (by_dimod, "a.lp"),
    ],
)
def test_what_a_tool_writes_has_the_same_objective_and_feasibility_on_every_state(tmp_path, write, name, maximise):
    for seed in range(4):
        programme = Random(seed, quadratic=write is not by_pulp and seed % 2)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sign, constant = write(programme, tmp_path / name, maximise)
        problem = ja.io.read_problem(tmp_path / name)
        assert problem.sense == ("max" if maximise and sign > 0 else "min")
        states = np.array(list(itertools.product((0, 1), repeat=problem.model.size)))
        points = problem.encoding.decode(states)[:, np.argsort(problem.names)].tolist()
        assert {*map(tuple, points)} == {*itertools.product(*(range(low, high + 1) for low, high in programme.bounds))}
        expected = np.array([sign * (programme.objective(x) + constant) for x in points])
        np.testing.assert_allclose([*map(problem.objective, states)], expected, atol=1e-9)
        energies = expected * (-1 if problem.sense == "max" else 1)
        np.testing.assert_allclose([*map(problem.model.host_energy, states)], energies, atol=1e-9)
        assert ja.feasible(problem.model, states).tolist() == [all(programme.constraints(x)) for x in points]
