"""From files to a graph store. Every reader returns a `GraphSource`; one builder writes it."""
