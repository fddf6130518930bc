import numpy as np
import pytest
import scipy.sparse
import sklearn.neural_network
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import jaxanneal as ja
from jaxanneal.interop.sklearn import BernoulliRBM

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore:X has entries outside", "ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(BernoulliRBM(2, n_iter=1))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_replaces_bernoulli_rbm_in_a_pipeline():
    images, labels = load_digits(return_X_y=True)
    images, options = images / 16, {"n_components": 50, "learning_rate": 0.06, "random_state": 0}
    ours, theirs = (
        make_pipeline(kind(**options), LogisticRegression(C=100, max_iter=3000)).fit(images[::2], labels[::2])
        for kind in (BernoulliRBM, sklearn.neural_network.BernoulliRBM)
    )
    scores = [pipeline.score(images[1::2], labels[1::2]) for pipeline in (ours, theirs)]
    assert scores[0] > scores[1] - 3 * np.sqrt(2 * 0.1 * 0.9 / 900)
    rbm, rows = ours[0], images[:20] > 0.5
    np.testing.assert_allclose(
        rbm.transform(scipy.sparse.csr_array(rows)), ja.hidden_features(0, rbm.machine_, rows), atol=1e-5
    )
    np.testing.assert_allclose(rbm.score_samples(rows), ja.pseudo_likelihood(rbm.machine_, rows), rtol=1e-4)
    assert rbm.gibbs(rows[0]).shape == (64,) and rbm.h_samples_.shape == (10, 50)
