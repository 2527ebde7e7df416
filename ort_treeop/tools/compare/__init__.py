"""Run one model on the plugin and on the builtin operator: its `data`, and a `trial` on each."""
