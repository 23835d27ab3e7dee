#include "layers/estimate.h"
#include "layers/train.h"

const layers_kernels PER_ISA(layers) = {.train = train, .weigh = weigh, .anneal = anneal};
