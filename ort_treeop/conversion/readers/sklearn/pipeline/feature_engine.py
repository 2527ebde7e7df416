"""Read the steps of the feature-engine package that select, impute, cap, transform, bin or encode.

Each takes a frame, changes the columns that it lists, and passes on the rest. Those that bin or
look up are asked what they give for each bin and category.
"""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.stats

from ort_treeop.columns.graph import Column, Columns, OwnValues, apply, look_up, where
from ort_treeop.columns.types import FLOAT32, FLOAT64, Choice, Typing
from ort_treeop.conversion.monotone.placing import placed_among
from ort_treeop.conversion.readers.parsing import unfitted
from ort_treeop.conversion.readers.sklearn.categories import NAN, as_keys, is_missing, is_number
from ort_treeop.conversion.readers.sklearn.fitted import known_class, name_of, plain, plain_output
from ort_treeop.conversion.readers.sklearn.pipeline.arithmetic import clip, power_curve
from ort_treeop.conversion.readers.sklearn.pipeline.encoders import ColumnProbes
from ort_treeop.conversion.readers.sklearn.pipeline.imputers import missing_flags
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import (
    REFUSED,
    REST,
    Inputs,
    labelled,
    relabelled,
)
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    compared,
    place_of,
    require_exact,
)
from ort_treeop.errors import TreeOpError

_MARKERS = [NAN, None]
_NARROW = (FLOAT32, "int8", "uint8", "int16", "uint16")
_DROPS_ROWS = "drops rows, and a model answers for each row: convert the Pipeline without it"
_REFUSALS = {
    "DropMissingData": _DROPS_ROWS,
    "OutlierTrimmer": _DROPS_ROWS,
    "RandomSampleImputer": "draws random values: use another imputer, and fit again",
}


class _Frame:
    """Hold the columns that a step is given, by name, and those that it appends."""

    def __init__(self, step: Any, matrix: Matrix, inputs: Inputs) -> None:
        self.matrix, self.inputs = matrix, inputs
        self.columns = dict(zip(step.feature_names_in_, matrix.columns, strict=True))
        self.appended: list[Column] = []

    def result(self) -> Matrix:
        typing = self.matrix.typing
        columns = [*self.columns.values(), *self.appended]
        held = (each._replace(held_as=typing.common("pandas", [each.type])) for each in columns)
        return Matrix(typing, Columns.of(held), sparse=False)

    def numbers(self, step: Any, name: Any, constants: Any = ()) -> Columns:
        """Give a column as numbers, among which the step may put these constants."""
        column, exact = self.columns[name], np.array(constants, np.float64)
        self.inputs.use_as_numbers([column], step)
        with np.errstate(over="ignore"):
            rounds = not np.array_equal(exact.astype(np.float32), exact, equal_nan=True)
        # pandas rounds such a constant, or widens the column, depending on the other rows.
        narrow = ("float16", FLOAT32) if rounds else ("float16",)
        self.matrix.typing.decided(Choice(name_of(step), column.type, (), narrow))
        return Columns.of([column])


def is_step(step: Any) -> bool:
    kind = type(step)
    is_listed = any(kind.__name__ in names for names in (_READERS, _REFUSALS))
    is_own = kind.__module__.startswith("feature_engine.")
    return is_own and is_listed and known_class(step, [kind]) is not None


def transform(
    step: Any, matrix: Matrix, inputs: Inputs, apply_step: Callable[[Any, Matrix, Inputs], Matrix]
) -> Matrix:
    """Give what the step makes of the matrix. `apply_step` reads a step that it wraps."""
    if reason := _REFUSALS.get(name_of(step)):
        raise TreeOpError(f"cannot convert the step {name_of(step)}, which {reason}")
    if not hasattr(step, "feature_names_in_"):
        raise unfitted(step)
    read, known = _READERS[name_of(step)]
    _require_known(step, known)
    frame = _Frame(step, matrix, inputs)
    if read is _wrap:
        _wrap(step, frame, apply_step)
    else:
        read(step, frame)
    return frame.result()


def _require_known(step: Any, known: str) -> None:
    parameters = inspect.signature(type(step)).parameters
    for name in sorted(vars(step).keys() - {*f"{_EVERYWHERE} {known}".split()}):
        if name in parameters or "_" in (name[:1], name[-1:]):
            raise TreeOpError(
                f"feature-engine's {name_of(step)} has the "
                f"{'parameter' if name in parameters else 'attribute'} {name}, which this release "
                "of ort-treeop does not know and which might change its answers: upgrade "
                "ort-treeop, or train with feature-engine 1.9"
            )


def _select(step: Any, frame: _Frame) -> None:
    for name in step.features_to_drop_:
        frame.columns.pop(name, None)


def _wrap(step: Any, frame: _Frame, apply_step: Callable[..., Matrix]) -> None:
    if hasattr(step, "features_to_drop_"):
        _select(step, frame)
        return
    given = frame.matrix.of(frame.columns[name] for name in step.variables_)
    made = apply_step(step.transformer_, given, frame.inputs).columns
    if name_of(step.transformer_) in ("OneHotEncoder", "PolynomialFeatures"):
        frame.columns = {n: c for n, c in frame.columns.items() if n not in step.variables_}
        frame.appended.extend(made)
    else:
        frame.columns.update(zip(step.variables_, made, strict=True))


def _impute(step: Any, frame: _Frame) -> None:
    for name, fill in zip(step.imputer_dict_, plain(step.imputer_dict_.values()), strict=True):
        column = frame.columns[name]
        if isinstance(fill, str) or (column.fills and is_number(fill)):
            frame.columns[name] = relabelled(column, dict.fromkeys(_MARKERS, fill))
        elif is_number(fill):
            rows = frame.numbers(step, name, [fill])
            filled = where(np.isnan(rows), float(fill), rows).named("imputed ")
            frame.columns[name] = filled.held_as(column.type).at(0)
        else:
            raise TreeOpError(
                f"the {name_of(step)} fills {name!r} with {fill!r}, which is neither text nor a "
                "number that float64 holds: make the column text, and fit again"
            )


def _indicate(step: Any, frame: _Frame) -> None:
    for name in step.variables_:
        given = Columns.of([frame.columns[name]])
        frame.inputs.use_missingness(given, none_is_missing=True)
        frame.appended.extend(missing_flags(given, given, _MARKERS, frame.inputs).held_as("int8"))


def _cap(step: Any, frame: _Frame) -> None:
    for name in step.variables_:
        low, high = step.left_tail_caps_.get(name, -np.inf), step.right_tail_caps_.get(name, np.inf)
        rows = frame.numbers(step, name, [low, high])
        if step.missing_values == "raise":
            rows = _finite(step, rows, frame.matrix.typing)
        # The lower cap comes last, and so wins if the two cross.
        bounds = float(low), float(np.fmax(low, high) if high == high else high)
        capped = clip(rows, *bounds)
        frame.columns[name] = capped.named("capped ").held_as(frame.columns[name].type).at(0)
        if getattr(step, "add_indicators", False):
            exact = compared(rows, [[low, high]], step, frame.matrix.typing)
            capped = clip(exact, *bounds)
            tails = {"left": (capped > exact, "low"), "right": (capped < exact, "high")}
            for tail, (test, word) in tails.items():
                if step.tail in (tail, "both"):
                    flag = test.cast("input").named([(0, f" is {word}")], rows)
                    frame.appended.extend(flag.held_as(FLOAT64))


def _finite(step: Any, rows: Columns, typing: Typing) -> Columns:
    """Give the same column, but fail on the values on which the step does."""
    refusal = f"the {name_of(step)} takes no missing or infinite value in {place_of(rows.at(0))}"
    given = placed_among(rows, [[]], typing) if rows.may_be_inexact else rows
    zero = look_up(given, [np.nan, np.inf, -np.inf], [0] * 4, [True, True, True, False], refusal)
    return zero + rows


def _curve(step: Any, frame: _Frame) -> None:
    compute, is_outside, refused = _CURVES[name_of(step)]
    typing = frame.matrix.typing
    for name in step.variables_:
        shift = getattr(step, "C_", 0)
        shift = float(shift[name] if isinstance(shift, dict) else shift)
        given = frame.numbers(step, name, [shift])
        rows = _finite(step, given, typing)
        if is_outside is not None:
            placed = placed_among(given, [[-shift]], typing) if given.may_be_inexact else given
            test = is_outside(placed.cast("float64"), -shift).cast("float64")
            refusal = f"the {name_of(step)} takes no {refused} in {place_of(given.at(0))}"
            rows = look_up(test, [1], [0, 0], [True, False], refusal) + rows
        rows = rows.cast("float64")
        result, facts = compute(step, name, rows + shift if shift else rows, frame)
        frame.columns[name] = result.named("transformed ", rows, **facts).held_as(FLOAT64).at(0)


_Curve = tuple[Columns, dict[str, Any]]
"""A step's result for one column, and what `Columns.named` must know about its last digits."""


def _logarithm(step: Any, _name: Any, rows: Columns, _frame: _Frame) -> _Curve:
    return apply("log" if step.base == "e" else "log10", rows), {"inexact_step": name_of(step)}


def _power(step: Any, _name: Any, rows: Columns, _frame: _Frame) -> _Curve:
    exponent, samples = step.exp, np.linspace(-99, 99, 1000)
    # NumPy may take these exact ways. Neither is monotone, so they could not move.
    for power, exact in ((2, np.square), (-1, lambda x: 1.0 / x)):
        if exponent == power and np.array_equal(np.power(samples, exponent), exact(samples)):
            return exact(rows), {}
    is_whole = float(exponent).is_integer()

    def values(given: Any, _: Any) -> Any:
        # The step refuses minus infinity, the one negative number that has a fractional power.
        return np.where((given >= 0) | is_whole, np.power(given, exponent), np.nan)

    is_monotone = not is_whole or (exponent > 0 and exponent % 2 == 1)
    own = OwnValues(values, is_partial=not is_whole) if is_monotone else None
    return apply("power", rows, float(exponent)), {"inexact_step": name_of(step), "own_values": own}


def _fitted_power(method: str, step: Any, name: Any, rows: Columns, frame: _Frame) -> _Curve:
    power, curve = step.lambda_dict_[name], getattr(scipy.stats, method.replace("-", ""))
    # SciPy is asked on which types it computes otherwise than in float64.
    samples = np.arange(1.0, 100)
    with np.errstate(all="ignore"):
        wanted = curve(samples, power)
        narrow = [t for t in _NARROW if not np.array_equal(curve(samples.astype(t), power), wanted)]
    typing, type_of = frame.matrix.typing, frame.columns[name].type
    if (expected := typing.expected_as(type_of)) in narrow:
        raise TreeOpError(
            f"ONNX cannot repeat the rounding of the {name_of(step)} on the {expected} column "
            f"{name!r}: give it float64 columns, in training too"
        )
    typing.decided(Choice(name_of(step), type_of, (), tuple(narrow)))
    own = OwnValues(lambda given, _: curve(given, power), is_partial=method == "box-cox")
    result = power_curve(rows, method, np.array([power], np.float64))
    return result, {"inexact_step": name_of(step), "own_values": own}


def _bin(step: Any, frame: _Frame) -> None:
    for name in step.variables_:
        if is_tree := hasattr(binner := step.binner_dict_[name], "best_estimator_"):
            starts = _leaf_starts(binner.best_estimator_.tree_)
            below = np.nextafter(starts[:1].astype(np.float32), -np.inf) if len(starts) else [0]
        else:
            # A bin holds its upper edge, and the first holds its lower edge too.
            edges = np.array(binner, np.float64)
            starts = np.append(edges[0], np.nextafter(edges[1:], np.inf))
            below = np.nextafter(starts[:1], -np.inf)
        largest = np.finfo(np.float64).max
        asked = np.concatenate([below, starts]).clip(-largest, largest).tolist()
        answers = [row[0] if row else REFUSED for row in _ask(step, name, asked, np.float64)]

        rows = compared(frame.numbers(step, name), [starts], step, frame.matrix.typing)
        rows = _finite(step, rows, frame.matrix.typing).cast("float32" if is_tree else "float64")
        bins = apply("search_sorted", rows, precision="float64", edges=[starts])
        numbers = range(len(answers))
        is_text = any(isinstance(each, str) for each in answers)
        refused = [each is REFUSED for each in answers]
        table = [n if is_text or refused[n] else answers[n] for n in numbers]
        refusal = f"the {name_of(step)} has no bin for this value of {place_of(rows.at(0))}"
        found = look_up(bins, numbers, [*table, np.nan], [*refused, False], refusal)
        found = found.named("bin of ").held_as(FLOAT64)
        frame.columns[name] = labelled(found, as_keys(answers)) if is_text else found.at(0)


def _leaf_starts(tree: Any) -> Any:
    """Give the least float32 above each threshold of a tree on one column."""
    thresholds = tree.threshold[tree.children_left >= 0]
    near = thresholds.astype(np.float32)
    return np.unique(np.where(near > thresholds, near, np.nextafter(near, np.inf))).astype(float)


def _group_rare(step: Any, frame: _Frame) -> None:
    for name in step.variables_:
        column, kept = frame.columns[name], as_keys(step.encoder_dict_[name])
        require_exact(Columns.of([column]), step)
        (rare,), earlier = plain([step.replace_with]), dict(column.fills)
        labels = {each: each for each in kept if not is_missing(each)}
        for marker, row in zip(_MARKERS, _ask(step, name, _MARKERS, object), strict=True):
            labels[marker] = as_keys(row)[0] if row else REFUSED
        if step.missing_values != "raise" and None not in earlier:
            # Whether pandas takes NA for NaN here depends on the column's type.
            frame.inputs.note_pandas_na(column, "error")
        fills = {
            old: new if new is REFUSED else labels.get(new, rare) for old, new in earlier.items()
        }
        if REST not in earlier:
            fills = labels | fills | {REST: rare}
        frame.columns[name] = column._replace(fills=tuple(fills.items()))


def _encode(step: Any, frame: _Frame) -> None:
    for name in step.variables_:
        known = list(step.encoder_dict_[name])
        is_one_hot = name_of(step) == "OneHotEncoder"
        if is_one_hot and not known:
            del frame.columns[name]
            continue
        categories = np.fromiter(known, object, len(known))
        closed = getattr(step, "unseen", None) == "raise"
        probes = ColumnProbes.about(step, frame.columns[name], categories, closed, frame.inputs)
        rows = _ask(step, name, probes.asked, object)
        probes.refused |= [not row for row in rows]
        answers = np.array([row or [0] * (len(known) if is_one_hot else 1) for row in rows], float)
        if is_one_hot:
            del frame.columns[name]
            frame.appended.extend(probes.one_hot(scipy.sparse.csr_matrix(answers), "int64"))
        else:
            frame.columns[name] = probes.looked_up(answers, FLOAT64).at(0)


def _ask(step: Any, name: Any, values: list[Any], dtype: Any) -> list[list[Any]]:
    """Give the step's row for each value of one column. It is empty if the step refuses it."""
    pandas, alone = sys.modules["pandas"], plain_output(step)
    alone.variables_, alone.feature_names_in_, alone.n_features_in_ = [name], [name], 1
    if hasattr(step, "encoder_dict_"):
        alone.encoder_dict_ = {name: step.encoder_dict_[name]}

    def rows(places: list[int]) -> dict[int, list[Any]]:
        given = pandas.DataFrame({name: pandas.Series([values[n] for n in places], dtype=dtype)})
        try:
            return dict(zip(places, alone.transform(given).to_numpy().tolist(), strict=True))
        except ValueError:
            half = len(places) // 2
            return rows(places[:half]) | rows(places[half:]) if half else {places[0]: []}

    # Most steps refuse missing values, so the others need not be halved on their account.
    groups = [[n] for n, each in enumerate(values) if is_missing(each)]
    groups.append([n for n, each in enumerate(values) if not is_missing(each)])
    with warnings.catch_warnings(action="ignore"):
        found = {n: row for group in groups if group for n, row in rows(group).items()}
    return [found[n] for n in range(len(values))]


# Each step's curve, the comparison with zero on which it fails, and the words for such values.
_NOT_POSITIVE = np.less_equal, "zero or negative value"
_CURVES: dict[str, tuple[Callable[..., _Curve], Any, str]] = {
    "LogTransformer": (_logarithm, *_NOT_POSITIVE),
    "LogCpTransformer": (
        _logarithm,
        np.less_equal,
        "value that is zero or negative after adding C",
    ),
    "PowerTransformer": (_power, None, ""),
    "BoxCoxTransformer": (functools.partial(_fitted_power, "box-cox"), *_NOT_POSITIVE),
    "YeoJohnsonTransformer": (functools.partial(_fitted_power, "yeo-johnson"), None, ""),
    "ReciprocalTransformer": (lambda _, __, rows, ___: (1.0 / rows, {}), np.equal, "zero"),
}

# The parameters and fitted attributes of release 1.9. Each is read, or matters only in training.
_EVERYWHERE = "variables variables_ feature_names_in_ n_features_in_ _sklearn_output_config"
_SEARCH = "cv param_grid precision random_state regression scoring"
_FAMILIES: list[tuple[Callable[..., None], str, str]] = [
    (
        _select,
        """DropFeatures DropConstantFeatures DropDuplicateFeatures DropCorrelatedFeatures
        DropHighPSIFeatures SmartCorrelatedSelection SelectByInformationValue SelectByShuffling
        SelectBySingleFeaturePerformance SelectByTargetMeanPerformance RecursiveFeatureAddition
        RecursiveFeatureElimination ProbeFeatureSelection MRMR""",
        f"""{_SEARCH} bins collective confirm_variables correlated_feature_dict_
        correlated_feature_sets_ cut_off cut_off_ discrete_features distribution
        duplicated_feature_sets_ estimator feature_importances_ feature_importances_std_
        feature_performance_ feature_performance_std_ features_to_drop features_to_drop_ groups
        information_values_ initial_model_performance_ max_features method min_pct_empty_bins
        missing_values n_categories n_jobs n_neighbors n_probes p_value performance_drifts_
        performance_drifts_std_ probe_features_ psi_values_ relevance_ selection_method split_col
        split_distinct split_frac strategy switch threshold tol _cv""",
    ),
    (
        _impute,
        "MeanMedianImputer ArbitraryNumberImputer EndTailImputer CategoricalImputer",
        """arbitrary_number fill_value fold ignore_format imputation_method imputer_dict
        imputer_dict_ return_object tail""",
    ),
    (_curve, " ".join(_CURVES), "base C C_ exp lambda_dict_"),
    (_indicate, "AddMissingIndicator", "missing_only"),
    (
        _cap,
        "Winsorizer ArbitraryOutlierCapper",
        """add_indicators capping_method fold fold_ left_tail_caps_ max_capping_dict
        min_capping_dict missing_values right_tail_caps_ tail""",
    ),
    (
        _bin,
        """EqualFrequencyDiscretiser EqualWidthDiscretiser GeometricWidthDiscretiser
        ArbitraryDiscretiser DecisionTreeDiscretiser""",
        f"""{_SEARCH} bin_output binner_dict_ binning_dict bins errors q return_boundaries
        return_object scores_dict_""",
    ),
    (
        _group_rare,
        "RareLabelEncoder",
        "encoder_dict_ ignore_format max_n_categories missing_values n_categories replace_with tol",
    ),
    (
        _encode,
        """OneHotEncoder OrdinalEncoder CountFrequencyEncoder MeanEncoder WoEEncoder
        DecisionTreeEncoder""",
        f"""{_SEARCH} drop_last drop_last_binary encoder_dict_ encoding_method fill_value
        ignore_format missing_values smoothing top_categories unseen variables_binary_ _unseen""",
    ),
    (_wrap, "SklearnTransformerWrapper", "features_to_drop_ transformer transformer_"),
]
_READERS = {name: (read, known) for read, names, known in _FAMILIES for name in names.split()}
