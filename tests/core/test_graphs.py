import itertools

import numpy as np
import pytest

import jaxanneal as ja
from tests import truth


@pytest.mark.parametrize("shape", [(1,), (2,), (5,), (3, 4), (2, 1, 3), (3, 3, 3, 3)])
@pytest.mark.parametrize("periodic", [True, False])
def test_lattice_joins_exactly_the_points_one_step_apart(shape, periodic):
    points = np.array(list(np.ndindex(shape)))

    def steps(i, j):
        gap = np.abs(points[i] - points[j])
        return (np.minimum(gap, shape - gap) if periodic else gap).sum()

    expected = [[i, j] for i, j in itertools.combinations(range(len(points)), 2) if steps(i, j) == 1]
    assert sorted(np.sort(ja.graphs.lattice(shape, periodic).edges).tolist()) == expected


def test_a_cylinder_wraps_one_axis():
    assert ja.graphs.lattice((3, 5), [True, False]).num_edges == 15 + 12


def test_graphs_are_equal_by_content():
    assert len({ja.Graph([(0, 1)]), ja.Graph(np.array([[0.0, 1.0]]), 2), ja.Graph([(0, 1)], 3)}) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([(0, -1)],), "from 0"), (([(0, 0.5)],), "whole"), (([(0, 3)], 3), "site 3"), (([(0, 1, 2)],), "pairs")],
)
def test_bad_edges(arguments, message):
    with pytest.raises(ValueError, match=message):
        ja.Graph(*arguments)


def test_colours_and_neighbours_serve_a_sweep_of_ones_own():
    model = truth.glass(30, density=0.1)
    graph, spins = model.graph, np.random.default_rng(0).choice([-1, 1], 30)
    colours = graph.colours()
    assert (colours[graph.edges[:, 0]] != colours[graph.edges[:, 1]]).all()
    weights = np.append(model.couplings, 0)[graph.incident_edges()]
    np.testing.assert_allclose((weights * spins[graph.neighbours()]).sum(1), model.matrix() @ spins, atol=1e-5)
    assert ja.Graph([], 3).neighbours().shape == (3, 0) and ja.Graph([], 3).colours().tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="19,999 neighbours"):
        ja.Graph([(0, leaf) for leaf in range(1, 20_000)]).neighbours()
