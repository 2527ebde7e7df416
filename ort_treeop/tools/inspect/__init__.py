"""Look inside a model: `operators` reads it, `summary` describes it, `drawing` draws a tree."""
