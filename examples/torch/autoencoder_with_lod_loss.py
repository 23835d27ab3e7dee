"""A small discrete autoencoder of scikit-learn's digits, trained with and without `lod_loss`.

It needs PyTorch, which pylod does not.
"""

import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import nn

import pylod

POSITIONS, CODES, STEPS, BATCH = 4, 8, 500, 128
torch.set_num_threads(1)
images = torch.tensor(load_digits().images > 7, dtype=torch.float32)
images = images[torch.randperm(len(images), generator=torch.Generator().manual_seed(0))]
train, test = images[:1300], images[1300:]


def trained(lod_weight: float, seed: int) -> dict[str, float]:
    torch.manual_seed(seed)
    encode = nn.Sequential(
        nn.Flatten(),
        nn.Linear(64, 64),
        nn.ReLU(),
        nn.Linear(64, POSITIONS * CODES),
        nn.Unflatten(1, (POSITIONS, CODES)),
        nn.Softmax(dim=2),
    )
    decode = nn.Sequential(nn.Flatten(), nn.Linear(POSITIONS * CODES, 64), nn.Unflatten(1, (8, 8)))
    optimiser = torch.optim.Adam([*encode.parameters(), *decode.parameters()], lr=0.01)

    def reconstruction(batch: torch.Tensor, posterior: torch.Tensor) -> torch.Tensor:
        drawn = nn.functional.gumbel_softmax((posterior + 1e-9).log(), hard=True)
        errors = nn.functional.binary_cross_entropy_with_logits(decode(drawn), batch)
        return 64 * errors

    for _ in range(STEPS):
        batch = train[torch.randint(len(train), (BATCH,))]
        posterior, noise = encode(batch), torch.randint_like(batch, 2)
        loss = reconstruction(batch, posterior)
        if lod_weight:
            usage = (posterior.sum(dim=0) + 1 / CODES) / (BATCH + 1)
            loss = loss + lod_weight * pylod.lod_loss(posterior, usage.log(), encode(noise))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    encoder = pylod.make_code_encoder(encode, CODES, X=train, random_state=seed)
    report = pylod.code_report(encoder, test, n_draws=20_000, random_state=seed).encoder
    return {
        "reconstruction": reconstruction(test, encode(test)).item(),
        **{name: report[name, "value"] for name in ("gain", "mi", "dependence")},
        "effective_draws": report["gain", "effective_draws"],
        "perplexity": report["perplexity"].mean(),
    }


results = pd.DataFrame({(w, seed): trained(w, seed) for w in (0, 1) for seed in range(3)}).T
print("On held-out images, in nats:")
print(results.rename_axis(["lod_weight", "seed"]).round(2).to_string())
