"""The binary tables, and an RBM with exact gradients on one of them."""

import numpy as np
import optax
from common import data

import jaxanneal as ja


def table(name):
    return np.loadtxt(next(data("density").glob(f"{name}.data*")), delimiter=",")


def train_on_nltcs():
    """Sixteen columns can be enumerated, so the gradient is exact."""
    train = table("nltcs.train")
    return ja.fit(0, ja.rbm(0, 16, 24, data=train, scale=0.1), train, optax.lbfgs(), statistics=ja.Exact(), steps=250)
