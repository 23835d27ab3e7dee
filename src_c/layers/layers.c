#include "layers/sample.h"
#include "layers/train.h"

const layers_kernels PER_ISA(layers) = {train, ascend, weigh, anneal};
