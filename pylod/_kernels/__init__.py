"""Cython wrappers: they check shapes and code ranges, then hand over to C without the GIL."""

from importlib.util import find_spec
from pathlib import Path

from pylod._kernels import libgomp

if not find_spec("pylod._kernels.runtime"):
    raise ImportError(
        f"the pylod in {Path(__file__).parents[2]} is a checkout whose kernels are not built, and "
        "it shadows any installed copy: run Python from another folder, or use pip install -e ."
    )
libgomp.load()  # with pylod itself, so that threadpoolctl finds it and a later fork is recognised
