"""What the tree operators must answer, and the means to hold any runtime to it."""
