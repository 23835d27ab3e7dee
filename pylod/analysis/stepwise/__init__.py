"""Relating the classes of a fitted model to other variables, without changing the classes."""
