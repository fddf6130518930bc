"""Random problems, written in every format, have the same energies when read back; damaged, they fail cleanly."""

import contextlib
import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import jaxanneal as ja


def rows(table, delimiter=" ", start=""):
    return "".join(start + delimiter.join(map(str, row)) + "\n" for row in table)


def terms(matrix, first=1, factor=1):
    return [(i + first, j + first, matrix[i, j] / (1 if i == j else factor)) for i, j in np.argwhere(matrix)]


def written(write, *args, **options):
    write(content := io.BytesIO(), *args, **options)
    return content.getvalue()


def named(matrix):
    return [(f"n{i}x", f"n{j}x", value) for i, j, value in terms(matrix)]


def labelled(matrix):
    names = [f"city {i}" for i in range(len(matrix))]
    return rows([["", *names], *([name, *row] for name, row in zip(names, matrix, strict=True))], ",")


def tsplib(matrix):
    head = f"DIMENSION: {len(matrix)}\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\n"
    return head + "EDGE_WEIGHT_SECTION\n" + rows(matrix)


def counts(matrix):
    return f"{len(matrix)} {np.count_nonzero(matrix)}\n"


ANY = {
    "from 0.txt": lambda m: rows(terms(m, 0)),
    "from 1.txt": lambda m: rows(terms(m), "\t"),
    "named.txt": lambda m: rows(named(m)),
    "edges.csv": lambda m: "source,target,weight\n" + rows(terms(m), ","),
    "counted.gset": lambda m: counts(m) + rows(terms(m)),
    "matrix.txt": lambda m: written(np.savetxt, m),
    "matrix.csv": labelled,
    "matrix.npy": lambda m: written(np.save, m),
    "dense.mtx": lambda m: written(scipy.io.mmwrite, m),
    "sparse.mtx": lambda m: written(scipy.io.mmwrite, scipy.sparse.coo_array(m)),
}
WRITERS = {
    "maxcut": ANY
    | {
        "dimacs": lambda m: "p edge " + counts(m) + rows(terms(m), start="e "),
        "symmetric.mtx": lambda m: written(scipy.io.mmwrite, scipy.sparse.coo_array(m + m.T), symmetry="symmetric"),
    },
    "ising": ANY | {"coo": lambda m: "# vartype=SPIN\n" + rows(terms(m, 0))},
    "qubo": ANY
    | {
        "coo": lambda m: "# vartype=BINARY\n" + rows(terms(m, 0)),
        "qbsolv": lambda m: f"p qubo 0 {len(m)} 0 {np.count_nonzero(m)}\n" + rows(terms(m, 0)),
        "biq.sparse": lambda m: counts(m) + rows(terms(m, factor=2)),
        "bqp": lambda m: "1\n" + counts(m) + rows(terms(-m, factor=2)),
    },
    "tsp": {name: ANY[name] for name in ANY if "from" not in name and name != "counted.gset"} | {"f.tsp": tsplib},
    "points": {
        "xy.csv": lambda p: "x,y\n" + rows(p, ","),
        "xy.txt": lambda p: written(np.savetxt, p, header="x y"),
        "xy.npy": lambda p: written(np.save, p),
        "xy.tsp": lambda p: (
            f"DIMENSION: {len(p)}\nEDGE_WEIGHT_TYPE: MAN_2D\nNODE_COORD_SECTION\n"
            + rows((i + 1, *row) for i, row in enumerate(p))
        ),
    },
}
CASES = [(kind, name) for kind, writers in WRITERS.items() for name in writers]


def draw(kind, name, seed):
    """A matrix or some points, and their file. The first row joins all the nodes, so they appear in order."""
    random = np.random.default_rng(seed)
    size = random.integers(5, 12)
    matrix = random.integers(1, 99, (size, 2 if kind == "points" else size)) / 4
    if kind == "tsp":
        np.fill_diagonal(matrix, 0)
    elif kind != "points":
        signs = np.r_[np.ones((1, size)), random.integers(-1, 2, (size - 1, size))]
        matrix = np.triu(matrix * signs, kind == "maxcut") + 0.0
    content = WRITERS[kind][name](matrix)
    return matrix, content if isinstance(content, bytes) else content.encode()


def energy(kind, name, matrix, state):
    if kind == "points":
        steps = matrix[state] - matrix[np.roll(state, 1)]
        return np.floor(abs(steps).sum(1) + 0.5).sum() if name == "xy.tsp" else np.hypot(*steps.T).sum()
    if kind == "tsp":
        return matrix[state, np.roll(state, -1)].sum()
    if kind == "maxcut":
        return -matrix[state[:, None] != state].sum()
    return state @ np.triu(matrix, 1) @ state + matrix.diagonal() @ state


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_the_same_energies_come_back(tmp_path, kind, name):
    for seed in range(10):
        matrix, content = draw(kind, name, seed)
        (tmp_path / name).write_bytes(content)
        problem, random = (
            ja.io.read_problem(tmp_path / name, kind=kind.replace("points", "tsp")),
            np.random.default_rng(0),
        )
        for _ in range(3):
            state = (
                random.permutation(len(matrix))
                if problem.kind == "tsp"
                else random.choice(problem.model.levels, len(matrix))
            )
            expected = pytest.approx(energy(kind, name, matrix, state))
            assert problem.model.host_energy(state) == expected
            assert problem.objective(state) * (1 if problem.sense == "min" else -1) == expected


DEBRIS = [
    b"",
    b"\n",
    b" ",
    b",",
    b";",
    b'"',
    b"-",
    b"0",
    b"x",
    b"nan",
    b"1e999",
    b"9" * 30,
    b"\xff",
    b"\0",
    b"#",
    b"\xc2\xb2",
]


@pytest.mark.filterwarnings("ignore:Reading `.npy`")  # NumPy says so when it has read past a space in a header
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_damaged_copy_gives_a_result_or_a_format_error(tmp_path, kind, name):
    random, refused = np.random.default_rng(0), 0
    for seed in range(60):
        content = draw(kind, name, seed)[1]
        for _ in range(random.integers(1, 3)):
            place = int(len(content) * random.random() ** 3)
            rest = content[place + random.choice([0, 1, 1, 3, 30, 10**6]) :]
            content = content[:place] + DEBRIS[random.integers(len(DEBRIS))] + rest
        (tmp_path / name).write_bytes(content)
        refused += 1
        with contextlib.suppress(ja.io.FormatError):
            ja.io.read(tmp_path / name, kind=kind.replace("points", "tsp") if seed % 4 else None)
            refused -= 1
    assert refused > 10
