"""scikit-learn's wrappers, over any model that we convert."""

import numpy as np
import pytest
from sklearn import compose, dummy, ensemble, linear_model, multioutput, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.conversion.readers.sklearn.fitted import VERSION
from tests.predict.trainers import new_model, numeric_rows
from tests.real_tables import TEXT, assert_same, check_everywhere, credit, filled

pytestmark = pytest.mark.filterwarnings("ignore")

X, Y = numeric_rows(300)
FRESH = numeric_rows(300, seed=1)[0]
TWO, THREE = (Y > 0).astype(int), np.digitize(Y, [-0.7, 0.7])
WORDS = np.array(["low", "mid", "high"])
METHODS = ["sigmoid", "isotonic"] + ["temperature"] * (VERSION >= (1, 8))


def classifier(trainer, **settings):
    return new_model(trainer, "Classifier", **settings)


def mixed(task):
    line = linear_model.LogisticRegression() if task == "Classifier" else linear_model.Ridge()
    names = ("forest", "xgboost", "lightgbm")
    return [*((name, new_model(name, task)) for name in names), ("line", line)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("trainer", "labels", "folds"),
    [("xgboost", TWO, True), ("xgboost", THREE, False), ("histogram", WORDS[THREE], True)],
)
def test_calibration(method, trainer, labels, folds):
    model = CalibratedClassifierCV(classifier(trainer), method=method, cv=2, ensemble=folds)
    check_everywhere(model.fit(X, labels), FRESH)


@pytest.mark.parametrize("labels", [TWO, THREE], ids=["two", "three"])
def test_steep_isotonic_steps_meet_xgboosts_own_rounding(labels):
    """The steps lie between the scores of the calibration rows, so those rows are the test."""
    trained = classifier("xgboost", n_estimators=60).fit(X, labels)
    rows, target = numeric_rows(3000, seed=2)
    noisy = target + np.random.default_rng(0).normal(size=len(target))
    model = CalibratedClassifierCV(FrozenEstimator(trained), method="isotonic")
    model.fit(rows, np.digitize(noisy, [0] if labels is TWO else [-0.7, 0.7]))
    assert_same(Predictor(model).predict_proba(rows), model.predict_proba(rows))


CLASSIFIERS = {
    "fixed threshold": (
        FixedThresholdClassifier(classifier("forest", n_estimators=10), threshold=0.7),
        TWO,
    ),
    "first class is positive": (
        FixedThresholdClassifier(classifier("lightgbm"), threshold=0.3, pos_label="low"),
        WORDS[TWO],
    ),
    "threshold on margins": (
        FixedThresholdClassifier(LinearSVC(), threshold=0.2, pos_label=0),
        TWO,
    ),
    "tuned threshold": (TunedThresholdClassifierCV(classifier("xgboost"), cv=2), TWO),
    "soft vote": (
        ensemble.VotingClassifier(mixed("Classifier"), voting="soft", weights=[1, 2, 3, 4]),
        WORDS[THREE],
    ),
    "hard vote": (
        ensemble.VotingClassifier([*mixed("Classifier"), ("none", "drop")]),
        WORDS[THREE],
    ),
    "stack": (ensemble.StackingClassifier(mixed("Classifier"), cv=2), WORDS[TWO]),
    "stack under trees": (
        ensemble.StackingClassifier(
            [*mixed("Classifier")[1:], ("svm", LinearSVC())],
            classifier("xgboost"),
            cv=2,
            passthrough=True,
        ),
        THREE,
    ),
    "stack of labels": (
        ensemble.StackingClassifier(
            mixed("Classifier")[:2], linear_model.RidgeClassifier(), cv=2, stack_method="predict"
        ),
        THREE,
    ),
    "several outputs": (
        multioutput.MultiOutputClassifier(classifier("lightgbm")),
        np.c_[TWO, THREE],
    ),
    "chain": (
        multioutput.ClassifierChain(classifier("histogram"), order=[1, 0]),
        np.c_[TWO, X[:, 0] > 0],
    ),
    "chain of probabilities": (
        multioutput.ClassifierChain(classifier("xgboost"), chain_method="predict_proba"),
        np.c_[TWO, X[:, 0] > 0],
    ),
    "one against the rest": (OneVsRestClassifier(classifier("forest")), WORDS[THREE]),
    "one against one other": (OneVsRestClassifier(classifier("histogram")), WORDS[TWO]),
    "several labels": (
        OneVsRestClassifier(classifier("xgboost")),
        np.c_[TWO, X[:, 0] > 0, 0 * TWO],
    ),
    "bagging": (
        ensemble.BaggingClassifier(classifier("histogram"), 3, max_features=3, random_state=0),
        WORDS[THREE],
    ),
    "bagging of votes": (ensemble.BaggingClassifier(LinearSVC(), 3, random_state=0), THREE),
    "adaboost": (
        ensemble.AdaBoostClassifier(classifier("forest", max_depth=2), n_estimators=3),
        WORDS[THREE],
    ),
    "adaboost of two": (
        ensemble.AdaBoostClassifier(linear_model.LogisticRegression(), n_estimators=3),
        TWO,
    ),
    "nested": (
        make_pipeline(
            preprocessing.StandardScaler(),
            FixedThresholdClassifier(
                CalibratedClassifierCV(
                    ensemble.VotingClassifier(
                        [*mixed("Classifier")[1:], ("prior", dummy.DummyClassifier())],
                        voting="soft",
                    ),
                    cv=2,
                ),
                threshold=0.3,
            ),
        ),
        TWO,
    ),
    "modified huber": (
        ensemble.VotingClassifier(
            [
                ("a", linear_model.SGDClassifier("modified_huber", random_state=0)),
                ("b", linear_model.SGDClassifier("log_loss", random_state=0)),
            ],
            voting="soft",
        ),
        THREE,
    ),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier(name):
    model, labels = CLASSIFIERS[name]
    check_everywhere(model.fit(X, labels), FRESH)


def transformed(**how):
    return compose.TransformedTargetRegressor(new_model("xgboost"), **how), np.exp(Y / 3)


REGRESSORS = {
    "vote": (ensemble.VotingRegressor(mixed("Regressor"), weights=[1, 2, 3, 4]), Y),
    "stack": (ensemble.StackingRegressor(mixed("Regressor"), cv=2), Y),
    "stack under trees": (
        ensemble.StackingRegressor(
            [*mixed("Regressor")[1:], ("glm", linear_model.PoissonRegressor())],
            new_model("forest"),
            cv=2,
        ),
        np.exp(Y / 3),
    ),
    "several outputs": (multioutput.MultiOutputRegressor(new_model("catboost")), np.c_[Y, X[:, 0]]),
    "chain": (
        multioutput.RegressorChain(new_model("xgboost"), order=[2, 0, 1]),
        np.c_[Y, X[:, 0], -Y],
    ),
    "bagging": (
        ensemble.BaggingRegressor(
            new_model("lightgbm"), 3, max_features=3, bootstrap_features=True, random_state=0
        ),
        Y,
    ),
    "adaboost": (ensemble.AdaBoostRegressor(new_model("histogram"), n_estimators=3), Y),
    "log target": transformed(func=np.log1p, inverse_func=np.expm1),
    "own target": transformed(func=lambda y: np.log10(y + 2), inverse_func=lambda y: 10**y - 2),
    "scaled target": transformed(
        transformer=make_pipeline(preprocessing.RobustScaler(), preprocessing.MinMaxScaler())
    ),
    "yeo-johnson": transformed(transformer=preprocessing.PowerTransformer()),
    "box-cox": transformed(transformer=preprocessing.PowerTransformer("box-cox")),
    "quantiles": transformed(transformer=preprocessing.QuantileTransformer(n_quantiles=50)),
    "normal quantiles": transformed(
        transformer=preprocessing.QuantileTransformer(n_quantiles=50, output_distribution="normal")
    ),
    "two targets": (
        compose.TransformedTargetRegressor(
            new_model("forest"), transformer=preprocessing.StandardScaler()
        ),
        np.c_[Y, 9 * X[:, 0]],
    ),
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor(name):
    model, target = REGRESSORS[name]
    check_everywhere(model.fit(X, target), FRESH)


def encoded(last, **encoder):
    steps = compose.make_column_transformer(
        (
            preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False, **encoder),
            TEXT,
        ),
        remainder=make_pipeline(SimpleImputer(), preprocessing.StandardScaler()),
    )
    return make_pipeline(steps, last)


def test_folds_that_saw_different_categories_share_one_input():
    table, status = credit(slice(900))
    table.loc[[0, 899], "Job"] = ["astronaut", "poet"]
    model = CalibratedClassifierCV(encoded(classifier("forest")), cv=2).fit(table, status)
    rows = credit(slice(900, 1500))[0]
    rows.iloc[:40, rows.columns.get_loc("Job")] = ["astronaut", "poet", "new", None] * 10
    predictor = check_everywhere(model, rows)
    assert {"astronaut", "poet"} <= set(predictor.metadata.categories[-1].values)


def test_codes_hashes_and_encoders_vote_on_one_frame():
    table, status = credit()
    table = filled(table).astype(dict.fromkeys(TEXT, "category"))
    members = [
        ("codes", classifier("lightgbm")),
        ("hashes", classifier("catboost", cat_features=tuple(TEXT), iterations=30)),
        ("line", encoded(linear_model.LogisticRegression())),
    ]
    model = ensemble.VotingClassifier(members, voting="soft").fit(table[:900], status[:900])
    predictor = check_everywhere(model, table[900:1500])
    with pytest.raises(TreeOpError, match="pass a frame or records"):
        predictor.predict(np.ones((1, table.shape[1])))


def test_a_row_that_a_linear_member_refuses_gets_no_label():
    model = ensemble.VotingClassifier(mixed("Classifier"), voting="soft").fit(X, TWO)
    with pytest.raises(
        TreeOpError, match=r"row 1 \(from 0\): the LogisticRegression is given a miss"
    ):
        Predictor(model).predict([[0, 0, 0, 0], [0, np.nan, 0, 0]])


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (OneVsRestClassifier(KNeighborsClassifier()), {}, "cannot convert a KNeighborsClassifier"),
        (OneVsRestClassifier(dummy.DummyClassifier(strategy="uniform")), {}, "draws at random"),
        (OneVsRestClassifier(classifier("xgboost")), {"rounds": 1}, "rounds does not apply"),
        (OneVsRestClassifier(classifier("xgboost")), {"base_margin": True}, "no base_margin"),
        (
            compose.TransformedTargetRegressor(func=np.arcsinh, inverse_func=np.sinh),
            {},
            "sinh does not",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused_with_its_cause(model, options, cause):
    with pytest.raises(TreeOpError, match=cause):
        convert(model.fit(X, TWO), **options)
