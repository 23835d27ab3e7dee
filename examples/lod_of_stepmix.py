"""LOD of a latent class model that StepMix fitted, and the patterns that it misjudges most."""

import numpy as np
from stepmix import StepMix

import pylod

rng = np.random.default_rng(0)
chance_of_yes = rng.choice([0.15, 0.85], size=(2000, 1), p=[0.7, 0.3])
X = (rng.random((2000, 5)) < chance_of_yes).astype(int)
model = StepMix(n_components=2, measurement="binary", random_state=0, progress_bar=0).fit(X)

encoder = pylod.make_encoder(model.predict_proba, model.weights_, X=X, categories="auto")
parts = pylod.explain_lod(encoder, X)
print(parts)
for row, share in parts.patterns.lod_share.head(3).items():
    print(f"{X[row]} adds {share:.3f} nats")
