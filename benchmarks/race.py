"""How soon `fit` reaches the best held-out likelihood of scikit-learn's RBM, and of the package rbms.

    python benchmarks race [epochs] [MNIST] [mushrooms]

Each peer gets several settings, and its best on the held-out rows counts, with the time of that run alone.
`fit` gets no settings but the number of steps, which doubles until it is as good. Every run has a new process, and its
first time includes imports and compilation.
"""

import sys

import numpy as np
from tables.timing import answers, our_library, times

# scikit-learn's rate, batch and epochs; and the optimiser, rate, sweeps and steps of rbms.
SETTINGS = {
    "MNIST": ([(0.01, 20, 20), (0.05, 100, 30)], [("sgd", 0.05, 5, 3000), ("adam", 0.002, 2, 5000)]),
    "mushrooms": (
        [(0.01, 20, 200), (0.003, 20, 400), (0.05, 100, 500)],
        [("sgd", 0.05, 5, 10_000), ("adam", 0.001, 5, 10_000)],
    ),
}
HIDDEN = {"MNIST": 500, "mushrooms": 100}
BATCH = 128  # and the chains, for rbms. Its default of 2,000 of each with 100 sweeps is meant for a GPU.


def ours(rows, hidden, steps):
    ja = our_library()
    import jax

    return lambda seed: jax.device_get(ja.fit(seed, ja.rbm(seed, rows.shape[1], hidden), rows, steps=steps).machine)


def by_scikit_learn(images, hidden, rate, batch, epochs):
    """Its answer is the couplings and the biases of the same law on spins."""
    from sklearn.neural_network import BernoulliRBM

    floats = images.astype(np.float32)

    def answer(seed):
        peer = BernoulliRBM(hidden, learning_rate=rate, batch_size=batch, n_iter=epochs, random_state=seed).fit(floats)
        weights = peer.components_.T / 4
        return weights, np.r_[peer.intercept_visible_ / 2 + weights.sum(1), peer.intercept_hidden_ / 2 + weights.sum(0)]

    return answer


def by_rbms(rows, hidden, optimizer, rate, sweeps, steps):
    """The updates of its own training loop, without the files that it writes. It answers as scikit-learn does."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.dataset.dataset_class import RBMDataset
    from rbms.sampler.pcd import PCD

    ones = np.ones(len(rows))
    table = RBMDataset(rows.astype(np.float32), ones, ones, ones, "rows", "bernoulli", device="cpu")

    @torch.no_grad()
    def answer(seed):
        torch.manual_seed(seed)
        machine = BBRBM.init_parameters(hidden, table, "cpu", torch.float32)
        sampler = PCD(machine, machine.init_chains(BATCH), sweeps)
        for each in machine.parameters():
            each.grad = torch.zeros_like(each)
        kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer]
        descent = kind(machine.parameters(), lr=rate, maximize=True)
        for _ in range(steps):
            batch = table.batch(BATCH)
            seen = machine.init_chains(BATCH, weights=batch["weights"], start_v=batch["data"])
            machine.compute_gradient(data=seen, chains=sampler.get_conf_grad(batch["data"]), centered=True)
            descent.step()
        weights = machine.weight_matrix.numpy() / 4
        return weights, np.r_[machine.vbias.numpy() / 2 + weights.sum(1), machine.hbias.numpy() / 2 + weights.sum(0)]

    return answer


def our_epoch(rows, batch):
    our_library()
    from jaxanneal.interop.sklearn import BernoulliRBM

    floats = rows.astype(np.float32)
    return lambda seed: (
        BernoulliRBM(500, learning_rate=0.01, batch_size=batch, n_iter=1, random_state=seed)
        .fit(floats)
        .intercept_hidden_
    )


def epochs(rows):
    """The same steps, by scikit-learn's class and by our replacement for it."""
    for batch in 20, 100:
        own = times(answers(our_epoch, rows, batch, repeats=3))
        theirs = times(answers(by_scikit_learn, rows, 500, 0.01, batch, 1, repeats=3))
        print(
            f"An epoch of 784 x 500 in batches of {batch}, first and warm: {own} s, scikit-learn {theirs} s", flush=True
        )


def race(name, train, test):
    from common import verdict

    import jaxanneal as ja

    hidden = HIDDEN[name]

    def score(machine):
        return float(ja.estimate_log_likelihood(0, machine, test, steps=4000, replicas=32).log_likelihood)

    def best_of(peer, build, tried):
        results = []
        for settings in tried:
            (found,) = answers(build, train, hidden, *settings, repeats=0)
            results.append(
                (score(ja.RBM(*found.value, np.zeros(train.shape[1]), train.shape[1], hidden)), found.seconds)
            )
            print(f"{name}, {peer} with {settings}: {results[-1][0]:.1f} in {found.seconds:.0f} s", flush=True)
        return *max(results), peer

    peers = map(best_of, ("scikit-learn", "rbms"), (by_scikit_learn, by_rbms), SETTINGS[name])
    steps, reached = 40, -np.inf
    for target, seconds, peer in sorted(peers):
        while reached < target and steps < 10_000:
            steps *= 2
            found = answers(ours, train, hidden, steps)
            reached = score(found[0].value)
        first, warm = times(found)
        theirs = f"{peer}'s {target:.1f} of {seconds:.0f} s"
        taken = f"{reached:.1f} in {steps} steps: {first} s at first, {warm} s warm"
        verdict(
            f"{name}: 5 times sooner than {theirs} ({taken})", reached >= target and 5 * found[0].seconds <= seconds
        )


if __name__ == "__main__":
    from common import finish
    from support.density import digits, table

    splits = {"MNIST": np.split(digits(), [9000]), "mushrooms": (table("mushrooms.train"), table("mushrooms.test"))}
    for name in sys.argv[1:] or ["epochs", *splits]:
        epochs(digits()) if name == "epochs" else race(name, *splits[name])
    finish()
