"""Test log-likelihoods on binary tables. The settings were chosen on a held-out fifth of the training rows."""

import numpy as np
import optax
from common import data, finish, once, start, verdict

import jaxanneal as ja


def table(name):
    return np.loadtxt(next(data("density").glob(f"{name}.data*")), delimiter=",")


def train_on_nltcs():
    """Sixteen columns can be enumerated, so the gradient is exact."""
    train = table("nltcs.train")
    return ja.fit(0, ja.rbm(0, 16, 24, data=train, scale=0.1), train, optax.lbfgs(), statistics=ja.Exact(), steps=250)


def nltcs():
    seconds, result = once(train_on_nltcs)
    value = ja.log_likelihood(result.machine, table("nltcs.test"))
    verdict(f"nltcs -6.02 ({value:.3f}, exact, in {seconds:.0f} s)", value >= -6.02)


def mushrooms():
    train, test = table("mushrooms.train"), table("mushrooms.test")

    def score(label, target, function):
        seconds, result = once(function)
        found = ja.estimate_log_likelihood(1, result.machine, test, steps=20_000)
        verdict(
            f"{label} {target} ({found.log_likelihood:.2f} +- {found.stderr:.2f} in {seconds:.0f} s)",
            found.log_likelihood >= target,
        )

    score("mushrooms on the defaults", -15, lambda: ja.fit(0, ja.rbm(0, 112, 100), train))
    optimizer, machine = optax.adam(optax.cosine_decay_schedule(0.01, 12_000)), ja.rbm(0, 112, 50, data=train)
    score("mushrooms", -11, lambda: ja.fit(0, machine, train, optimizer, steps=12_000, batch_size=256))


if __name__ == "__main__":
    start()
    nltcs()
    mushrooms()
    finish()
