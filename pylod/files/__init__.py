"""Survey files as people save them.

Each format becomes a `RawTable` of raw cells (`text`, `excel`, `typed`). Every column has an
`Entry` of the `codebook`, which `request` fills with what the user has said. `reader` has `scan`
code the cells chunk by chunk, and only then decides what each column's spellings mean (`answers`),
so the result never depends on where a chunk ends.

`proposals` fills the open cells, with a question wherever it has to guess, and `questions` words
those guesses as arguments. `used_columns` then turns the codes into frames. A wide panel is first
shown as a long one (`waves`), whose rows `panel` places in their sequences.
"""
