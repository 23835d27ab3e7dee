from libc.stdint cimport int32_t, int64_t

from pylod._kernels.shapes cimport Shape


cdef extern from "sparse/sparse.h" nogil:
    ctypedef struct sparse_column
    ctypedef struct entry_span

    ctypedef struct entry_table:
        int64_t n_patterns, n_slots, n_entries
        const entry_span *spans
        const int32_t *slots
        const float *amounts
        int64_t n_columns
        const sparse_column *columns
        bint is_poisson


cdef class Entries:
    cdef entry_table c
    cdef object held


cdef class ModelEntries:
    cdef entry_table c
    cdef Shape shape
    cdef object held
