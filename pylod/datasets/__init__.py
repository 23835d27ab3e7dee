"""Built-in data, and the steps from IDX images to patches."""

from pylod.data.idx import read_idx
from pylod.datasets.images import extract_patches, quantize
from pylod.datasets.mnist import load_mnist_patches
from pylod.datasets.records import Dataset

__all__ = ["Dataset", "extract_patches", "load_mnist_patches", "quantize", "read_idx"]
