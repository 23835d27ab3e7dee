"""Kinds of warning that a program may want to filter."""


class IdentifiabilityWarning(UserWarning):
    """The data cannot determine the model's parameters, although its likelihood is sound."""
