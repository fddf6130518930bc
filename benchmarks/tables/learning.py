"""Boltzmann machines and inverse problems beside scikit-learn, and a neural energy beside hand-written code."""

import functools

import numpy as np

from tables.timing import answers, first_and_warm, in_new_process, our_library, seconds, times


def our_epoch(images, batch):
    import optax

    ja = our_library()
    machine = ja.rbm(0, 784, 500)
    train = functools.partial(ja.fit, optimizer=optax.sgd(0.01), steps=len(images) // batch, batch_size=batch)
    return lambda seed: np.asarray(train(seed, machine, images).machine.biases)


def peers_rbm(images, hidden, rate, batch, epochs):
    """Its answer is the couplings and the biases of the same law on spins."""
    from sklearn.neural_network import BernoulliRBM

    floats = images.astype(np.float32)

    def answer(seed):
        peer = BernoulliRBM(hidden, learning_rate=rate, batch_size=batch, n_iter=epochs, random_state=seed).fit(floats)
        weights = peer.components_.T / 4
        return weights, np.r_[peer.intercept_visible_ / 2 + weights.sum(1), peer.intercept_hidden_ / 2 + weights.sum(0)]

    return answer


def our_couplings(samples):
    ja = our_library()
    return lambda _: np.asarray(ja.inverse_ising(samples).model.matrix())


def regressions(samples, strength, solver):
    from support.inverse_peer import regressions

    return lambda _: regressions(samples, strength, solver)


def beside_scikit_learn():
    from support import inverse
    from support.density import digits

    images = digits()
    yield ["Seconds", *first_and_warm("jaxanneal"), "Result", *first_and_warm("scikit-learn"), "Result"]
    for batch in 20, 100:
        ours = answers(our_epoch, images, batch, repeats=3)
        theirs = answers(peers_rbm, images, 500, 0.01, batch, 1, repeats=3)
        yield [f"An epoch of a 784 x 500 RBM, batches of {batch}", *times(ours), "", *times(theirs), ""]

    samples, error = inverse.planted_spins()
    strength = inverse.best_strength(samples, error)
    ours = answers(our_couplings, samples)
    peers = [answers(regressions, samples, strength, solver, compiles=False) for solver in inverse.SOLVERS]
    theirs = min(peers, key=lambda found: found[1].seconds)
    errors = [f"{error(found[1].value):.3f}" for found in (ours, theirs)]
    yield ["Couplings of 100 spins; relative error", *times(ours), errors[0], *times(theirs), errors[1]]


def likelihood_by_ais(machine, rows, **options):
    import jaxanneal as ja

    found = ja.estimate_log_likelihood(1, machine, rows, **options)
    return f"{float(found.log_likelihood):.1f} ± {float(found.stderr):.1f}"


def train_neural_energy():
    """The trained parameters, some states from the model, and a row about it."""
    ja = our_library()
    import jax
    from common import once
    from support import neural

    train, held_out = neural.digits()
    rates = (train.sum(0) + 0.5) / (len(train) + 1)
    independent = np.log(np.where(held_out, rates, 1 - rates)).sum(1).mean()
    taken, result = once(lambda: ja.fit(0, neural.untrained(rates), train))
    score = f"log-likelihood {likelihood_by_ais(result.model, held_out)}; independent pixels {independent:.1f}"
    states = np.asarray(ja.generate(1, result.model, neural.CHAINS))
    return jax.device_get(result.model.parameters), states, ["Training, by `fit`", seconds(taken), "", score]


def neural_sampler(parameters, states, method):
    """Each answer continues the chains, and gives their energies. `method` is a name, or a step size."""
    ja = our_library()
    from support import neural

    model = ja.energy_model(neural.energy, parameters, neural.SIZE)
    advance = neural.advancing(model, states[0], method)
    carried = [states]

    def answer(turn):
        carried[0], energies = advance(turn, carried[0])
        return np.asarray(energies)

    return answer


def neural_energy():
    import jaxanneal as ja

    parameters, states, training = in_new_process(train_neural_energy)
    yield ["Task", "First, s", "Warm, s", "Result"]
    yield training
    methods = {"`discrete_langevin`": "discrete_langevin", "`hastings` with `flip`": "hastings"}
    methods |= {f"By hand, step size {size}": size for size in (0.2, 0.3, 0.45)}
    for name, method in methods.items():
        found = answers(neural_sampler, parameters, states, method, repeats=6)
        ess = float(ja.estimate(np.concatenate([answer.value for answer in found[1:]])).ess)
        rate = ess / sum(answer.seconds for answer in found[1:])
        yield [name, *times(found), f"{seconds(rate)} effective samples per second"]


TABLES = beside_scikit_learn, neural_energy
