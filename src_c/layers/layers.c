#include "layers/layers.h"

const layers_kernels PER_ISA(layers) = {train_kernel, ascend_kernel, weigh_kernel, anneal_kernel};
