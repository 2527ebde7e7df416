"""Run one model on the plugin and on the builtin operator: `data`, `trial`, then `difference`."""
