"""Convert trees whose nodes have any number of children, as PMML's and `multiway`'s do.

`conditions` on `columns` become two-way `decisions`, those become `forests`, and `model` adds the
arithmetic after them. `blends` makes the further trees for rows that go to several children.
"""
