"""Trees whose nodes choose among any number of children by conditions: PMML's, and the builder's.

`conditions` on `columns` become two-way `decisions`, those become `forests`, and `model` adds the
arithmetic after them.
"""
