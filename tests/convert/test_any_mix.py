"""Trainers' options, Pipelines and column types at random: the trainer's answer, or a refusal."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn import decomposition, feature_selection, impute
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from ort_treeop import Predictor, TreeOpError, convert
from tests.predict.trainers import new_model
from tests.real_tables import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = ["age", "pay", "debt", "count"]
OPTIONS = {
    "forest": {"max_features": [1, 1.0], "min_samples_leaf": [1, 5]},
    "histogram": {"max_bins": [16, 255], "min_samples_leaf": [2, 20]},
    "xgboost": {
        "tree_method": ["hist", "approx"],
        "grow_policy": ["depthwise", "lossguide"],
        "num_parallel_tree": [1, 2],
        "missing": [np.nan, 0.0],
        "booster": ["gbtree", "dart"],
    },
    "lightgbm": {
        "boosting_type": ["gbdt", "dart"],
        "zero_as_missing": [False, True],
        "min_child_samples": [2, 20],
    },
    "catboost": {"grow_policy": ["SymmetricTree", "Depthwise"], "nan_mode": ["Min", "Max"]},
}
# The docs promise these to the last bit, and the next ones only where a model rounds their result.
EXACT = [
    "passthrough",
    pre.StandardScaler(),
    pre.MinMaxScaler(clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.Binarizer(threshold=20.1),
    pre.PolynomialFeatures(),
    pre.KBinsDiscretizer(encode="onehot-dense", strategy="uniform"),
    pre.QuantileTransformer(n_quantiles=20),
    impute.SimpleImputer(add_indicator=True),
    feature_selection.VarianceThreshold(),
]
INEXACT = [
    decomposition.PCA(1),
    pre.PowerTransformer(),
    pre.Normalizer(),
    pre.FunctionTransformer(np.log1p),
]
ENCODERS = [
    pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    pre.TargetEncoder(target_type="continuous"),
]
TYPES = st.lists(st.sampled_from(["f4", "f4", "f8", "i8", "i4", "Float64"]), min_size=4, max_size=4)


def table(types):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.gamma(2, 11, (150, 4)), columns=NUMBERS)
    target = rows @ [1, -1, 0.5, 0.3] / 30
    rows = rows.astype(dict(zip(NUMBERS, types, strict=True)))
    return rows.assign(job=rng.choice(["cook", "nurse", "pilot"], 150)), target


@st.composite
def pipelines(draw):
    trainer, task = (
        draw(st.sampled_from(list(OPTIONS))),
        draw(st.sampled_from(["Regressor", "Classifier"])),
    )
    options = {name: draw(st.sampled_from(values)) for name, values in OPTIONS[trainer].items()}
    first, second = (draw(st.sampled_from(EXACT + INEXACT)) for _ in range(2))
    cut = draw(st.integers(1, 3))
    columns = make_column_transformer(
        (first, NUMBERS[:cut]), (second, NUMBERS[cut:]), (draw(st.sampled_from(ENCODERS)), ["job"])
    )
    then = draw(st.sampled_from(EXACT[:5]))
    model = clone(make_pipeline(columns, then, new_model(trainer, task, **options)))
    return model, task, first in EXACT and second in EXACT, trainer not in ("lightgbm", "histogram")


@settings(max_examples=40, phases=[Phase.generate])
@given(pipelines(), TYPES, TYPES)
def test_the_answer_is_the_trainers_or_a_refusal(drawn, trained_on, served):
    model, task, is_exact, rounds_input = drawn
    train, target = table(trained_on)
    model.fit(train, 1.0 * (target > target.median()) if task == "Classifier" else target)
    method = "predict_proba" if task == "Classifier" else "predict"

    def check(make, rows, is_documented):
        with contextlib.nullcontext() if is_documented else contextlib.suppress(TreeOpError):
            assert_same(getattr(make(), method)(rows), getattr(model, method)(rows))

    for types in (trained_on, served):
        rows = table(types)[0]
        is_documented = is_exact or (rounds_input and "f4" not in {*types, *trained_on})
        check(lambda: pickle.loads(pickle.dumps(Predictor(model))), rows, is_documented)
    check(lambda: Predictor(convert(model, example=rows)), rows, is_documented)
    check(lambda: Predictor(convert(model)), rows, False)
