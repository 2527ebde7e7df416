"""Read the chain of a boosted model: sums of trees, and then a RegressionModel on those sums.

All is linear up to the RegressionModel's link, so its coefficients go into the leaves.
"""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from ort_treeop.columns import links
from ort_treeop.columns.graph import Columns
from ort_treeop.conversion.readers.pmml.document import Element
from ort_treeop.conversion.readers.pmml.ensembles import (
    method_of,
    read_ensemble,
    segments_of,
    treatment_of,
    with_target,
)
from ort_treeop.conversion.readers.pmml.markup import MODELS
from ort_treeop.conversion.readers.pmml.outputs import (
    Line,
    NotLinearError,
    Outputs,
    add_outputs,
    output_named,
    with_formula,
)
from ort_treeop.conversion.readers.pmml.predicates import predicate_of
from ort_treeop.conversion.readers.pmml.scopes import Scope, by_name, fields_used_as
from ort_treeop.conversion.readers.pmml.targets import Classes, is_classifier, read_target
from ort_treeop.conversion.readers.pmml.trees import read_tree
from ort_treeop.conversion.rules.decisions import Decision, Tally, ends_of
from ort_treeop.conversion.rules.model import Scores, lone_tree

MAX_TABLES_PER_SUM = 2
_REGRESSION_LINKS = {
    "none": (),
    "logit": (links.sigmoid,),
    "softmax": (links.sigmoid,),
    "exp": (links.exp,),
}


def read_chain(model: Element, scope: Scope, classes: Classes) -> Scores:
    *earlier, last = segments = segments_of(model)
    for segment in segments:
        if predicate_of(segment, scope) is not True:
            raise segment.error("in a modelChain, only the predicate <True> is supported")
    if treatment_of(model) == "skipSegment":
        raise model.one("Segmentation").error("skipSegment does not go with modelChain")
    final = last.one(*MODELS)
    if final.name != "RegressionModel" or is_classifier(final) != is_classifier(model):
        raise final.error(f"the chain must end in a <RegressionModel> for {model['functionName']}")
    for field in fields_used_as(final, "active"):
        if field.get("missingValueReplacement") or field.get("outliers") not in (None, "asIs"):
            raise field.error("the result of an earlier segment cannot be replaced")

    sums: list[Scores] = []
    outputs: dict[str, Line | Exception] = {}
    for number, segment in enumerate(earlier):
        member = segment.one(*MODELS)
        sums.append(_read_sum(member, scope.inside(member), classes))
        factor = sums[-1].scale / (sums[-1].divisor or 1)
        add_outputs(member, Line(number, factor, float(np.sum(sums[-1].base))), outputs)

    tables, sign, steps = _tables_and_links(final, classes)
    name = _passed_on(tables) if len(sums) == 1 and not is_classifier(final) else None
    if name is not None and isinstance(outputs.get(name), NotLinearError):
        field = by_name(member.one("Output").children)[name]
        scores = with_formula(sums[0], member, field, scope.definitions)
        scores = dataclasses.replace(scores, links=(*scores.links, *steps))
        return with_target(scores, read_target(final, classes), 0)

    factors: dict[int, dict[int, float]] = collections.defaultdict(dict)
    base = []
    for target, table in enumerate(tables):
        base.append(sign * table.number("intercept"))
        for predictor in table.children:
            line = _term(predictor, outputs)
            base[-1] += sign * line.constant
            if line.segment is not None:
                feeds = factors[line.segment]
                feeds[target] = feeds.get(target, 0) + sign * line.factor
                if len(feeds) > MAX_TABLES_PER_SUM:
                    raise predictor.error(f"a segment may feed at most {MAX_TABLES_PER_SUM} tables")

    any_null_counts = treatment_of(model) == "returnMissing"
    trees: list[Decision] = []
    for number, scores in enumerate(sums):
        if number in factors or any_null_counts:
            trees += scores.trees
            for end in (end for tree in scores.trees for end in ends_of(tree)):
                if Tally.NULL not in end.weights:
                    end.weights = {k: end.weights[0] * each for k, each in factors[number].items()}
    scores = Scores(trees, len(tables), base=base, links=steps)
    return with_target(scores, read_target(final, classes), len(classes.numbers))


def _passed_on(tables: Sequence[Element]) -> str | None:
    """Name the field that a table only passes on, as that of a transformed target does."""
    (table,) = tables
    if len(table.children) != 1 or table.number("intercept"):
        return None
    (term,) = table.children
    return term["name"] if term.number("coefficient") == term.number("exponent", 1) == 1 else None


def _read_sum(model: Element, scope: Scope, classes: Classes) -> Scores:
    if model.name == "RegressionModel" or is_classifier(model):
        raise model.error("only regression trees and their sums can feed a chain's last segment")
    if model.name == "TreeModel":
        return lone_tree(read_tree(model, scope, classes), 0)
    if method_of(model) == "modelChain":
        raise model.error("a modelChain within another is not supported")
    scores = with_target(read_ensemble(model, scope, classes), read_target(model, classes), 0)
    varies = any(Tally.ANSWERED in end.weights for tree in scores.trees for end in ends_of(tree))
    if varies or scores.links or scores.default is not None:
        raise model.error(
            "in a modelChain, a sum cannot leave segments out, nor its Target do more than rescale"
        )
    return scores


def _term(predictor: Element, outputs: Outputs) -> Line:
    if predictor.number("exponent", 1) != 1:
        raise predictor.error("only an exponent of 1 is supported")
    segment, factor, constant = output_named(predictor["name"], predictor, outputs)
    coefficient = predictor.number("coefficient")
    return Line(segment, factor * coefficient, constant * coefficient)


def _tables_and_links(
    model: Element, classes: Classes
) -> tuple[list[Element], int, Sequence[links.Link]]:
    """Give each margin's table, the margins' sign, and the links that make the result of them."""
    if not is_classifier(model):
        method = model.choice("normalizationMethod", _REGRESSION_LINKS, "none")
        return [model.one("RegressionTable")], 1, _REGRESSION_LINKS[method]
    tables = model.every("RegressionTable")
    by_class = {classes.number(table, "targetCategory"): table for table in tables}
    if not 2 <= len(tables) == len(by_class) == len(classes.numbers):
        raise model.error("it must have one <RegressionTable> for each class")
    methods = ("softmax", "logit") if len(tables) == 2 else ("softmax",)
    if model.choice("normalizationMethod", methods, "none") == "softmax":
        return [by_class[number] for number in sorted(by_class)], 1, [links.softmax]
    # The first table gives its class's probability, and the other class has the rest.
    return tables[:1], 1 if by_class[1] is tables[0] else -1, [_both_probabilities]


def _both_probabilities(margins: Columns) -> Columns:
    return links.sigmoid_of_negated(margins * [1, -1])
