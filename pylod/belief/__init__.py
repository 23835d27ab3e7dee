"""Markov chains, Boltzmann machines and belief nets, after Teh, Hinton and Osindero (2007)."""
