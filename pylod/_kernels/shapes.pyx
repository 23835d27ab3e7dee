"""The checked forms in which label models and their data reach C (see common/mixture.h)."""

import math

import numpy as np

from pylod._kernels.rows import check_codes

from pylod._kernels.runtime cimport require

MAX_STATES = 2**16
MAX_PARAMETER_ROWS = 2**20  # keeps byte offsets into the look-up tables within 32 bits


cdef const int64_t *frozen(array) except NULL:
    cdef const int64_t[::1] view = array
    array.flags.writeable = False
    return &view[0]


cdef class Shape:
    """The level counts of the observed variables, and the sizes of the latent ones."""

    def __cinit__(self, n_levels, latent_sizes):
        self.n_levels = np.array(n_levels, np.int64)
        self.latent_sizes = np.array(latent_sizes, np.int64)
        for sizes in self.n_levels, self.latent_sizes:
            require(sizes.ndim == 1 and sizes.size and sizes.min() >= 1, "a size is below one")
        n_rows, n_states = 1 + sum(self.n_levels.tolist()), math.prod(self.latent_sizes.tolist())
        require(n_rows <= MAX_PARAMETER_ROWS and n_states <= MAX_STATES, "the model is too large")
        self.first_row = 1 + self.n_levels.cumsum() - self.n_levels
        self.c = mixture_shape(
            len(self.n_levels), frozen(self.n_levels), frozen(self.first_row), n_rows,
            len(self.latent_sizes), frozen(self.latent_sizes), n_states,
        )

    def __reduce__(self):
        return Shape, (self.n_levels, self.latent_sizes)

    @property
    def table(self):
        """The shape of a table of parameters."""
        return self.c.n_rows, self.c.n_states

    cdef int check(self, parameters) except -1:
        """`parameters` is one table, or a stack of them."""
        array = np.asarray(parameters)
        require(array.shape[-2:] == self.table and array.size, "parameters have the wrong shape")
        require(array.min() >= 0 and array.max() <= 1 + 1e-9, "a parameter is no probability")
        require(array[..., 0, :].max(axis=-1).min() > 1e-9, "the prior is empty")
        return 0


cdef class Rows:
    """Codes that lie within a model's levels, with their shares if they are to be fitted."""

    def __cinit__(
        self, Shape shape not None, const int16_t[:, ::1] codes not None,
        const double[::1] shares=None,
    ):
        self.codes, self.shares = codes, shares
        self.has_gaps = check_codes(codes, shape.n_levels)
        cdef const uint8_t[::1] has_gaps = self.has_gaps.view(np.uint8)
        self.c = pattern_table(codes.shape[0], &codes[0, 0], NULL, &has_gaps[0])
        if shares is not None:
            array = np.asarray(shares)
            require(len(array) == codes.shape[0], "shares needs one entry per pattern")
            require(array.min() >= 0 and array.max() <= 1, "a share is out of range")
            self.c.shares = &shares[0]
