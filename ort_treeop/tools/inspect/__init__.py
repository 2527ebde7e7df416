"""Look inside a model: `operators` reads it, `shape` measures its trees, `drawing` draws one."""
