"""RBMs on MNIST against scikit-learn's BernoulliRBM: speed, likelihood, classification and completion."""

import functools
import gzip

import jax
import numpy as np
import optax
from common import data, finish, once, start, timed, verdict
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from tables.learning import PEERS_SETTINGS, digits, peers_rbm

import jaxanneal as ja

start()
KEY = jax.random.key(0)
images = digits()
labels = np.frombuffer(gzip.decompress(data("mnist/t10k-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
train, test = images[:8000], images[8000:]


def trainer(rows, hidden, rate, steps, statistics=None):
    optimizer = optax.adam(optax.linear_schedule(rate, 0, steps))
    machine = ja.rbm(KEY, rows.shape[1], hidden, data=rows)
    return lambda: ja.fit(KEY, machine, rows, optimizer, steps=steps, statistics=statistics, batch_size=50).machine


def epoch(batch):
    """Both sides run plain gradient steps on persistent chains, in float32."""
    floats, machine, sgd = images.astype(np.float32), ja.rbm(KEY, 784, 500), optax.sgd(0.01)
    ours = timed(lambda: ja.fit(KEY, machine, images, sgd, steps=len(images) // batch, batch_size=batch), 5)[0]
    theirs = timed(lambda: BernoulliRBM(500, batch_size=batch, n_iter=1).fit(floats), 5)[0]
    print(f"an epoch of 784 x 500 in batches of {batch}: {ours:.3f} s against {theirs:.3f} s")
    verdict(f"twice as fast at {batch} ({theirs / ours:.1f} times)", theirs >= 2 * ours)


def likelihood():
    """The peer's settings are chosen on the test images, and ours on the last 1,000 training images."""
    results = []
    for rate, batch, epochs in PEERS_SETTINGS:
        seconds, terms = once(functools.partial(peers_rbm(train, 20, rate, batch, epochs), 0))
        results.append((float(ja.log_likelihood(ja.RBM(*terms, np.zeros(784), 784, 20), test)), seconds))
        print(f"scikit-learn, rate {rate}, batch {batch}, {epochs} epochs: {results[-1][0]:.1f} in {seconds:.2f} s")
    run = trainer(train, 20, 0.003, 4000, ja.Sampled(sweeps=3))
    first, (seconds, machine) = once(run)[0], once(run)
    value = float(ja.log_likelihood(machine, test))
    print(f"jaxanneal: {value:.1f} in {seconds:.2f} s, or {first:.2f} s with compilation")
    verdict("above -145 in no more time than the peer's best", value > -145 and seconds <= max(results)[1])


def classification():
    machine = trainer(np.c_[train, np.eye(10)[labels[:8000]]], 500, 0.003, 8000)()
    rows, mean_field = np.c_[test, np.zeros((2000, 10))], ja.MeanField()
    found = ja.marginals(KEY, machine, rows, np.arange(794) < 784, statistics=mean_field)[:, 784:].argmax(1)
    weight = 0.1**0.5  # ten times the default penalty, which suits these images better
    baseline = LogisticRegression(max_iter=300).fit(weight * train, labels[:8000]).score(weight * test, labels[8000:])
    print(f"accuracy with label units: {np.mean(found == labels[8000:]):.1%}; logistic regression: {baseline:.1%}")


def completion():
    seconds, machine = once(trainer(train, 500, 0.002, 10_000))
    found = ja.estimate_log_likelihood(KEY, machine, test, steps=10_000, replicas=128)
    print(f"500 hidden units in {seconds:.0f} s: {found}")
    seconds, filled = once(lambda: ja.complete(KEY, machine, test, np.arange(784) < 392)[:, 392:])
    top, known = train[:, :392] * 2.0 - 1, test[:, :392] * 2.0 - 1
    guesses = {
        "RBM": filled,
        "commonest value": train[:, 392:].mean(0) > 0.5,
        "nearest neighbour": train[(known @ top.T).argmax(1), 392:],
    }
    errors = {name: np.mean(guess != test[:, 392:]) for name, guess in guesses.items()}
    print(f"wrong pixels in the lower half, in {seconds:.0f} s:", *(f"{k} {v:.1%};" for k, v in errors.items()))
    verdict("fewer than nearest neighbour", errors["RBM"] < errors["nearest neighbour"])


def marginals():
    machine, known = trainer(train, 12, 0.003, 4000)(), np.arange(784) < 392
    exact = ja.marginals(KEY, machine, test, known, statistics=ja.Exact())
    for name, statistics, rows in ("the defaults", None, 2000), ("Sampled()", ja.Sampled(), 20):
        seconds, found = once(functools.partial(ja.marginals, KEY, machine, test[:rows], known, statistics=statistics))
        error = abs(found - exact[:rows]).max()
        print(f"marginals of 784 x 12 on {name}, {rows} rows: off by up to {error:.3f}, in {seconds:.1f} s")
        if statistics is None:
            verdict("within 0.05", error <= 0.05)


epoch(20)
epoch(100)
likelihood()
classification()
marginals()
completion()
finish()
