"""Write `version_1/`. Run it with the package of commit 1cc17de installed."""

import pickle
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import compose, ensemble, pipeline, preprocessing

import ort_treeop

FOLDER = Path(__file__).parent / "version_1"


def table():
    rng = np.random.RandomState(0)
    rows = pd.DataFrame(rng.normal(3, 7, size=(80, 2)).round(2), columns=["age", "net pay"])
    return rows.assign(job=pd.Categorical(rng.choice(["cook", "nurse", "pilot"], 80)))


def main():
    rows = table()
    rows.to_csv(FOLDER / "rows.csv", index=False)
    numbers, target = rows.iloc[:, :2], rows["age"] + rows["net pay"] + 9 * (rows["job"] == "cook")
    labels, few = np.where(target > 9, "good", "bad"), {"n_estimators": 3, "max_depth": 3}
    steps = compose.make_column_transformer(
        (preprocessing.StandardScaler(), ["age", "net pay"]),
        (preprocessing.OneHotEncoder(sparse_output=False), ["job"]),
    )
    one_hot = {"cat_features": ["job"], "one_hot_max_size": 9, "allow_writing_files": False}
    plain = xgboost.XGBRegressor(**few).fit(numbers.to_numpy(), target)
    models = {
        "lightgbm": lightgbm.LGBMClassifier(**few, min_child_samples=3, min_data_per_group=3).fit(
            rows, labels
        ),
        "xgboost": xgboost.XGBRegressor(**few, enable_categorical=True).fit(rows, target),
        "catboost": catboost.CatBoostClassifier(**few, **one_hot).fit(rows, labels),
        "pipeline": pipeline.make_pipeline(steps, xgboost.XGBRegressor(**few)).fit(rows, target),
        "isolation": ensemble.IsolationForest(n_estimators=3, max_samples=16).fit(numbers),
        "export": onnxmltools.convert_xgboost(
            plain, initial_types=[("X", FloatTensorType([None, 2]))]
        ),
    }
    answers = {}
    for name, model in models.items():
        predictor = ort_treeop.Predictor(model, threads=1)
        (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps(predictor))
        onnx.save(predictor.to_onnx(), FOLDER / f"{name}.onnx")
        for width in (np.float32, np.float64):
            given = (numbers if name == "export" else rows).astype({"age": width, "net pay": width})
            for column, values in predictor.predict_columns(given).items():
                values = values.astype(str) if values.dtype == object else values
                answers[f"{name} {width.__name__} {column}"] = values
    np.savez_compressed(FOLDER / "answers.npz", **answers)


if __name__ == "__main__":
    main()
