"""Seeds for the kernels, which have random generators of their own."""

import numpy as np


def kernel_seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**63))
