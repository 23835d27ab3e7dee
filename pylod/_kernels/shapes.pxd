from libc.stdint cimport int16_t, int64_t, uint8_t


cdef extern from "common/mixture.h" nogil:
    ctypedef struct mixture_shape:
        int64_t n_variables
        const int64_t *n_levels
        const int64_t *first_row
        int64_t n_rows
        int64_t n_latents
        const int64_t *latent_sizes
        int64_t n_states

    ctypedef struct pattern_table:
        int64_t n_patterns
        const int16_t *codes
        const double *shares
        const uint8_t *has_gaps


cdef class Shape:
    cdef mixture_shape c
    cdef readonly object n_levels, first_row, latent_sizes
    cdef int check(self, parameters) except -1


cdef class Rows:
    cdef pattern_table c
    cdef object codes, shares, has_gaps
