from libc.stdint cimport int16_t, int64_t, uint8_t


cdef extern from "common/mixture.h" nogil:
    ctypedef struct model_term:
        int kind
        int64_t n_settings
        const double *settings
        int64_t n_variables
        const int64_t *variables
        int64_t n_reals, first_real, first_row, n_rows, first_statistic, n_statistics

    ctypedef struct mixture_shape:
        int64_t n_variables
        const int64_t *n_levels
        const int64_t *first_row
        int64_t n_rows
        int64_t n_latents
        const int64_t *latent_sizes
        int64_t n_states, n_probabilities, n_statistics, n_reals, n_terms
        const model_term *terms

    ctypedef struct pattern_table:
        int64_t n_patterns
        const int16_t *codes
        const double *shares
        const uint8_t *has_gaps
        const double *reals
        bint has_real_gaps


cdef class Shape:
    cdef mixture_shape c
    cdef readonly object n_levels, first_row, latent_sizes, terms, rows, statistic_rows
    cdef object c_terms
    cdef object last_scorer  # see infer.pyx
    cdef model_term place(self, str name, variables, int64_t n_reals, settings) except *
    cdef int check(self, parameters) except -1


cdef class CaseTable:
    cdef pattern_table c
    cdef object codes, shares, has_gaps, reals
