"""Print planted.gset: a frustrated max-cut problem on a 20 x 20 torus whose optimum is known by construction.

Each square of a checkerboard is a loop of four edges with one weight. Three agree with a hidden state and one
does not. No state satisfies all four, so the hidden state is optimal in every square, and so in the whole.
"""

import numpy as np

SIDE = 20

if __name__ == "__main__":
    random = np.random.default_rng(0)
    hidden, entries = random.choice([-1, 1], SIDE**2), []
    for row, column in np.argwhere(np.indices((SIDE, SIDE)).sum(0) % 2 == 0):
        corners = [(row + i) % SIDE * SIDE + (column + j) % SIDE for i, j in [(0, 0), (0, 1), (1, 1), (1, 0)]]
        agreements = random.integers(1, 4) * random.permutation([1, 1, 1, -1])
        for i, j, agreement in zip(corners, np.roll(corners, 1), agreements, strict=True):
            entries.append((i, j, -agreement * hidden[i] * hidden[j]))
    print("# Written by make_planted.py.")
    print("# The maximum cut is", sum(weight for i, j, weight in entries if hidden[i] != hidden[j]))
    print(SIDE**2, len(entries))
    for i, j, weight in entries:
        print(i + 1, j + 1, weight)
