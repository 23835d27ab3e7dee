"""Boltzmann machines and belief nets (Teh, Hinton and Osindero 2007), and noisy-OR networks."""
