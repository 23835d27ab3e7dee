"""What a lower LOD costs in likelihood, for two models of 16 states. Writes lod_path.png."""

import pylod

patch = pylod.datasets.load_mnist_patches()["r12c10"]
options = {"n_init": 2, "random_state": 0}
ax = None
for name, model in ("SL", pylod.SLModel(16, **options)), ("IL", pylod.ILModel(4, **options)):
    path = pylod.lod_path(model, patch.X, patch.sample_weight, lod_weights=[0, 0.01, 0.1, 0.3, 1])
    print(name, path.drop(columns="model").round(4).to_string(), sep="\n")
    ax = pylod.plot_lod_path(path, ax=ax, label=name)
ax.figure.savefig("lod_path.png")
