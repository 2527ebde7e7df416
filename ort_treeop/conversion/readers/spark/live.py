"""A live Spark model is saved and read back, and answers through its session."""

import contextlib
import functools
import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ort_treeop.conversion.model import Answers
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata

_ROW = "ort_treeop_row"


@contextlib.contextmanager
def saved(model: Any) -> Iterator[Path]:
    name = type(model).__name__
    if not hasattr(model, "transform"):
        raise TreeOpError(f"Spark's {name} is no fitted model: pass what its fit returns")
    for stage in (model, *getattr(model, "stages", ())):
        if not type(stage).__module__.startswith("pyspark."):
            raise TreeOpError(f"a {type(stage).__name__} is your own stage, which does not convert")
    if not _session().conf.get("spark.master", "").startswith("local"):
        raise TreeOpError(
            f"on a cluster, Spark saves a {name} where we cannot read it: save it yourself, copy "
            "the folder to this machine, and pass its path"
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        model.write().save(f"file:{path}")
        yield path


def answers(model: Any, metadata: Metadata, vector: str | None, label: str) -> Answers:
    """`vector` is the column that holds a row, if the rows have no names. `label` is the result."""
    last = getattr(model, "stages", [model])
    scorer = (
        next(stage for stage in reversed(last) if stage.hasParam("featuresCol"))
        if metadata.classes
        else None
    )
    columns = {"predict": label}
    if scorer is not None and scorer.getProbabilityCol():
        columns["predict_proba"] = scorer.getProbabilityCol()
    latest: list[Any] = [None, None]

    def ask(method: str, rows: Any) -> Any:
        if latest[0] is not rows:  # One job gives every answer.
            table = _session().createDataFrame(_records(rows, metadata, vector))
            latest[:] = rows, model.transform(table).select(_ROW, *columns.values()).collect()
        if len(latest[1]) < len(rows):
            raise ValueError("a stage skipped some of the rows")
        cells = [row[columns[method]] for row in sorted(latest[1], key=lambda row: row[_ROW])]
        return np.array([cell.toArray() for cell in cells] if method != "predict" else cells)

    return {method: functools.partial(ask, method) for method in columns}


def _session() -> Any:
    return importlib.import_module("pyspark.sql").SparkSession.active()


def _records(rows: Any, metadata: Metadata, vector: str | None) -> list[dict[str, Any]]:
    cells = np.asarray(rows, object).tolist()
    if vector is not None:
        dense = importlib.import_module("pyspark.ml.linalg").Vectors.dense
        return [{_ROW: number, vector: dense(row)} for number, row in enumerate(cells)]
    texts = {table.column for table in metadata.categories if table.value_type == "string"}

    def typed(column: int, cell: Any) -> Any:
        if column not in texts:
            return np.nan if cell is None else float(cell)
        return None if cell is None or cell != cell else str(cell)

    names = metadata.feature_names or ()
    return [
        {_ROW: number} | {name: typed(n, row[n]) for n, name in enumerate(names)}
        for number, row in enumerate(cells)
    ]
