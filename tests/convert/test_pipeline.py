import itertools
import re
import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import cluster, decomposition, ensemble, feature_selection, impute
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.tree import DecisionTreeRegressor

from ort_treeop import TreeOpError, convert
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.fitted import VERSION
from ort_treeop.conversion.registry import read_model, reader_of
from ort_treeop.metadata import read_metadata
from ort_treeop.predictor import Predictor
from tests.convert.support import DTYPES, assert_model_gives, classifier, regressor, run_stock
from tests.predict.trainers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Training rows are even steps of a grid, so thresholds fall on its odd steps, which the held-out
# rows take. There the last bit of a step's result decides a row's leaf.
_rng = np.random.default_rng(0)
STEP = np.array([1, 0.1, 7, 0.3])
TRAIN = (2 * _rng.integers(1, 8, (300, 4))) * STEP
HELD_OUT = _rng.integers(1, 17, (300, 4)) * STEP
TARGET = (TRAIN / STEP) @ [1, -2, 1.5, 1] + _rng.normal(size=300)


def with_missing(rows):
    return np.where(np.random.default_rng(1).random(rows.shape) < 0.15, np.nan, rows)


def forest():
    return ensemble.RandomForestRegressor(3, random_state=0)


def histogram(**settings):
    return ensemble.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=2, **settings)


def check(pipeline, train=TRAIN, held_out=HELD_OUT, target=TARGET, dtypes=DTYPES, beside=True):
    fitted = clone(pipeline).fit(train, target)
    for dtype in dtypes:
        rows = np.vstack([train, held_out]).astype(dtype)
        if beside:
            rows = np.vstack([rows, *(np.nextafter(rows, dtype(to)) for to in (-1e9, 1e9))])
        answers = classifier(fitted) if is_classifier(fitted) else regressor(fitted)
        assert_model_gives(convert(fitted, dtype=dtype), rows, answers(rows), magnitude=10)
    return fitted


EXACT_STEPS = [
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.StandardScaler(with_mean=False, with_std=False),
    pre.MinMaxScaler(),
    pre.MinMaxScaler((-0.3, 0.7), clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.Binarizer(threshold=0.7),
    pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"),
    pre.KBinsDiscretizer([2, 3, 4, 6], encode="onehot-dense", strategy="uniform"),
    pre.PolynomialFeatures(3),
    pre.PolynomialFeatures((2, 2), interaction_only=True, include_bias=False),
    pre.FunctionTransformer(np.sqrt),
    pre.Normalizer("max"),
    pre.QuantileTransformer(n_quantiles=20),
    feature_selection.SelectKBest(feature_selection.f_regression, k=2),
    make_pipeline(pre.MinMaxScaler(), "passthrough", pre.StandardScaler()),
    FeatureUnion(
        [("a", pre.StandardScaler()), ("b", "passthrough"), ("c", "drop")],
        transformer_weights={"a": 0.3},
    ),
    make_column_transformer(
        (pre.RobustScaler(), [3, 1]), ("drop", [0]), (pre.Binarizer(), []), remainder="passthrough"
    ),
]


@pytest.mark.parametrize("model", [forest(), histogram()], ids=["float32", "float64"])
@pytest.mark.parametrize("step", EXACT_STEPS, ids=lambda step: type(step).__name__)
def test_arithmetic_steps_keep_rows_on_their_side_of_each_threshold(step, model):
    check(make_pipeline(step, model))


@pytest.mark.parametrize("step", EXACT_STEPS[:7], ids=lambda step: type(step).__name__)
def test_scalers_that_were_fitted_on_float32_keep_nan(step):
    check(
        make_pipeline(step, forest()),
        with_missing(TRAIN).astype(np.float32),
        with_missing(HELD_OUT),
    )


@pytest.mark.parametrize(
    "imputer",
    [
        impute.SimpleImputer(),
        impute.SimpleImputer(strategy="median", add_indicator=True),
        impute.SimpleImputer(strategy="most_frequent", keep_empty_features=True),
        impute.SimpleImputer(strategy="constant", fill_value=0.7),
        impute.MissingIndicator(features="all"),
    ],
    ids=str,
)
@pytest.mark.parametrize("fitted_on", DTYPES)
def test_imputers_fill_missing_and_drop_empty_columns(imputer, fitted_on):
    train = with_missing(TRAIN).astype(fitted_on)
    train[:, 2] = np.nan
    check(make_pipeline(imputer, pre.StandardScaler(), histogram()), train, with_missing(HELD_OUT))


def test_an_imputer_may_take_a_number_as_missing():
    check(make_pipeline(impute.SimpleImputer(missing_values=4, add_indicator=True), forest()))


@pytest.mark.parametrize(
    "encoder",
    [
        pre.OneHotEncoder(handle_unknown="ignore"),
        pre.OneHotEncoder(handle_unknown="ignore", drop="first", dtype=np.float32),
        pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=4, dtype=np.int8),
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        pre.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=np.nan, encoded_missing_value=9
        ),
        pre.TargetEncoder(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_encoders_take_numbers_seen_unseen_and_missing(encoder):
    columns = make_column_transformer(
        (encoder, [0, 1]), remainder="passthrough", sparse_threshold=0
    )
    pipeline = make_pipeline(columns, pre.StandardScaler(), forest())
    check(pipeline, with_missing(TRAIN), with_missing(HELD_OUT))


def test_a_target_encoder_gives_a_column_for_each_class():
    model = ensemble.RandomForestClassifier(3, random_state=0)
    check(make_pipeline(pre.TargetEncoder(), model), target=np.digitize(TARGET, [5, 15]))


def test_an_encoder_that_refuses_unseen_categories_makes_the_graph_refuse_them():
    fitted = check(
        make_pipeline(pre.OneHotEncoder(), forest()),
        held_out=TRAIN,
        dtypes=[np.float64],
        beside=False,
    )
    with pytest.raises(Exception, match="OneHotEncoder has not seen this category of column 2"):
        run_stock(convert(fitted), TRAIN + np.array([0, 0, 0.5, 0]))


def test_the_refusal_of_a_none_that_an_imputer_leaves_has_a_remedy_that_works():
    trained = pd.DataFrame({"home": pd.Series(["rent", "own", np.nan, "own"] * 75, dtype=object)})
    steps = impute.SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(), forest()
    fitted = make_pipeline(*steps).fit(trained, TARGET)
    predictor, rows = Predictor(fitted), pd.DataFrame({"home": ["rent", None]}, dtype=object)
    with pytest.raises(ValueError, match="unknown categories"):
        fitted.predict(rows)
    with pytest.raises(TreeOpError, match=r"None and null differ from NaN.*as records"):
        predictor.predict(rows)
    assert (predictor.predict(rows.to_dict("records")) == fitted.predict(trained)[[0, 2]]).all()


def test_sparse_steps_scale_by_the_reciprocal_and_xgboost_takes_their_zeros_as_missing():
    columns = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown="ignore"), [0, 1]),
        remainder="passthrough",
        sparse_threshold=1,
    )
    model = xgboost.XGBRegressor(n_estimators=5, n_jobs=1)
    fitted = check(make_pipeline(columns, pre.StandardScaler(with_mean=False), model))
    assert fitted[0].sparse_output_


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
        catboost.CatBoostClassifier(5, thread_count=1, verbose=False, allow_writing_files=False),
        ensemble.AdaBoostClassifier(n_estimators=5),
        make_pipeline(pre.MinMaxScaler(), ensemble.GradientBoostingClassifier(n_estimators=5)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_pipeline_may_end_in_any_supported_model(model):
    check(make_pipeline(pre.StandardScaler(), model), target=(TARGET > 10).astype(int))


def test_a_pipeline_may_end_in_an_isolation_forest():
    fitted = make_pipeline(pre.StandardScaler(), ensemble.IsolationForest(n_estimators=5)).fit(
        TRAIN
    )
    for dtype in DTYPES:
        rows = HELD_OUT.astype(dtype)
        expected = {"label": fitted.predict(rows), "scores": fitted.decision_function(rows)}
        assert_model_gives(convert(fitted, dtype=dtype), rows, expected)


@pytest.mark.parametrize(
    ("step", "absent"), [(pre.MaxAbsScaler(), "missing"), (impute.SimpleImputer(), "undefined")]
)
def test_the_metadata_says_what_a_sparse_matrix_means_before_xgboost(step, absent):
    fitted = make_pipeline(step, xgboost.XGBRegressor(n_estimators=1, n_jobs=1)).fit(TRAIN, TARGET)
    assert read_metadata(convert(fitted)).sparse_absent == absent


def test_options_reach_the_model():
    fitted = make_pipeline(pre.StandardScaler(), histogram(loss="poisson")).fit(TRAIN, TARGET**2)
    first = next(fitted[-1].staged_predict(fitted[0].transform(HELD_OUT)))
    model = convert(fitted, rounds=1, raw_scores=True, dtype="float64")
    assert_model_gives(model, HELD_OUT, {"prediction": np.log(first)})


ROUNDED_STEPS = [
    decomposition.PCA(3),
    decomposition.PCA(2, whiten=True),
    decomposition.TruncatedSVD(2),
    cluster.KMeans(3, random_state=0),
    pre.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
    pre.Normalizer(),
    pre.Normalizer("l1"),
    pre.PowerTransformer(),
    pre.PowerTransformer("box-cox", standardize=False),
    pre.FunctionTransformer(np.log1p),
    pre.FunctionTransformer(np.log),
]


@pytest.mark.parametrize("step", ROUNDED_STEPS, ids=str)
def test_other_steps_convert_in_float64_before_a_model_that_rounds_to_float32(step, monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    check(make_pipeline(step, pre.StandardScaler(), forest()), dtypes=[np.float64])


def test_a_step_with_inexact_last_digits_is_refused_before_a_model_that_compares_them():
    steps = [decomposition.PCA(3), pre.StandardScaler()]
    for consumer in ([histogram()], [pre.Binarizer(), forest()]):
        with pytest.raises(TreeOpError, match="last digits of PCA"):
            convert(make_pipeline(*steps, *consumer).fit(TRAIN, TARGET))
    check(make_pipeline(*steps, pre.FunctionTransformer(np.float32), histogram()))


def test_a_step_with_inexact_last_digits_is_refused_in_float32():
    fitted = make_pipeline(pre.Normalizer(), forest()).fit(TRAIN, TARGET)
    with pytest.raises(TreeOpError, match="Normalizer computes in float32"):
        convert(fitted, dtype=np.float32)


class Shift(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return X - X.mean()


class ShiftedScaler(pre.StandardScaler):
    def transform(self, X):
        return super().transform(X) + 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Shift(), "cannot convert the step Shift"),
        (ShiftedScaler(), "cannot convert the step ShiftedScaler"),
        (pre.FunctionTransformer(np.arctan), "arctan does not convert"),
    ],
    ids=["own", "subclass", "function"],
)
def test_an_unknown_step_is_refused_by_name(step, message):
    with pytest.raises(TreeOpError, match=message):
        convert(make_pipeline(step, forest()).fit(TRAIN, TARGET))


def test_a_step_that_needs_skl2onnx_is_refused_where_that_cannot_be_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(TreeOpError, match=r"KernelPCA.*skl2onnx.*cannot be imported"):
        convert(make_pipeline(decomposition.KernelPCA(2), forest()).fit(TRAIN, TARGET))


def test_a_vectorizer_is_refused_for_what_it_is():
    texts = pd.DataFrame({"note": ["late fee", "paid early"] * 150})
    for step, rows in [
        (HashingVectorizer(n_features=8), texts["note"]),
        (DictVectorizer(), texts.to_dict("records")),
        (make_column_transformer((HashingVectorizer(n_features=8), "note")), texts),
    ]:
        fitted = make_pipeline(step, forest()).fit(rows, TARGET)
        with pytest.raises(TreeOpError, match="Vectorizer, which takes documents or dicts"):
            convert(fitted)
        matrix = fitted[0].transform(rows)
        assert_close(Predictor(fitted[-1]).predict(matrix), fitted.predict(rows))


@pytest.mark.parametrize("precision", DTYPES)
def test_a_converter_registered_with_skl2onnx_is_used_only_if_it_is_precise(precision):
    if VERSION >= (1, 10):
        pytest.skip("skl2onnx cannot be imported beside scikit-learn 1.10")
    from skl2onnx import update_registered_converter
    from skl2onnx.algebra.onnx_ops import OnnxAdd

    def shape(operator):
        operator.outputs[0].type = operator.inputs[0].type

    def converter(scope, operator, container):
        amount = np.array([precision(0.1)], np.float64)
        OnnxAdd(
            operator.inputs[0],
            amount,
            op_version=container.target_opset,
            output_names=operator.outputs,
        ).add_to(scope, container)

    def transform(_, X):
        return np.array([[cell + 0.1 for cell in row] for row in X.tolist()])

    kind = type(f"Shift{precision.__name__}", (Shift,), {"transform": transform})
    update_registered_converter(kind, kind.__name__, shape, converter)
    pipeline = make_pipeline(kind(), forest())
    if precision is np.float64:
        check(pipeline, dtypes=[np.float64])
    else:
        with pytest.raises(TreeOpError, match="does not convert exactly"):
            convert(pipeline.fit(TRAIN, TARGET))


@pytest.mark.parametrize(
    "pipeline",
    [
        make_pipeline(pre.StandardScaler(), forest()),
        make_pipeline(pre.StandardScaler().fit(TRAIN), forest()),
        make_pipeline(pre.StandardScaler().fit(TRAIN), pre.MinMaxScaler(), forest()),
    ],
)
def test_an_unfitted_pipeline_is_refused(pipeline):
    with pytest.raises(TreeOpError, match="is not fitted"):
        convert(pipeline)


def people(rows, cities):
    """A frame with numbers, text and missing values in both."""
    frame = pd.DataFrame(with_missing(rows), columns=["age", "rate", "city", "plan"])
    frame["city"] = np.array(cities, object)[(rows[:, 2] / 14).astype(int) % len(cities)]
    frame["plan"] = np.where(rows[:, 3] > 2, "gold", "basic")
    frame["member"] = rows[:, 0] > 6
    return frame


def check_frames(pipeline, cities, unseen=("Quito",)):
    fitted = pipeline.fit(people(TRAIN, cities), TARGET)
    rows = people(HELD_OUT, [*cities, *unseen])
    np.testing.assert_allclose(Predictor(fitted).predict(rows), fitted.predict(rows), atol=1e-5)
    return read_metadata(convert(fitted, dtype="float64"))


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(
    ("imputer", "missing"),
    [
        ("passthrough", np.nan),
        (impute.SimpleImputer(strategy="most_frequent", add_indicator=True), np.nan),
        (impute.SimpleImputer(strategy="constant", fill_value="unknown"), np.nan),
        (impute.SimpleImputer(strategy="most_frequent", missing_values="?"), "?"),
    ],
    ids=["none", "frequent", "constant", "marker"],
)
def test_text_columns_go_through_imputers_and_encoders(imputer, missing, output):
    encoder = pre.OneHotEncoder(handle_unknown="ignore", drop="if_binary", sparse_output=False)
    columns = ColumnTransformer(
        [
            ("text", make_pipeline(imputer, encoder), ["plan", "city"]),
            ("numbers", make_pipeline(impute.SimpleImputer(), pre.StandardScaler()), ["rate"]),
            ("flag", pre.OrdinalEncoder(), ["member"]),
        ],
        remainder="passthrough",
    )
    pipeline = Pipeline([("columns", columns), ("model", forest())]).set_output(transform=output)
    metadata = check_frames(pipeline, ["Oslo", "Lima", "Pune", missing])
    assert metadata.feature_names == ("age", "rate", "city", "plan", "member")
    assert [table.column for table in metadata.categories] == [2, 3]


def test_one_imputer_may_fill_both_text_and_numbers():
    encoder = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((encoder, [2, 3]), (pre.StandardScaler(), [0, 1]))
    imputer = impute.SimpleImputer(strategy="most_frequent")
    model = histogram(categorical_features=[0])
    check_frames(make_pipeline(imputer, columns, model), ["Oslo", "Lima", np.nan, "Pune"])


def test_text_may_pass_through_to_a_model_that_takes_categories():
    columns = make_column_transformer(
        (pre.StandardScaler(), ["rate"]), ("passthrough", ["city"]), verbose_feature_names_out=False
    ).set_output(transform="pandas")
    pipeline = make_pipeline(columns, histogram(categorical_features=["city"]))
    metadata = check_frames(pipeline, ["Oslo", "Lima", "Pune", np.nan])
    assert [table.column for table in metadata.categories] == [2]
    assert metadata.unused_columns == (0, 3, 4)


def test_unseen_text_is_an_error_where_the_encoder_says_so():
    columns = make_column_transformer((pre.OneHotEncoder(), ["city"]))
    pipeline = make_pipeline(columns, DecisionTreeRegressor())
    check_frames(pipeline, ["Oslo", "Lima"], unseen=())
    with pytest.raises(TreeOpError, match="Quito"):
        Predictor(pipeline).predict(people(HELD_OUT, ["Quito"]))


@pytest.mark.parametrize(
    ("missing", "marker"),
    [
        *itertools.product([[np.nan], [None], [None, np.nan]], ["no imputer", np.nan, pd.NA]),
        ([None], None),
    ],
    ids=str,
)
def test_none_and_nan_are_different_categories(missing, marker):
    imputer = impute.SimpleImputer(
        missing_values=marker, strategy="constant", fill_value="a", add_indicator=True
    )
    steps = [] if isinstance(marker, str) else [imputer]
    encoder = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown="ignore"), [0]), remainder="passthrough"
    )
    train = np.array(["a", "b", "c", *missing], object)[:, None]
    fitted = make_pipeline(*steps, encoder, DecisionTreeRegressor(random_state=0))
    fitted.fit(train, np.arange(len(train)) ** 2)
    predictor, served = Predictor(fitted), ["a", "b", "new", None, np.nan]
    for value in served[:4] if marker is None else served:  # Such an imputer refuses NaN.
        rows = pd.DataFrame({0: pd.Series(["c", value], dtype=object)})
        assert_close(predictor.predict(rows), fitted.predict(rows))


def test_no_name_or_category_is_where_telemetry_reads():
    columns = make_column_transformer(
        (pre.OneHotEncoder(), ["city"]), (pre.OrdinalEncoder(), ["plan"]), remainder="passthrough"
    )
    pipeline = make_pipeline(columns, impute.SimpleImputer(), forest())
    model = convert(pipeline.fit(people(TRAIN, ["Oslo", "Lima"]), TARGET))
    names = [name for node in model.graph.node for name in (node.name, *node.output)]
    public = " ".join([*names, model.graph.name, model.doc_string, str(model.metadata_props)])
    assert "has not seen" in public
    assert not re.search(r"\b(city|plan|age|rate|member|Oslo|Lima|gold)\b", public)


def test_derived_columns_have_readable_names():
    numbers = make_pipeline(impute.SimpleImputer(), pre.StandardScaler())
    columns = make_column_transformer(
        (numbers, ["age"]),
        (pre.OneHotEncoder(), ["city"]),
        (pre.TargetEncoder(), ["plan"]),
        (make_pipeline(numbers, pre.PolynomialFeatures((2, 2), include_bias=False)), ["rate"]),
    )
    fitted = make_pipeline(columns, forest()).fit(people(TRAIN, ["Oslo", "Lima"]), TARGET)
    model = read_model(reader_of(fitted), fitted, Options())
    names = model.metadata.feature_names

    def text(column):
        return "".join(part if isinstance(part, str) else names[part] for part in column.name)

    assert {text(each): each.sources for each in model.tree_sum.terms[0].features} == {
        "scaled age": (0,),
        "city = Lima": (2,),
        "city = Oslo": (2,),
        "encoded plan": (3,),
        "scaled rate * scaled rate": (1,),
    }
