"""Finite Markov chains, and the usual samplers as transition matrices."""
