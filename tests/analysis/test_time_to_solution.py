import numpy as np
import pytest
import scipy.stats

import jaxanneal as ja


def test_the_estimate_and_its_interval_follow_the_binomial_law():
    found = ja.time_to_solution(np.r_[np.zeros(7), np.ones(93)], 0, 0.5)
    chances = 0.07, *reversed(scipy.stats.binomtest(7, 100).proportion_ci())
    np.testing.assert_allclose([found.mean, found.low, found.high], 0.5 * np.log(0.01) / np.log1p(-np.array(chances)))


def test_no_hit_gives_only_a_lower_bound_and_all_hits_one_read():
    found = ja.time_to_solution([[1, 1, 1], [0, 0, 0]], 0, [2.0, 3.0])
    assert found.mean.tolist() == [np.inf, 3] and found.high[0] == np.inf and 2 <= found.low[0] < np.inf


def test_rounding_is_no_miss_but_a_whole_unit_is():
    assert ja.time_to_solution(np.float32([-0.3]) + np.float32(3e-8), -0.3, 1).success == 1
    assert ja.time_to_solution(np.float32([-(10**7) + 1]), -(10**7), 1).success == 0
    with pytest.raises(ValueError, match="confidence"):
        ja.time_to_solution([0], 0, 1, confidence=99)
