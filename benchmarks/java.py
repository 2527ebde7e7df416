"""A forest of 100 trees on one core, beside Spark's own `transform` and beside pypmml.

python -m benchmarks.java

It needs Java and the test-java extra.
"""

import os
import sys
import tempfile
from typing import Any

import numpy as np
import pandas as pd
import pypmml
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import RandomForestRegressor
from pyspark.sql import SparkSession, functions
from sklearn import ensemble

from benchmarks import page
from benchmarks.datasets import Dataset
from benchmarks.sections import Row, figure
from benchmarks.timing import race
from ort_treeop import Predictor

DATASET = Dataset(dtype="float64")
TREES, DEPTH, TRAINING_ROWS = 100, 8, 5000
SPARK_ROWS, PMML_ROWS = 100_000, 2000


def table(rows: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(rows).add_prefix("x")


def result(peer: str, ours: Any, theirs: Any, rows: pd.DataFrame) -> Row:
    for _ in range(3):  # Java compiles what it has run often.
        theirs(rows)
    times = race({"ours": ours, "theirs": theirs}, {"ours": rows, "theirs": rows}, len(rows))
    return {
        "Peer": peer,
        "Rows a call": f"{len(rows):,}",
        "Its µs a row": figure(times["theirs"] / len(rows) * 1e6),
        "Predictor's": figure(times["ours"] / len(rows) * 1e6),
        "Ratio": figure(times["theirs"] / times["ours"]),
    }


def against_spark(train: pd.DataFrame, target: np.ndarray, fresh: pd.DataFrame) -> Row:
    """Spark's rows are cached, and it hands back only the sum of its predictions."""
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    with builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as folder:
        train.assign(label=target).to_parquet(f"{folder}/train")
        fresh.to_parquet(f"{folder}/fresh")
        stages = [
            VectorAssembler(inputCols=list(train), outputCol="features"),
            RandomForestRegressor(numTrees=TREES, maxDepth=DEPTH, seed=0),
        ]
        model = Pipeline(stages=stages).fit(spark.read.parquet(f"{folder}/train"))
        model.save(f"{folder}/model")
        predictor = Predictor(f"{folder}/model", threads=1)
        scored = model.transform(spark.read.parquet(f"{folder}/fresh").cache())

        def total(_: pd.DataFrame) -> float:
            return scored.select(functions.sum("prediction")).first()[0]

        np.testing.assert_allclose(predictor.predict(fresh).sum(), total(fresh), rtol=1e-9)
        return result("Spark's `transform`", predictor.predict, total, fresh)


def as_pmml(forest: Any, names: list[str]) -> bytes:
    def node(tree: Any, index: int, predicate: str) -> str:
        sides = {
            "lessOrEqual": tree.children_left[index],
            "greaterThan": tree.children_right[index],
        }
        test = f'field="{names[tree.feature[index]]}" value="{tree.threshold[index]}"'
        children = "".join(
            node(tree, child, f'<SimplePredicate {test} operator="{operator}"/>')
            for operator, child in sides.items()
            if child >= 0
        )
        return f'<Node score="{tree.value[index, 0, 0]}">{predicate}{children}</Node>'

    fields = "".join(
        f'<DataField name="{name}" optype="continuous" dataType="double"/>'
        for name in [*names, "y"]
    )
    used = "".join(f'<MiningField name="{name}"/>' for name in names)
    schema = f'<MiningSchema>{used}<MiningField name="y" usageType="target"/></MiningSchema>'
    segments = "".join(
        f'<Segment><True/><TreeModel functionName="regression">{schema}'
        f"{node(member.tree_, 0, '<True/>')}</TreeModel></Segment>"
        for member in forest.estimators_
    )
    return (
        '<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>'
        f'<DataDictionary>{fields}</DataDictionary><MiningModel functionName="regression">{schema}'
        f'<Segmentation multipleModelMethod="average">{segments}</Segmentation>'
        "</MiningModel></PMML>"
    ).encode()


def against_pypmml(train: pd.DataFrame, target: np.ndarray, fresh: pd.DataFrame) -> Row:
    forest = ensemble.RandomForestRegressor(
        TREES, max_depth=DEPTH, max_features=1 / 3, random_state=0
    )
    data = as_pmml(forest.fit(train, target), list(train))
    predictor, peer = Predictor(data, threads=1), pypmml.Model.fromBytes(data)
    np.testing.assert_allclose(predictor.predict(fresh), peer.predict(fresh).iloc[:, 0], atol=1e-8)
    return result("pypmml", predictor.predict, peer.predict, fresh)


if __name__ == "__main__":
    rows, values = DATASET.training_data()
    training = table(rows[:TRAINING_ROWS]), values[:TRAINING_ROWS]
    unseen = table(DATASET.rows(SPARK_ROWS, np.random.default_rng(1)))
    results = [against_spark(*training, unseen), against_pypmml(*training, unseen[:PMML_ROWS])]
    print(page.markdown_table(results))
