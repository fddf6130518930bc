import networkx as nx
import pytest

import jaxanneal as ja
from jaxanneal.interop.networkx import from_networkx
from tests.truth import all_states


def test_every_cut_matches_networkx():
    network = nx.MultiGraph([("a", (1, 2), {"weight": 2.5}), ((1, 2), "a"), (0, "a", {"weight": -1}), (0, 0)])
    network.add_node("alone")
    graph, weights, labels = from_networkx(network)
    for state in all_states(4, (-1, 1)):
        side = [label for label, spin in zip(labels, state, strict=True) if spin > 0]
        assert -ja.energy(ja.maxcut(weights, graph=graph), state) == nx.cut_size(network, side, weight="weight")
    assert from_networkx(network, None).weights.tolist() == [1, 1, 1, 1]
    assert from_networkx(nx.empty_graph(3)).graph == ja.Graph([], 3)


def test_directions_and_misspelt_attributes_are_refused():
    with pytest.raises(ValueError, match="no direction"):
        from_networkx(nx.DiGraph([(0, 1)]))
    with pytest.raises(ValueError, match="'wieght'"):
        from_networkx(nx.Graph([(0, 1, {"weight": 2})]), "wieght")
