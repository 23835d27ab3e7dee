"""LOD of scikit-learn's BernoulliRBM, on the middle 4 × 4 pixels of its small digits."""

import itertools

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM

import pylod

X = (load_digits().images[:, 2:6, 2:6] > 7).reshape(-1, 16).astype(int)
rbm = BernoulliRBM(6, n_iter=20, random_state=0).fit(X)

# pylod's RBM takes over the weights, and so knows the model's own prior.
print(f"LOD with the RBM's own prior:     {pylod.lod(pylod.RBM.from_sklearn(rbm), X):.3f}")

# Any model with independent binary units can go through the adapter instead.
states = np.array(list(itertools.product([False, True], repeat=rbm.n_components)))


def joint_posterior(rows: np.ndarray) -> np.ndarray:
    """`transform` has a column per unit, and a posterior has one per joint state."""
    on = rbm.transform(rows)[:, None]
    return np.where(states, on, 1 - on).prod(axis=2)


encoder = pylod.make_encoder(joint_posterior, X=X, categories=[[0, 1]] * 16)
print(f"LOD with the aggregate posterior: {pylod.lod(encoder, X):.3f}")
print(f"Mutual information:               {pylod.mutual_information(encoder, X):.3f}")
