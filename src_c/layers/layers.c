/* Gathers the kernels of the layered nets into this instruction set's table. */
#include "layers/layers.h"

const layers_kernels PER_ISA(layers_kernels) = {
    train_kernel, ascend_kernel, weigh_kernel, anneal_kernel,
};
