"""Observed-support LOD of scikit-learn's GaussianMixture: real rows have no space to sum over."""

from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture

import pylod

X = load_iris().data
for n_components in 2, 3, 5:
    mixture = GaussianMixture(n_components, random_state=0).fit(X)
    encoder = pylod.make_encoder(mixture.predict_proba, mixture.weights_)
    lod = pylod.bootstrap_lod(encoder, X, support="observed", random_state=0)
    information = pylod.bootstrap_mutual_information(encoder, X, random_state=0)
    print(
        f"{n_components} components: observed-support LOD (pylod's variation) "
        f"{lod.value:.3f} ± {lod.stderr:.3f}, MI {information.value:.3f} ± {information.stderr:.3f}"
    )
