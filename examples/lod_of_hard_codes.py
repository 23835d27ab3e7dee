"""LOD of hard codes, from k-means and from a vector quantiser, on 2 × 2 patches of MNIST."""

import numpy as np
from scipy.cluster.vq import vq
from sklearn.cluster import KMeans

import pylod

patch = pylod.datasets.load_mnist_patches()["r12c10"]
X, counts = np.asarray(patch.X), patch.sample_weight
kmeans = KMeans(16, n_init=5, random_state=0).fit(X, sample_weight=counts)
codebook = X[np.argsort(-counts)[:16]]  # the commonest patches

for name, to_codes in [
    ("k-means", kmeans.predict),
    ("codebook", lambda rows: vq(np.asarray(rows, float), codebook)[0]),
]:
    # Codes come with no prior, so their frequencies in the data serve as one.
    encoder = pylod.make_encoder(to_codes, X=X, sample_weight=counts, categories="auto")
    lod, information = pylod.lod(encoder, X, counts), pylod.mutual_information(encoder, X, counts)
    print(f"{name}: LOD {lod:.3f}, mutual information {information:.3f}")
