from libc.stdint cimport int64_t


cdef extern from "common/job.h" nogil:
    ctypedef enum status:
        STATUS_OK
        STATUS_NO_MEMORY
        STATUS_CANCELLED

    ctypedef struct job:
        int n_threads
        int (*threads_with_cores)(int wanted) noexcept
        int (*poll)(void *context, int64_t n_done) noexcept
        void *context


cdef class Job:
    cdef job c
    cdef int isa
    cdef object on_progress
    cdef object error
    cdef object call(self, function, argument)
    cdef int finish(self, status outcome) except -1


cdef int require(bint condition, str message) except -1
