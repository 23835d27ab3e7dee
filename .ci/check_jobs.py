"""Checks the models that `jobs` fitted against the truth, and chooses between two codes."""

import numpy as np
from sklearn.datasets import load_digits

import pylod

np.testing.assert_allclose(pylod.load("survey/model.npz").prior_, [0.7, 0.3], atol=0.03)
moves = pylod.load("panel/model.npz").transitions_
np.testing.assert_allclose(moves, [[0.9, 0.1], [0.1, 0.9]], atol=0.03)

images = np.random.default_rng(0).permutation(load_digits().data > 7).astype(int)
train, test = images[:1300], images[1300:]
codes = {"half": lambda rows: rows[:, :32], "corner": lambda rows: rows[:, :3]}
encoders = {name: pylod.make_code_encoder(code, 2, X=train) for name, code in codes.items()}
kept = pylod.code_report(encoders, test, random_state=0).loc["surprise_kept"]
assert kept.loc["low", "half"] > kept.loc["high", "corner"], kept
