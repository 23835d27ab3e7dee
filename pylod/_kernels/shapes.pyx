"""The checked forms in which label models and their data reach C (see common/mixture.h)."""

import math

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

from pylod._kernels.rows import check_codes

from pylod._kernels.runtime cimport require


cdef extern from "terms/kinds.h" nogil:
    ctypedef struct term_sizes:
        const char *name
        int64_t n_settings, n_rows, n_statistics

    const term_sizes *sizes_of_kind "sizes_of_kind_portable"(int kind)


MAX_STATES = 2**16
MAX_PARAMETER_ROWS = 2**20  # keeps byte offsets into the look-up tables within 32 bits
MAX_REAL = 1e120  # keeps every square finite

_KINDS = []
while sizes_of_kind(len(_KINDS)):
    _KINDS.append(sizes_of_kind(len(_KINDS)).name.decode())


cdef const void *frozen(array) except? NULL:
    """The array's memory, which stays in place for as long as the array lives."""
    cdef Py_buffer view
    array.setflags(write=False)
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


cdef class Shape:
    """The level counts of the coded variables, the sizes of the latent ones, and the terms.

    A term is (kind, columns, settings), and the prior comes first. The columns of a table map are
    variables; dense terms take as many real columns as they list, one term after another.
    `rows` and `statistic_rows` tell where each term lies. By default all tables are free.
    """

    def __cinit__(self, n_levels, latent_sizes, terms=None):
        self.n_levels = np.array(n_levels, np.int64)
        self.latent_sizes = np.array(latent_sizes, np.int64)
        require(self.n_levels.ndim == self.latent_sizes.ndim == 1, "sizes must be lists")
        levels, sizes = self.n_levels.tolist(), self.latent_sizes.tolist()
        require(sizes and min(levels + sizes) >= 1, "a size is below one")
        n_variables, n_latents = len(levels), len(sizes)
        n_rows, n_states = 1 + sum(levels), math.prod(sizes)
        require(n_rows <= MAX_PARAMETER_ROWS and n_states <= MAX_STATES, "the model is too large")
        self.first_row = 1 + self.n_levels.cumsum() - self.n_levels
        if terms is None:
            terms = [("free_prior", (), ()), ("free_tables", range(n_variables), ())]
        self.c_terms = np.zeros(len(terms) * sizeof(model_term), np.uint8)
        cdef model_term *placed = <model_term *>frozen(self.c_terms)
        self.c = mixture_shape(
            n_variables, <const int64_t *>frozen(self.n_levels),
            <const int64_t *>frozen(self.first_row), n_rows, n_latents,
            <const int64_t *>frozen(self.latent_sizes), n_states, n_rows, n_rows, 0, len(terms),
            placed,
        )
        self.terms, self.rows, self.statistic_rows = [], [], []
        mapped = []
        for t, (name, columns, settings) in enumerate(terms):
            placed[t] = self.place(name, np.array(columns, np.int64), np.array(settings, float))
            if not sizes_of_kind(placed[t].kind).n_rows:
                mapped += self.terms[t][1].tolist()
        is_shared_out = sorted(mapped) == list(range(n_variables))
        require(len(terms) > 1 and is_shared_out, "every variable must belong to one term")

    cdef model_term place(self, str name, columns, settings) except *:
        cdef int kind = _KINDS.index(name)
        cdef const term_sizes *sizes = sizes_of_kind(kind)
        cdef int64_t n = len(columns)
        require(settings.shape == (sizes.n_settings,), "a term has the wrong settings")
        require(name.endswith("prior") == (n == 0) == (not self.terms), "a term is out of place")
        cdef model_term placed = model_term(
            kind, <const double *>frozen(settings), n, <const int64_t *>frozen(columns),
            self.c.n_reals, self.c.n_rows, self.c.n_statistics,
        )
        if sizes.n_rows:
            self.c.n_reals += n
            self.c.n_rows += n * sizes.n_rows
            self.c.n_statistics += n * sizes.n_statistics
            rows = slice(placed.first_row, self.c.n_rows)
            statistic_rows = slice(placed.first_statistic, self.c.n_statistics)
        else:
            rows = statistic_rows = self._rows_of(columns) if n else slice(0, 1)
        self.terms.append((name, columns, settings))
        self.rows.append(rows)
        self.statistic_rows.append(statistic_rows)
        return placed

    def _rows_of(self, variables):
        """A slice if they are neighbours, so that a term's part of a table is a view."""
        listed = variables.tolist()
        first, last = listed[0], listed[-1]
        is_sound = listed == sorted(listed) and first >= 0 and last < self.c.n_variables
        require(is_sound, "a term has bad variables")
        if last - first < len(listed):
            return slice(self.c.first_row[first], self.c.first_row[last] + self.c.n_levels[last])
        firsts, counts = self.first_row[variables], self.n_levels[variables]
        return np.arange(counts.sum()) + (firsts + counts - counts.cumsum()).repeat(counts)

    def __reduce__(self):
        return Shape, (self.n_levels, self.latent_sizes, self.terms)

    @property
    def table(self):
        """The shape of a table of parameters."""
        return self.c.n_rows, self.c.n_states

    cdef int check(self, parameters) except -1:
        """`parameters` is one table, or a stack of them."""
        array = np.asarray(parameters)
        require(array.shape[-2:] == self.table and array.size, "parameters have the wrong shape")
        if self.c.n_reals:
            require(np.abs(array).max() <= MAX_REAL, "a parameter is out of range")
            array = array[..., : self.c.n_probabilities, :]
        require(array.min() >= 0 and array.max() <= 1 + 1e-9, "a parameter is no probability")
        require(array[..., 0, :].max(axis=-1).min() > 1e-9, "the prior is empty")
        return 0


cdef class CaseTable:
    """Codes that lie within a model's levels, its real columns, and shares if they are fitted."""

    def __cinit__(
        self, Shape shape not None, const int16_t[:, ::1] codes not None,
        const double[::1] shares=None, const double[:, ::1] reals=None,
    ):
        self.codes, self.shares, self.reals = codes, shares, reals
        # Without variables no code is read, but C still adds zero to the pointer.
        self.c = pattern_table(codes.shape[0], <int16_t *>&self.c, NULL, NULL, NULL, False)
        require(codes.shape[0] > 0, "there are no cases")
        cdef const uint8_t[::1] has_gaps
        if shape.c.n_variables:
            self.has_gaps = check_codes(codes, shape.n_levels)
            has_gaps = self.has_gaps.view(np.uint8)
            self.c.codes, self.c.has_gaps = &codes[0, 0], &has_gaps[0]
        if shares is not None:
            array = np.asarray(shares)
            require(len(array) == codes.shape[0], "shares needs one entry per pattern")
            require(array.min() >= 0 and array.max() <= 1, "a share is out of range")
            self.c.shares = &shares[0]
        if shape.c.n_reals:
            require(reals is not None, "the model needs real values")
            array = np.asarray(reals)
            require(array.shape == (len(codes), shape.c.n_reals), "reals have the wrong shape")
            ends = np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)
            require(not (np.abs(ends) > MAX_REAL).any(), "a real value is out of range")
            self.c.reals, self.c.has_real_gaps = &reals[0, 0], np.isnan(array.sum())
