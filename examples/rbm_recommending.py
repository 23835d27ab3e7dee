"""Recommending: an RBM learns from ratings that are mostly missing, and ranks the unseen films."""

import numpy as np
import pandas as pd

import pylod

# Made-up viewers, each of whom likes some genres and has rated a third of the films.
generator = np.random.default_rng(0)
films = [f"{genre} {n}" for genre in ("comedy", "horror", "western") for n in range(1, 9)]
tastes = (generator.random((2000, 3)) < 0.4).repeat(8, axis=1)
likes = tastes ^ (generator.random(tastes.shape) < 0.1)
is_rated = generator.random(likes.shape) < 1 / 3
ratings = pd.DataFrame(np.where(likes, "like", "dislike"), columns=films).where(is_rated)

rbm = pylod.RBM(6, max_iter=60, learning_rate=0.03, random_state=0).fit(ratings)
chances = pylod.answer_probabilities(rbm, ratings).xs("like", axis=1, level="level")

best = np.nanargmax(chances, axis=1)
print(f"Unseen films that are liked: {likes[~is_rated].mean():.0%}")
print(f"Top recommendations that are liked: {likes[np.arange(len(best)), best].mean():.0%}")
print("\nThe first viewer said", ratings.iloc[0].dropna().to_dict())
print("and might like", chances.iloc[0].nlargest(3).round(2).to_dict())
