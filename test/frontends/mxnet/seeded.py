"""Weights and inputs that depend only on a name and a shape, so that large ones need not be stored."""

import zlib

import numpy as np


def seeded(name, shape):
    # RandomState's stream is the same in every numpy. The scales keep a deep network's values near 1.
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("float32")
    if name.endswith(("gamma", "var")):
        return 0.8 + noise / 4
    if name.endswith("weight"):
        return noise * np.float32((6 / np.prod(shape[1:])) ** 0.5)
    return noise / 4 if name.endswith(("bias", "beta", "mean", "parameters")) else noise * 3
