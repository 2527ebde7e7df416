"""Read Stacking and the chains, in which one model reads another's predictions."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ort_treeop.columns.graph import (
    IN_FLOAT32,
    Columns,
    Node,
    apply,
    inexact,
    input_columns,
    nodes_behind,
    side_by_side,
)
from ort_treeop.columns.types import FLOAT64
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.readers.sklearn.wrappers.meta_estimator import Member, MetaEstimator
from ort_treeop.conversion.readers.sklearn.wrappers.per_target import several_outputs
from ort_treeop.conversion.readers.sklearn.wrappers.results import Result, classified
from ort_treeop.errors import TreeOpError


def read_stacking(wrapper: Any, options: Options) -> Model:
    classes = [wrapper.classes_] if is_classifier(wrapper) else []
    if classes and isinstance(classes[0], list):
        raise TreeOpError(
            "a StackingClassifier with several outputs does not convert: put one of one output "
            "in a MultiOutputClassifier"
        )
    meta = MetaEstimator(wrapper, options, "trainer")
    members = list(map(meta.add, wrapper.estimators_))
    methods = [method for method in wrapper.stack_method_ if method != "drop"]
    passed = range(members[0].model.metadata.n_features if wrapper.passthrough else 0)
    types = [
        "int64" if method == "predict" and classes else member.model.metadata.answer_dtype
        for member, method in zip(members, methods, strict=True)
    ]
    widths = wrapper._n_feature_outs
    final = meta.add_on_array(wrapper.final_estimator_, [*[None] * sum(widths), *passed], types)
    last = final.model.metadata
    metadata = meta.describe(
        classes, answer_dtype=last.answer_dtype, proba_layout=last.proba_layout
    )

    meta.compares = bool(_tree_nodes(final.model))
    parts = []
    for member, method in zip(members, methods, strict=True):
        result = meta.ask(_with_own_logits(member) if meta.compares else member)
        parts.append(result.positive(method))
        _require_own_bits(parts[-1], result, final)
    names = [
        (f"{name} {column}" if width > 1 else name,)
        for name, width in zip(_names(wrapper), widths, strict=True)
        for column in range(width)
    ]
    meta.compares = False
    result = meta.ask(
        final, side_by_side([side_by_side(parts).named(names), input_columns(passed)])
    )
    if not classes:
        return meta.model(metadata, {"prediction": result.of("predict")})
    probabilities = None if last.proba_layout == "none" else result.of("predict_proba")
    return meta.model(metadata, classified(metadata, probabilities, result.winner, result.margins))


def _tree_nodes(model: Model) -> list[Node]:
    return [node for node in nodes_behind(model.head.values()) if node.function == "trees"]


def _with_own_logits(member: Member) -> Member:
    """Refuse a file's float32 logit, whose error would show in any trees that read it."""

    def change(node: Node) -> Columns:
        is_single = (node.function, node.precision) == ("logit", "float32")
        return (dataclasses.replace(node, function="c_logit") if is_single else node).columns

    return member._replace(model=member.model.with_nodes(change))


def _require_own_bits(scores: Columns, result: Result, reader: Member) -> None:
    """Refuse if trees would compare last digits that we cannot repeat."""
    step, model = next(filter(None, (each.inexact_step for each in scores)), None), reader.model
    if step is None or not _tree_nodes(model):
        return
    steps = (node.inexact_step or "" for node in nodes_behind([scores]))
    step = next((each for each in steps if each.endswith(IN_FLOAT32)), step)
    remedy = "use a member without that step"
    if step.startswith("the matrix product"):
        remedy = "cast the training rows to float64"
    elif getattr(result.estimator, "objective", None) == "multi:softmax":
        remedy = "give the first the objective multi:softprob"
    # Rounding to float32 hides the last digits of a float64.
    if result.metadata.answer_dtype == "float64" and not step.endswith(IN_FLOAT32):
        marked = model.reading(inexact(input_columns(model.metadata.n_features), step))
        wide = (n for n in _tree_nodes(marked) if n.params["forest"].precision == "float64")
        if not any(column.inexact_step == step for node in wide for column in node.operands):
            return
        remedy = "put FunctionTransformer(numpy.float32) before that model, in a Pipeline"
    raise TreeOpError(
        f"ONNX cannot repeat the last digits of {step}, from which the scores of the "
        f"{name_of(result.estimator)} come, and the {name_of(reader.estimator)} compares "
        f"them: {remedy}, and fit again"
    )


def _names(wrapper: Any) -> list[str]:
    return [f"score of {name}" for name, member in wrapper.estimators if member != "drop"]


def read_chain(wrapper: Any, options: Options) -> Model:
    meta, own = (
        MetaEstimator(wrapper, options, "trainer", compares=True),
        range(wrapper.n_features_in_),
    )
    members = [
        meta.add_on_array(member, [*own, *[None] * number], [FLOAT64])
        for number, member in enumerate(wrapper.estimators_)
    ]
    method = getattr(wrapper, "chain_method_", "predict")
    if method not in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        raise TreeOpError(f"the {name_of(wrapper)}'s chain_method {method!r} is unknown")
    order = np.argsort(wrapper.order_).tolist()
    fields: dict[str, Any] = {"answer_dtype": "float64", "predict_ndim": 2}
    classes = []
    if is_classifier(wrapper):
        classes = [np.asarray(members[n].estimator.classes_, np.float64) for n in order]
        has_pairs = members[0].has("predict_proba") and {len(each) for each in classes} == {2}
        fields["proba_layout"] = "positive" if has_pairs else "none"
    metadata = meta.describe(classes, **fields)

    results, columns = [], input_columns(own)
    for member, target in zip(members, wrapper.order_, strict=True):
        results.append(meta.ask(_with_own_logits(member), columns))
        if method == "predict_log_proba":
            added = inexact(
                apply("log", results[-1].positive("predict_proba")), "NumPy's logarithm"
            )
        else:
            added = results[-1].positive(method)
        for reader in members[len(results) : len(results) + 1]:  # The later ones are of its kind.
            _require_own_bits(added, results[-1], reader)
        columns = side_by_side([columns, added.named([(f"output {target}",)] * len(added))])
    return meta.model(metadata, several_outputs(metadata, [results[n] for n in order], wrapper))
