"""In-painting: an RBM completes digits whose lower half is hidden."""

import numpy as np
from sklearn.datasets import load_digits

import pylod

grey = load_digits().data / 16
train, test = grey[:1500], grey[1500:] > 0.5
rbm = pylod.RBM(12, visible="grey", max_iter=60, learning_rate=0.03, random_state=0).fit(train)

is_upper = np.arange(64) < 32
halves = np.where(is_upper, test, np.nan)
painted = pylod.impute(rbm, halves)  # each pixel's likeliest value
dreamt = rbm.gibbs(halves, n_steps=50, random_state=0, fixed=is_upper)  # one whole guess

for name, guess in ("by the RBM", painted), ("by the mean image", train.mean(axis=0) > 0.5):
    print(f"Hidden pixels guessed rightly {name}: {(guess == test)[:, ~is_upper].mean():.1%}")

print("\ntruth      likeliest  a draw")
for lines in zip(*(images[0].reshape(8, 8) for images in (test, painted, dreamt)), strict=True):
    print("   ".join("".join("#" if pixel else "." for pixel in line) for line in lines))
