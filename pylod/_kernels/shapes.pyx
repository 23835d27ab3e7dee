"""The checked forms in which label models and their data reach C; see src_c/common/mixture.h."""

import math

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

from pylod._kernels.rows import check_codes

from pylod._kernels.runtime cimport require


cdef extern from "terms/kinds.h" nogil:
    const char *name_of_kind "name_of_kind_portable"(int kind)
    bint measure_term "measure_term_portable"(const mixture_shape *shape, model_term *self)


MAX_STATES = 2**16
MAX_PARAMETER_ROWS = 2**20  # keeps byte offsets into the look-up tables within 32 bits
MAX_REAL = 1e120  # keeps every square finite

_KINDS = []
while name_of_kind(len(_KINDS)):
    _KINDS.append(name_of_kind(len(_KINDS)).decode())


cdef const void *frozen(array) except? NULL:
    """Make the array read-only, and return its memory, which stays in place while it lives."""
    cdef Py_buffer view
    array.setflags(write=False)
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


cdef followed_by(rows, int64_t first, int64_t end):
    """Return an index of `rows` and then of the rows from `first` up to `end`."""
    if first == end:
        return rows
    rows = np.r_[rows]
    return np.r_[rows, first:end] if len(rows) else slice(first, end)


cdef class Shape:
    """The level counts of the coded variables, the sizes of the latent ones, and the terms.

    A term is (kind, variables, a number of real columns, settings), and the prior comes first.
    The terms take their real columns one after another.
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
            terms = [("free_prior", (), 0, ()), ("free_tables", range(n_variables), 0, ())]
        self.c_terms = np.zeros(len(terms) * sizeof(model_term), np.uint8)
        cdef model_term *placed = <model_term *>frozen(self.c_terms)
        self.c = mixture_shape(
            n_variables, <const int64_t *>frozen(self.n_levels),
            <const int64_t *>frozen(self.first_row), n_rows, n_latents,
            <const int64_t *>frozen(self.latent_sizes), n_states, n_rows, n_rows, 0, len(terms),
            placed,
        )
        self.terms, self.rows, self.statistic_rows = [], [], []
        for t, (name, variables, n_reals, settings) in enumerate(terms):
            variables, settings = np.array(variables, np.int64), np.array(settings, float)
            placed[t] = self.place(name, variables, n_reals, settings)
        mapped = sorted([i for term in self.terms for i in term[1].tolist()])
        is_shared_out = len(terms) > 1 and mapped == list(range(n_variables))
        require(is_shared_out, "every variable must belong to one term")

    cdef model_term place(self, str name, variables, int64_t n_reals, settings) except *:
        is_prior = not self.terms
        require(name.endswith("prior") == is_prior, "a term is out of place")
        require(variables.ndim == settings.ndim == 1 and 0 <= n_reals < 2**24, "a malformed term")
        tables = self._rows_of(variables) if len(variables) else slice(0, int(is_prior))
        cdef model_term placed = model_term(
            _KINDS.index(name), len(settings), <const double *>frozen(settings), len(variables),
            <const int64_t *>frozen(variables), n_reals, self.c.n_reals, self.c.n_rows, 0,
            self.c.n_statistics, 0,
        )
        require(measure_term(&self.c, &placed), "a term has the wrong columns or settings")
        self.c.n_reals += n_reals
        self.c.n_rows += placed.n_rows
        self.c.n_statistics += placed.n_statistics
        self.terms.append((name, variables, n_reals, settings))
        self.rows.append(followed_by(tables, placed.first_row, self.c.n_rows))
        self.statistic_rows.append(followed_by(tables, placed.first_statistic, self.c.n_statistics))
        return placed

    def _rows_of(self, variables):
        """Index their rows, by a slice if they are neighbours, so that indexing gives a view."""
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

    @property
    def n_statistics(self):
        """The number of rows in a table of statistics."""
        return self.c.n_statistics

    cdef int check(self, parameters) except -1:
        """Raise unless `parameters` is a valid table for this shape, or a stack of them."""
        array = np.asarray(parameters)
        require(array.shape[-2:] == self.table and array.size, "parameters have the wrong shape")
        if self.c.n_rows > self.c.n_probabilities:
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
