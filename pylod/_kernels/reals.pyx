"""Passes over a table of doubles, in which NaN is a missing answer."""

import numpy as np

from libc.stdint cimport int64_t

from pylod._kernels.runtime cimport Job, require


cdef extern from "reals/reals.h" nogil:
    ctypedef struct real_table:
        int64_t n_rows, n_columns
        double *cells

    ctypedef struct scaling:
        const int64_t *columns
        const double *centres
        const double *scales
        const double *log_scales

    ctypedef struct reals_kernels:
        bint (*tidy)(real_table, double) nogil
        void (*spread)(real_table, const double *, double *, double *, double *) nogil
        void (*standardise)(real_table, scaling, real_table, double *) nogil

    const reals_kernels *reals_kernels_for(int isa)


cdef real_table as_table(const double[:, ::1] values) except *:
    if not values.shape[0] * values.shape[1]:
        return real_table(0, values.shape[1], NULL)
    return real_table(values.shape[0], values.shape[1], <double *>&values[0, 0])


def tidy(double[:, ::1] values not None, double limit):
    """Give equal cells equal bits, in place. Returns whether no cell is beyond ±limit."""
    cdef real_table table = as_table(values)
    cdef int isa = Job(1).isa
    with nogil:
        is_within = reals_kernels_for(isa).tidy(table, limit)
    return is_within


def spread(const double[:, ::1] values not None, const double[::1] weights not None):
    """Return three rows: the weight of each column's answers, their mean and their variance."""
    require(values.shape[0] == weights.shape[0], "weights needs one entry per row")
    cdef real_table table = as_table(values)
    cdef double[:, ::1] out = np.zeros((3, table.n_columns))
    cdef int isa = Job(1).isa
    if table.n_rows:
        with nogil:
            reals_kernels_for(isa).spread(table, &weights[0], &out[0, 0], &out[1, 0], &out[2, 0])
    return out.base


def standardise(
    const double[:, ::1] values not None, const int64_t[::1] columns not None,
    const double[::1] centres not None, const double[::1] scales not None,
):
    """Return (x - centre) / scale in those columns, and the log Jacobian of each row's answers."""
    require(0 < columns.shape[0] == centres.shape[0] == scales.shape[0], "lengths differ")
    for i in range(columns.shape[0]):
        require(0 <= columns[i] < values.shape[1], "a column is out of range")
    cdef const double[::1] log_scales = np.log(scales)
    cdef double[:, ::1] out = np.empty((values.shape[0], columns.shape[0]))
    cdef double[::1] log_jacobians = np.empty(values.shape[0])
    cdef scaling by = scaling(&columns[0], &centres[0], &scales[0], &log_scales[0])
    cdef real_table source = as_table(values), target = as_table(out)
    cdef int isa = Job(1).isa
    if source.n_rows:
        with nogil:
            reals_kernels_for(isa).standardise(source, by, target, &log_jacobians[0])
    return out.base, log_jacobians.base
