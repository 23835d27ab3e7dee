"""The argument of Teh, Hinton and Osindero's "Complementary priors and variational bounds", in
numbers. Every net here is small enough that all the figures are exact.
"""

import itertools

import numpy as np

import pylod

np.set_printoptions(precision=4, suppress=True)

print("1. An ergodic chain forgets where it began.")
chain = pylod.MarkovChain.metropolis_hastings([1, 2, 3, 4])
for n_steps in (0, 1, 3, 10):
    print(f"   after {n_steps:2} steps {chain.evolve([1, 0, 0, 0], n_steps)}")
print(f"   equilibrium    {chain.stationary()}")

print("\n2. Under detailed balance, a path can be read outwards from any of its states.")
path = [chain.log_path_probability([0, 2, 3, 1], origin) for origin in range(4)]
print(
    "   the reversed chain is the same:", np.allclose(chain.reversed().transition, chain.transition)
)
print("   log p(0, 2, 3, 1) from each origin:", np.array(path))

print("\n3. Unroll the chain, with its equilibrium on top: that prior is complementary.")
layers = np.array([(0, *above) for above in itertools.product(range(4), repeat=3)])
joint = np.exp(chain.unroll(3).log_joint(layers))
print("   p(top | bottom = 0) by Bayes' rule:", np.bincount(layers[:, -1], joint) / joint.sum())
print("   by running the chain upwards:      ", chain.unroll(3).posterior(0)[-1])

# Bars and stripes on a 3 x 3 grid: every row is all on or all off, or every column is.
stripes = np.repeat(list(itertools.product([0, 1], repeat=3)), 3, axis=1)
X = np.vstack([stripes, stripes.reshape(8, 3, 3).transpose(0, 2, 1).reshape(8, 9)])
exact = {"method": "exact", "weight_decay": 0.003, "n_init": 2, "tol": 1e-4, "random_state": 0}
rbm = pylod.RBM(6, **exact).fit(X)

print("\n4. An RBM's blocked Gibbs sampler is such a chain.")
print(f"   reversible: {rbm.markov_chain().is_reversible()}")
print(f"   RBM:                  log p(x) = {rbm.score(X):.4f}")
for depth in (1, 2, 3):
    net = rbm.unroll(depth)
    print(f"   unrolled to depth {depth}:  log p(x) = {net.score(X):.4f}, bound {net.bound(X):.4f}")

print("\n5. Untie the top RBM and improve it alone: the bound starts tight and can only rise.")
start = pylod.DeepBeliefNet.from_rbms([rbm, rbm.transposed()])
two = start[:1].grow(pylod.RBM(9, **exact | {"weight_decay": 0}), X)
for name, stack in [("transposed start", start), ("second stage", two)]:
    print(f"   {name + ':':<21} log p(x) = {stack.score(X):.4f}, bound {stack.bound(X):.4f}")

print("\n6. What each layer keeps of the data, in nats.")
for k in (1, 2):
    lod, information = pylod.lod(two.layer(k), X), pylod.mutual_information(two.layer(k), X)
    print(f"   layer {k}: LOD {lod:.3f}, mutual information {information:.3f}")
