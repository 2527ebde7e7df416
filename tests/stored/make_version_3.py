"""Write `version_3/`. Run it with the package of commit 3a90590 installed."""

import pickle

import catboost
import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import calibration, compose, ensemble, impute, linear_model, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import ort_treeop
from tests.stored import version_2_calls
from tests.stored.version_3_calls import FOLDER, NUMBERS, answers_of, read_rows


def write_rows():
    rows, random = version_2_calls.read_rows(), np.random.default_rng(0)
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 120), "D")
    words = ["late", "paid", "new car", "rent", "moved house"]
    rows["note"] = [" ".join(random.choice(words, 2)) for _ in range(len(rows))]
    rows.to_csv(FOLDER / "rows.csv", index=False)


def own_features(rows):
    return pd.DataFrame(
        {
            "ratio": rows["net pay"].fillna(0) / (rows["age"].abs() + 1),
            "size": np.log1p(rows["age"].abs()),
            "band": np.where(rows["age"] > 10, rows["age"] % 3, rows["age"].clip(0, 5)),
            "cooks": rows["job"].isin(["cook"]).astype(float),
            "month": rows["day"].dt.month,
            "weekday": rows["day"].dt.dayofweek,
        }
    )


def fitted_models(everything):
    rows, numbers, dated = everything.iloc[:, :4], everything[NUMBERS], everything.iloc[:, :5]
    target = rows["age"] + rows["net pay"].fillna(0) + 9 * (rows["job"] == "cook")
    labels, few = np.where(target > 9, "good", "bad"), {"n_estimators": 4, "max_depth": 3}
    grades, is_good = np.digitize(target, [3, 14]), (target > 9).astype(int)
    timely = target + 2 * everything["day"].dt.month + 20 * everything["note"].str.contains("late")
    small = {"min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}
    quiet = {"allow_writing_files": False, "verbose": 0}

    def forest():
        return ensemble.RandomForestClassifier(**few, random_state=0)

    def calibrated(model, method):
        return calibration.CalibratedClassifierCV(model, method=method, cv=2, ensemble=False)

    def scaled(model):
        steps = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
        one_hot = preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore")
        columns = compose.make_column_transformer((steps, NUMBERS), (one_hot, ["job"]))
        return make_pipeline(columns, model)

    own = preprocessing.FunctionTransformer(own_features)
    with_text = compose.make_column_transformer(
        (own, list(dated)), (TfidfVectorizer(ngram_range=(1, 2)), "note")
    )
    members = [("xgboost", xgboost.XGBClassifier(**few)), ("forest", forest())]
    last = ensemble.GradientBoostingClassifier(**few, random_state=0)
    plain = xgboost.XGBRegressor(**few).fit(numbers.to_numpy(), target)
    return {
        "xgboost": xgboost.XGBRegressor(
            **few, objective="count:poisson", enable_categorical=True
        ).fit(rows, target.abs().round()),
        "xgboost_classes": xgboost.XGBClassifier(**few, enable_categorical=True).fit(rows, grades),
        "isotonic": calibrated(xgboost.XGBClassifier(**few), "isotonic").fit(numbers, is_good),
        "isotonic_classes": calibrated(xgboost.XGBClassifier(**few), "isotonic").fit(
            numbers, grades
        ),
        "lightgbm": lightgbm.LGBMClassifier(**few, **small).fit(rows, grades),
        "linear": lightgbm.LGBMRegressor(**few, **small, linear_tree=True).fit(numbers, target),
        "counters": catboost.CatBoostClassifier(
            n_estimators=12, max_depth=3, cat_features=["job", "town"], **quiet
        ).fit(rows, labels),
        "forest": scaled(forest()).fit(rows, grades),
        "boosted": ensemble.HistGradientBoostingClassifier(max_iter=4, max_depth=3).fit(
            rows, labels
        ),
        "isolation": ensemble.IsolationForest(n_estimators=3, max_samples=16, random_state=0).fit(
            numbers.fillna(0)
        ),
        "calibrated": calibrated(forest(), "sigmoid").fit(numbers, labels),
        "stacked": ensemble.StackingClassifier(
            members, linear_model.LogisticRegression(), cv=2
        ).fit(numbers, is_good),
        "stacked_trees": ensemble.StackingClassifier(members, last, cv=2).fit(numbers, is_good),
        "traced": make_pipeline(own, lightgbm.LGBMRegressor(**few, **small)).fit(dated, timely),
        "text": make_pipeline(with_text, xgboost.XGBRegressor(**few)).fit(everything, timely),
        "export": onnxmltools.convert_xgboost(
            plain, initial_types=[("X", FloatTensorType([None, 2]))]
        ),
    }


FILES = {
    "xgboost": {"base_margin": True, "explain": True},
    "xgboost_classes": {"base_margin": True, "explain": True, "margins": True},
    "isotonic": {},
    "lightgbm": {"inputs": "columns", "explain": True},
    "linear": {"base_margin": True},
    "counters": {"explain": True, "margins": True},
    "forest": {"explain": True},
    "calibrated": {},
    "stacked": {},
    "traced": {"explain": True},
    "export": {},
}


def main():
    write_rows()
    rows, answers = read_rows(), {}
    models = fitted_models(rows)
    for name, model in models.items():
        predictor = ort_treeop.Predictor(model, threads=1)
        (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps(predictor))
        widths = ["float32", "float64"] if name in ("forest", "traced") else ["float64"]
        answers |= answers_of(f"{name}.pkl", predictor, widths)

    for name, chosen in FILES.items():
        path, model = FOLDER / f"{name}.onnx", models[name]
        example = {"example": rows.iloc[:, : model.n_features_in_]} if name != "export" else {}
        onnx.save(ort_treeop.convert(model, **chosen, **example), path)
        answers |= answers_of(path.name, ort_treeop.Predictor(path), ["float64"])
    # A Predictor of a file pickles that file as it is.
    predictor = ort_treeop.Predictor(FOLDER / "xgboost_classes.onnx", threads=1)
    (FOLDER / "file.pkl").write_bytes(pickle.dumps(predictor))
    answers |= answers_of("file.pkl", predictor, ["float64"])
    np.savez_compressed(FOLDER / "answers.npz", **answers)


if __name__ == "__main__":
    main()
