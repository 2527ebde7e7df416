"""Move monotone steps of one column into the thresholds of the trees behind them.

For a rising step `f`, the test `f(x) <= t` is `x <= c`. The trees then read `x` itself, so it no
longer matters that ONNX Runtime's logarithm has other last digits than NumPy's.

`chains` finds such steps in the column graph, `cuts` finds each `c` with the trainer's own
arithmetic, and `moving` rewrites the model. `placing` does the same for the edges of bins.
Where a step reads its column several times, `formulas` reads it and `proofs` shows it monotone.
"""
