"""The binary tables."""

import gzip

import numpy as np
from common import data


def table(name):
    return np.loadtxt(next(data("density").glob(f"{name}.data*")), delimiter=",")


def digits():
    """MNIST's 10,000 test images, with pixels above 127 on."""
    pixels = np.frombuffer(gzip.decompress(data("mnist/t10k-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, 784) > 127
