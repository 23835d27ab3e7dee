"""Cython wrappers: they check shapes and code ranges, then hand over to C without the GIL."""

import os

# Taken when pylod is imported, so that a child forked at any later time can tell.
IMPORTING_PROCESS = os.getpid()
