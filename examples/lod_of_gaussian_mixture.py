"""The gain of scikit-learn's GaussianMixture. Real rows need a background: here, a uniform box."""

import numpy as np
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture

import pylod

X = load_iris().data
box = np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (10_000, X.shape[1]))
for n_components in 2, 3, 5:
    mixture = GaussianMixture(n_components, random_state=0).fit(X)
    encoder = pylod.make_encoder(mixture.predict_proba, mixture.weights_)
    gain = pylod.lod_gain(encoder, X, background=box)
    information = pylod.bootstrap_mutual_information(encoder, X, random_state=0)
    print(
        f"{n_components} components: gain {gain.value:.3f} ± {gain.stderr:.3f}, "
        f"MI {information.value:.3f} ± {information.stderr:.3f}"
    )
