"""Codes of many positions, as vector quantisers and tokenizers give them."""
