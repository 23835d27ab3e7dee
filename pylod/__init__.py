"""Discrete latent-variable models, and measures of what their latent layer keeps of the data.

The public names are those listed in ``__init__.pyi``; each is imported on first use.
"""

import ast as _ast
import importlib as _importlib
from pathlib import Path as _Path

from pylod import _kernels  # noqa: F401  (notes the importing process, to recognise a fork)

__version__ = "0.1.0"

# The stub is the one list of public names: type checkers read it, and so does this.
_HOMES = {
    name.name: statement.module
    for statement in _ast.parse(_Path(__file__).with_suffix(".pyi").read_text("utf-8")).body
    if isinstance(statement, _ast.ImportFrom) and statement.module
    for name in statement.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'pylod' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return _importlib.import_module(f"{__name__}.{name}")
    return getattr(_importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
