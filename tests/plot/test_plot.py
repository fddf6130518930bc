import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import jaxanneal as ja
from jaxanneal import plot


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_trace_shows_the_mean_and_the_best(ax):
    run = ja.Trace(*np.array([[4, 2, 1], [0, -1, -2], [-1, -3, -3], [1, 1, 1]]))
    assert plot.trace(run, against="temperature", ax=ax) is ax
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[4, 0], [2, -1], [1, -2]],
        [[4, -1], [2, -3], [1, -3]],
    ]
    with pytest.raises(ValueError, match="batch of runs"):
        plot.trace(jax.tree.map(lambda leaf: leaf[None], run), ax=ax)


@pytest.mark.parametrize("values", [[3.0], [1e20] * 2, np.arange(0, 480, 4), np.random.default_rng(0).normal(size=99)])
def test_a_histogram_counts_everything_in_few_bins(ax, values):
    heights = [bar.get_height() for bar in plot.energies(values, ax=ax).patches]
    assert sum(heights) == len(values) and len(heights) <= 41


def test_error_bars_are_one_standard_error(ax):
    found = ja.Estimate(np.array([1.0, 2.0]), np.array([0.25, 0.5]), None, None, None)
    bars = plot.observable([3, 4], found, ax=ax).collections[0].get_segments()
    assert np.array(bars).tolist() == [[[3, 0.75], [3, 1.25]], [[4, 1.5], [4, 2.5]]]


def test_images_keep_their_order_and_orientation(ax):
    states = np.random.default_rng(0).choice([-1, 1], (3, 6))
    shown = plot.images(states, (2, 3), ax=ax).images[0].get_array()
    for state, tile in zip(states, [shown[:2, :3], shown[:2, 4:], shown[3:, :3]], strict=True):
        assert tile.tolist() == state.reshape(2, 3).tolist()
    with pytest.raises(ValueError, match="pass shape"):
        plot.lattice(states[0], ax=ax)


def test_a_film_has_every_frame(ax, tmp_path):
    plot.animate(np.eye(4), titles="abcd", ax=ax).save(tmp_path / "film.gif", "pillow")
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 4


def test_a_tour_is_closed_and_names_stay_text(ax):
    plot.tour(ja.tsp([[50, 0], [51, 2], [52, 1]], metric="great-circle"), [2, 0, 1], names=["$a_$", "b", "c"], ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 52], [0, 50], [2, 51], [1, 52]]  # longitude runs across
    ax.figure.draw_without_rendering()


def test_filters_are_each_hidden_units_couplings(ax):
    machine = ja.boltzmann_machine(0, inputs=4, outputs=1, hidden=2)
    second = np.asarray(machine.model.matrix())[6, :4]
    shown = plot.filters(machine, (2, 2), ax=ax).images[0].get_array()
    np.testing.assert_allclose(shown[:, 3:].ravel(), second / abs(second).max())
