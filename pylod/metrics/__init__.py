"""Measures of a latent layer, written once against the encoder protocol."""
