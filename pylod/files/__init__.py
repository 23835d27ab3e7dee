"""Survey files as people save them.

Each format becomes a `RawTable` of raw cells (`text`, `excel`, `typed`). Every column has an
`Entry` of the `codebook`, which `request` fills with what the user has said. `reader` codes the
cells chunk by chunk, and only then decides what each column's spellings mean (`answers`), so the
result never depends on where a chunk ends. `proposals` fills the open cells where the answers
leave no doubt, and `doubts` asks about the rest.
"""
