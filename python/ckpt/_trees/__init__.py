"""Trees of values: their names, what is saved of them, and how they are rebuilt."""
