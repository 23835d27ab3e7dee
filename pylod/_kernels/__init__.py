"""Cython wrappers: they check shapes and code ranges, then hand over to C without the GIL."""

from pylod._kernels import libgomp

libgomp.load()  # with pylod itself, so that threadpoolctl finds it and a later fork is recognised
