import gzip
import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import entropy

from pylod.datasets import extract_patches, load_mnist_patches, quantize, read_idx

IMAGES = np.arange(2 * 4 * 5, dtype=np.uint8).reshape(2, 4, 5) * 6


def idx_bytes(array, kind=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, kind, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize("from_images", [False, True])
def test_patch_counts_equal_the_reference(from_images, data_dir):
    reference = pd.read_csv(data_dir / "mnist/patch_counts.csv", index_col=[0, 1, 2, 3])
    patches = load_mnist_patches(data_dir / "mnist" if from_images else None)
    assert list(patches) == list(reference)
    for name, data in patches.items():
        counts = dict(zip(map(tuple, data.X), data.sample_weight, strict=True))
        assert counts == reference[name][reference[name] > 0].to_dict()


def test_the_built_in_patches_have_the_size_and_entropy_of_the_reference():
    counts = [data.sample_weight for data in load_mnist_patches().values()]
    assert [n.sum() for n in counts] == [60_000] * 8
    assert np.mean([entropy(n) for n in counts]) == pytest.approx(2.6950495611, abs=1e-10)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("kind", "dtype"), [(0x08, "u1"), (0x0B, ">i2"), (0x0E, ">f8")])
def test_idx_files_are_read_plain_or_gzipped(kind, dtype, pack, tmp_path):
    (tmp_path / "file").write_bytes(pack(idx_bytes(IMAGES.astype(dtype), kind)))
    array = read_idx(tmp_path / "file")
    assert_array_equal(array, IMAGES)
    assert array.dtype.isnative


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "ends 4 bytes early"),
        (b"a,b\n1,2\n", "IDX header"),
        (idx_bytes(IMAGES)[:-3], "ends 3 bytes early"),
        (idx_bytes(IMAGES) + b"x", "goes on"),
        (gzip.compress(idx_bytes(IMAGES), mtime=0)[:-12], "not a readable IDX file"),
        (struct.pack(">HBB2I", 0, 8, 2, 2**31, 2**31), "limit"),
    ],
)
def test_a_damaged_idx_file_is_refused(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_idx(tmp_path / "file")


def test_quantisation_cuts_at_thirds():
    assert quantize([0, 85, 86, 170, 171, 255]).tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="0 to 255"):
        quantize([0.5])


def test_patches_are_in_reading_order():
    assert extract_patches(IMAGES, 1, 3).tolist() == [[48, 54, 78, 84], [168, 174, 198, 204]]
    with pytest.raises(ValueError, match="does not fit"):
        extract_patches(IMAGES, 1, 4)


def test_other_locations_levels_and_images(tmp_path):
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(idx_bytes(IMAGES))
    patches = load_mnist_patches(tmp_path, locations=[(1, 3)], n_levels=4, split="test")
    assert patches["r1c3"].X.tolist() == [[0, 0, 1, 1], [2, 2, 3, 3]]
    with pytest.raises(FileNotFoundError, match="train-images"):
        load_mnist_patches(tmp_path)
    with pytest.raises(ValueError, match="folder"):
        load_mnist_patches(n_levels=4)
