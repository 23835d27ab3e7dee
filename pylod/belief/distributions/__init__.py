"""Distributions over 0/1 units, as immutable values with their exact mathematics."""
