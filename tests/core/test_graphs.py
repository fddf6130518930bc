import itertools

import numpy as np
import pytest

import jaxanneal as ja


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
