"""Choosing and reading a label model: fit statistics, standard errors and diagnostics."""
