"""Learning and sampling in layered nets of stochastic units; see src_c/layers/layers.h."""

import numpy as np

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t

from pylod._kernels.runtime cimport Job, job, require, status


cdef extern from "layers/layers.h" nogil:
    enum:
        PANEL

    ctypedef struct layout:
        int32_t n_units, n_variables
        const int32_t *ends

    ctypedef struct parameter:
        float *value
        float *mean
        float *square

    ctypedef struct projection:
        parameter weights, bias
        float *centre

    ctypedef struct network:
        int depth
        layout *layouts
        projection *up
        projection *down

    ctypedef struct mixture:
        int32_t n_classes
        projection classes
        const float *logits
        const float *shares
        const float *log_parts

    ctypedef struct evidence:
        int64_t n_rows
        const float *cells
        const float *shares

    ctypedef struct schedule:
        const double *betas
        int64_t n_betas, jump_period

    ctypedef struct training:
        int64_t batch_size, n_gibbs_steps, n_samples
        bint persistent, learn_directed, fill_gaps, adaptive
        double first_rate, last_rate, momentum, weight_decay, centre_rate

    ctypedef struct layers_kernels:
        status (*train)(const network *, const training *, const mixture *, evidence, uint8_t *,
                        const int32_t *, const int64_t *, int64_t, uint8_t *, int64_t *, uint64_t,
                        job *) nogil
        status (*ascend)(const network *, uint8_t **, int64_t, uint64_t, job *) nogil
        status (*weigh)(const network *, const uint8_t *, int64_t, int64_t, double *, uint64_t,
                        job *) nogil
        status (*anneal)(const network *, const mixture *, evidence, const schedule *, uint8_t *,
                         int64_t, double *, uint64_t, job *) nogil

    const layers_kernels *layers_kernels_for(int isa)


MAX_CLASSES = PANEL


cdef void *address(array) except? NULL:
    """Return where an array begins. It may be empty, because a layer may have no units."""
    return <void *><uintptr_t>array.ctypes.data


cdef Py_ssize_t padded(Py_ssize_t n_units):
    return (n_units + PANEL - 1) // PANEL * PANEL


cdef aligned_zeros(Py_ssize_t size):
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4:][:size]


cdef class Projection:
    """Weights (inputs, outputs) and a bias in the kernel's layout, with an optimiser's memory.

    `memory` is what `self.memory()` gave earlier. Without one, the projection cannot learn.
    """

    cdef projection c
    cdef Py_ssize_t n_inputs, n_outputs
    cdef object panels, biases, centre

    def __init__(self, weights, bias, memory=None):
        self.n_inputs, self.n_outputs = weights.shape
        require(bias.shape == (self.n_outputs,), "the bias must have one entry for each output")
        cdef Py_ssize_t height = padded(self.n_inputs), width = padded(self.n_outputs)
        cdef Py_ssize_t n_tables = 1 if memory is None else 3
        self.panels = aligned_zeros(n_tables * height * width).reshape(
            n_tables, width // PANEL, height, PANEL
        )
        self.biases = np.zeros((n_tables, width), np.float32)
        self.centre = np.zeros(height, np.float32)
        self.pack(0, weights, bias)
        self.c.weights.value = <float *>address(self.panels)
        self.c.bias.value = <float *>address(self.biases)
        self.c.centre = <float *>address(self.centre)
        if memory is None:
            return
        self.centre[:self.n_inputs] = memory["centre"]
        if "moments" in memory:
            for table, moment in zip((1, 2), memory["moments"], strict=True):
                self.pack(table, moment[:-1], moment[-1])
        self.c.weights.mean = self.c.weights.value + height * width
        self.c.weights.square = self.c.weights.mean + height * width
        self.c.bias.mean = self.c.bias.value + width
        self.c.bias.square = self.c.bias.mean + width

    cdef pack(self, table, weights, bias):
        for first, panel in zip(range(0, self.n_outputs, PANEL), self.panels[table]):
            columns = weights[:, first:first + PANEL]
            panel[:len(columns), :columns.shape[1]] = columns
        self.biases[table, :self.n_outputs] = bias

    cdef unpack(self, table, joined):
        for first, panel in zip(range(0, self.n_outputs, PANEL), self.panels[table]):
            joined[:-1, first:first + PANEL] = panel[:len(joined) - 1, :self.n_outputs - first]
        joined[-1] = self.biases[table, :self.n_outputs]

    def parameters(self):
        """Return the weights and the bias, in double precision."""
        joined = np.empty((self.n_inputs + 1, self.n_outputs))
        self.unpack(0, joined)
        return joined[:-1], joined[-1]

    def memory(self, bias_only=False):
        """Return the centre, and the gradient's two moments with the bias as their last row."""
        moments = np.empty((2, 1 if bias_only else self.n_inputs + 1, self.n_outputs), np.float32)
        self.unpack(1, moments[0])
        self.unpack(2, moments[1])
        return {"centre": self.centre[:self.n_inputs].copy(), "moments": moments}

    def largest(self):
        """Return the size of the largest weight, or NaN if a weight or a bias is not finite."""
        if not np.isfinite(self.biases[0]).all():
            return np.nan
        return float(np.maximum(self.panels[0].max(initial=0), -self.panels[0].min(initial=0)))


cdef class Mixture:
    """The mixture q(x, k) = exp(offsets[k] + logits[k] · x); see src_c/layers/modes.h."""

    cdef mixture c
    cdef Projection classes
    cdef object logits, shares, log_parts

    def __init__(self, logits, offsets, shares, log_parts):
        require(1 <= len(logits) == len(shares) <= PANEL, "a mixture's classes must fill one panel")
        self.classes = Projection(logits.T, offsets)
        self.logits = np.zeros((len(logits), padded(logits.shape[1])), np.float32)
        self.logits[:, :logits.shape[1]] = logits
        self.shares = np.array(shares, np.float32)
        self.log_parts = np.zeros(PANEL, np.float32)
        self.log_parts[:len(logits)] = log_parts
        self.c = mixture(
            len(logits), self.classes.c, <float *>address(self.logits),
            <float *>address(self.shares), <float *>address(self.log_parts),
        )


cdef const float *table_of_floats(array, n_rows, n_columns) except? NULL:
    require(
        array.dtype == np.float32 and array.flags.c_contiguous
        and array.shape == (n_rows, n_columns),
        "the evidence has the wrong type or shape",
    )
    return <float *>address(array)


cdef class Network:
    """A stack of layers, and the projections between them.

    `up[k]` leads from layer k to k + 1, and `down[k]` leads back. The last pair is an RBM's.
    `ends[k]` says where the units of each of layer k's variables end.
    """

    cdef network c
    cdef list ends
    cdef readonly tuple up, down

    def __init__(self, ends, up, down):
        self.ends = [np.array(layer, np.int32) for layer in ends]
        self.up, self.down = tuple(up), tuple(down)
        require(len(ends) - 1 == len(up) == len(down) >= 1, "each pair of layers needs weights")
        self.c.depth = len(up) - 1
        self.c.layouts = <layout *>PyMem_Calloc(len(ends), sizeof(layout))
        self.c.up = <projection *>PyMem_Calloc(2 * len(up), sizeof(projection))
        if not self.c.layouts or not self.c.up:
            raise MemoryError
        self.c.down = self.c.up + <Py_ssize_t>len(up)
        cdef Py_ssize_t k
        for k, layer in enumerate(self.ends):
            require((np.diff(layer, prepend=0) > 0).all(), "every variable needs a unit")
            self.c.layouts[k].n_units = layer[-1] if len(layer) else 0
            self.c.layouts[k].n_variables = len(layer)
            self.c.layouts[k].ends = <int32_t *>address(layer)
        cdef Projection upward, downward
        for k, (upward, downward) in enumerate(zip(self.up, self.down)):
            require(
                upward.n_inputs == downward.n_outputs == self.c.layouts[k].n_units
                and upward.n_outputs == downward.n_inputs == self.c.layouts[k + 1].n_units,
                "the weights do not match the layers",
            )
            self.c.up[k], self.c.down[k] = upward.c, downward.c

    def __dealloc__(self):
        PyMem_Free(self.c.layouts)
        PyMem_Free(self.c.up)

    cdef uint8_t *states(self, array, int k) except? NULL:
        require(
            array.dtype == np.uint8 and array.ndim == 2 and array.flags.c_contiguous
            and array.shape[1] == self.c.layouts[k].n_units,
            "states must be rows of bytes, one for each unit",
        )
        return <uint8_t *>address(array)

    cdef const mixture *over_top(self, Mixture modes) except? NULL:
        if modes is None:
            return NULL
        require(
            modes.classes.n_inputs == self.c.layouts[self.c.depth].n_units,
            "the mixture does not match the RBM's visible layer",
        )
        return &modes.c

    cdef evidence known(self, given, Mixture modes) except *:
        """`given` is None, or the cells of some rows and the mixture's posterior for each."""
        cdef evidence known = evidence(0, NULL, NULL)
        if given is not None:
            cells, shares = given
            require(len(cells), "evidence needs some rows")
            known.n_rows = len(cells)
            known.cells = table_of_floats(cells, len(cells), self.c.layouts[0].n_units)
            if modes is not None and shares is not None:
                known.shares = table_of_floats(shares, len(cells), modes.c.n_classes)
        return known

    def train(self, data, const int64_t[::1] order, chains, int64_t n_updates, training settings,
              uint64_t seed, n_threads, Mixture modes=None, given=None,
              const int32_t[::1] labels=None):
        """Train for one pass over `data[order]`, move `chains`, and return the count of updates.

        `labels` says for each row which unit of the RBM's last visible variable is on.
        """
        cdef uint8_t *rows = self.states(data, 0)
        cdef const mixture *proposal = self.over_top(modes)
        cdef evidence known = self.known(given, modes)
        require(given is None or known.n_rows == len(data), "each row needs its evidence")
        require(
            not settings.fill_gaps
            or (given is not None and data.flags.writeable and settings.n_samples == 1),
            "filling gaps needs evidence, writeable rows and one sample of each",
        )
        require(not settings.fill_gaps or self.c.depth == 0, "only an RBM fills gaps")
        cdef uint8_t *hidden = self.states(chains, self.c.depth + 1)
        require(len(order) and 0 <= np.min(order) <= np.max(order) < len(data), "no such row")
        require(len(chains) == settings.batch_size >= 1, "a batch needs as many chains as rows")
        require(chains.flags.writeable, "the chains must be writeable")
        require(settings.n_samples >= 1 and settings.n_gibbs_steps >= 1, "too few samples or steps")
        require(len(chains) * (<object>settings.n_samples + 1) < 2**31, "the batch is too large")
        cdef const int64_t *first = &order[0]
        cdef const int32_t *label_of_row = NULL
        if labels is not None:
            require(labels.shape[0] == len(data), "each row needs its label")
            n_labels = np.diff(self.ends[self.c.depth], prepend=0)[-1:].sum()
            require(0 <= np.min(labels) <= np.max(labels) < n_labels, "no such label")
            require(
                settings.n_samples == 1 and not settings.fill_gaps,
                "labels need whole rows and one sample of each",
            )
            label_of_row = &labels[0]
        cdef int k
        for k in range(0 if settings.learn_directed else self.c.depth, self.c.depth + 1):
            require(self.c.up[k].bias.mean and self.c.down[k].bias.mean, "learning needs a memory")
        cdef Job running = Job(n_threads)
        with nogil:
            outcome = layers_kernels_for(running.isa).train(
                &self.c, &settings, proposal, known, rows, label_of_row, first, order.shape[0],
                hidden, &n_updates, seed, &running.c,
            )
        running.finish(outcome)
        return n_updates

    def ascend(self, data, uint64_t seed, n_threads):
        """Draw the layers upwards from the data, and return them all, with the data first."""
        self.states(data, 0)
        cdef int64_t n_rows = len(data)
        layers = [data] + [
            np.empty((n_rows, self.c.layouts[k].n_units), np.uint8)
            for k in range(1, self.c.depth + 2)
        ]
        addresses = np.array([layer.ctypes.data for layer in layers], np.uintp)
        cdef uint8_t **states = <uint8_t **>address(addresses)
        cdef Job running = Job(n_threads)
        with nogil:
            outcome = layers_kernels_for(running.isa).ascend(
                &self.c, states, n_rows, seed, &running.c
            )
        running.finish(outcome)
        return layers

    def weigh(self, data, int64_t n_samples, uint64_t seed, n_threads):
        """Return log p*(x, h) - log q(h | x), of shape (rows, samples)."""
        cdef const uint8_t *rows = self.states(data, 0)
        cdef int64_t n_rows = len(data)
        log_weights = np.empty((n_rows, n_samples))
        cdef double *out = <double *>address(log_weights)
        cdef Job running = Job(n_threads)
        with nogil:
            outcome = layers_kernels_for(running.isa).weigh(
                &self.c, rows, n_rows, n_samples, out, seed, &running.c
            )
        running.finish(outcome)
        return log_weights

    def anneal(self, start, const double[::1] betas, uint64_t seed, n_threads, Mixture base=None,
               int64_t jump_period=0, given=None):
        """Step an RBM's chains at each of `betas[1:]`, and return their ends and log weights."""
        require(self.c.depth == 0 and len(betas), "annealing needs an RBM and a schedule")
        visible = np.array(start, order="C")
        cdef uint8_t *states = self.states(visible, 0)
        cdef int64_t n_chains = len(visible)
        require(
            base is not None or not jump_period and np.min(betas) == np.max(betas) == 1,
            "jumps and temperatures need a mixture",
        )
        cdef const mixture *modes = self.over_top(base)
        cdef evidence known = self.known(given, base)
        require(given is None or n_chains % known.n_rows == 0, "rows need equally many chains")
        require(given is None or base is None or known.shares, "the mixture needs a posterior")
        cdef schedule plan = schedule(&betas[0], betas.shape[0], jump_period)
        log_weights = np.zeros(n_chains)
        cdef double *out = <double *>address(log_weights)
        cdef Job running = Job(n_threads)
        with nogil:
            outcome = layers_kernels_for(running.isa).anneal(
                &self.c, modes, known, &plan, states, n_chains, out, seed, &running.c
            )
        running.finish(outcome)
        return visible, log_weights
