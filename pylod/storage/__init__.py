"""Models on disk, and writes that either finish or leave nothing."""
