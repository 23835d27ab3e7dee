"""Survey files as people save them.

Each format becomes a `RawTable` of raw cells (`text`, `excel`, `typed`). `reader` codes the cells
chunk by chunk, and only then decides what each column's distinct spellings mean (`answers`), so
the result never depends on where a chunk ends.
"""
