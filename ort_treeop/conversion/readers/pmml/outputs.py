"""Read the formulas of an `Output`, which work on a model's prediction."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ort_treeop.columns import links
from ort_treeop.columns.graph import Columns, where
from ort_treeop.conversion.readers.pmml.document import Element, as_number
from ort_treeop.conversion.readers.pmml.ensembles import with_target
from ort_treeop.conversion.readers.pmml.expressions import (
    Definitions,
    Expressions,
    Value,
    as_column,
)
from ort_treeop.conversion.readers.pmml.fields import Field
from ort_treeop.conversion.readers.pmml.scopes import by_name
from ort_treeop.conversion.readers.pmml.targets import Target, is_classifier
from ort_treeop.conversion.rules.columns import Operands
from ort_treeop.conversion.rules.model import Scores
from ort_treeop.errors import TreeOpError

MAX_EXPRESSION_DEPTH = 32
_FILLS = ("mapMissingTo", "defaultValue")


class NotLinearError(TreeOpError):
    """A formula cannot go into the leaves."""


class Line(NamedTuple):
    """Stand for `factor * sum + constant`, where `sum` is that of the trees of `segment`."""

    segment: int | None
    factor: float
    constant: float


Outputs = Mapping[str, Line | Exception]
"""By name. An output that we cannot follow is refused only if it is used."""


def computes_result(model: Element) -> bool:
    """Say whether its Output computes a result, for which the bare prediction must not pass."""
    return bool(_computed_results(model))


def with_computed_result(
    scores: Scores, models: Sequence[Element], definitions: Definitions
) -> Scores:
    """Give the one result that these models' Outputs compute, in place of the prediction."""
    results = [(model, field) for model in models for field in _computed_results(model)]
    if not results:
        return scores
    model, field = results[-1]
    try:
        if len(results) > 1:
            raise results[0][1].error("it is another computed result, and a model gives only one")
        if is_classifier(model):
            raise model.error("a classifier gives only its label and its probabilities")
        try:
            return _computed(scores, model, field)
        except NotLinearError:
            return with_formula(scores, model, field, definitions)
    except TreeOpError as error:
        raise field.error(
            f"cannot compute {field['name']!r} ({error}): give each computed OutputField "
            'isFinalResult="false" to get the prediction before their formulas, and apply those '
            "yourself"
        ) from None


def _computed_results(model: Element) -> list[Element]:
    """List the final fields that have a formula, but for those that are a step toward another."""
    output = model.optional("Output")
    results: list[Element] = []
    used: set[str | None] = set()
    for field in reversed(output.children if output else ()):
        computes = any(child.name not in ("FieldRef", "Value") for child in field.children)
        is_final = field.get("isFinalResult") not in ("false", "0")
        if computes and is_final and field["name"] not in used:
            results.insert(0, field)
        if (computes and is_final) or field["name"] in used:
            used.update(part.get("field") for part in _parts(field))
    return results


def _parts(element: Element) -> Iterator[Element]:
    waiting = [element]
    while waiting:
        yield (part := waiting.pop())
        waiting += part.children


def _computed(scores: Scores, model: Element, field: Element) -> Scores:
    """Follow a linear formula, or the logistic function of one, as R's gbm writes them."""
    outputs: dict[str, Line | Exception] = {}
    add_outputs(model, Line(0, 1, 0), outputs)
    formula = _expression(field)
    exponent = formula and _logistic_exponent(formula)
    line = _line(exponent, outputs, 0) if exponent else output_named(field["name"], field, outputs)
    if not line.factor:
        raise field.error("it does not depend on the prediction")
    if exponent is None:
        return with_target(scores, Target(factor=line.factor, constant=line.constant), 0)
    if scores.default is not None:
        raise field.error("a default value cannot go through the logistic function")
    scores = with_target(scores, Target(factor=-line.factor, constant=-line.constant), 0)
    return dataclasses.replace(scores, links=(*scores.links, links.sigmoid))


def with_formula(
    scores: Scores, model: Element, field: Element, definitions: Definitions
) -> Scores:
    """Apply any other formula to the prediction, as a link."""
    if scores.default is not None:
        raise field.error("a default value cannot go through a formula that is not linear")
    earlier = by_name(model.one("Output").children)
    if any(
        part.get(name)
        for each in (*earlier.values(), *definitions.functions.values())
        for part in _parts(each)
        for name in _FILLS
    ):
        raise field.error("a formula cannot stand in for a missing value")
    found: dict[str, Field] = {}

    def find(name: str, user: Element, depth: int) -> Field:
        if name not in earlier:
            raise user.error(f"{name!r} is not an earlier output")
        if name not in found:
            value, formula = Value("double", 0), _expression(earlier[name])
            if formula is not None:
                value = Expressions(find, definitions, feeds_splits=False).read(
                    formula, depth, value
                )
            if value.type in ("string", "boolean"):
                raise earlier[name].error("it is not a number")
            found[name] = Field(name, "double", as_column(value.column), failed=value.failed)
        return found[name]

    result = find(field["name"], field, 0)
    column, failed = result.column, as_column(result.failed)

    def link(prediction: Columns) -> Columns:
        operands = Operands(prediction, [column, failed])
        value, has_failed = (operands.columns[operands.places[each]] for each in (column, failed))
        return where(has_failed > 0, math.nan, value)

    return dataclasses.replace(scores, links=(*scores.links, link))


def _logistic_exponent(expression: Element) -> Element | None:
    """Find `x` in `1 / (1 + exp(x))`."""
    for function, n_ones in (("/", 1), ("+", 1), ("exp", 0)):
        is_applied = expression.name == "Apply" and expression.get("function") == function
        if not is_applied or len(expression.children) != n_ones + 1:
            return None
        expression.check_attributes()
        *ones, expression = expression.children
        if any(one.name != "Constant" or as_number(one.text) != 1 for one in ones):
            return None
    return expression


def _expression(field: Element) -> Element | None:
    """Return a field's formula, or None if the field is the prediction itself."""
    field.choice("dataType", ("double", "float"), "double")
    kind = field.choice("feature", ("predictedValue", "transformedValue"), "predictedValue")
    if field.get("segmentId") is not None:
        raise field.error("segmentId is not supported")
    if kind == "transformedValue" and len(field.children) != 1:
        raise field.error("it must have one expression")
    return field.children[0] if kind == "transformedValue" else None


def add_outputs(model: Element, result: Line, outputs: dict[str, Line | Exception]) -> None:
    output = model.optional("Output")
    for field in output.children if output else ():
        if field["name"] in outputs:
            raise field.error(f"there is a field {field['name']!r} already")
        try:
            formula = _expression(field)
            outputs[field["name"]] = result if formula is None else _line(formula, outputs, 0)
        except ValueError as error:
            outputs[field["name"]] = error


def output_named(name: str, user: Element, outputs: Outputs) -> Line:
    found = outputs.get(name) or user.error(f"{name!r} is not an earlier output")
    if isinstance(found, Exception):
        raise found
    return found


def _line(expression: Element, outputs: Outputs, depth: int) -> Line:
    if expression.name not in ("FieldRef", "Constant", "Apply") or any(map(expression.get, _FILLS)):
        raise expression.error("in an Output, only arithmetic with constants is supported")
    if depth > MAX_EXPRESSION_DEPTH:
        raise expression.error(f"expressions may be nested at most {MAX_EXPRESSION_DEPTH} deep")
    expression.check_attributes()
    if expression.name == "FieldRef":
        return output_named(expression["field"], expression, outputs)
    if expression.name == "Constant":
        number = as_number(expression.text)
        if number is None or math.isinf(number):
            raise expression.error(f"{expression.text!r:.80} is not a finite number")
        return Line(None, 0, number)

    function = expression["function"]
    not_linear = expression.error(f"{function!r:.80} is not linear in one prediction")
    if function not in ("+", "-", "*", "/"):
        raise NotLinearError(str(not_linear))
    if len(expression.children) != 2:
        raise expression.error(f"{function} takes two arguments")
    left, right = (_line(child, outputs, depth + 1) for child in expression.children)
    segment = right.segment if left.segment is None else left.segment
    if function in "+-" and right.segment in (None, segment):
        sign = 1 if function == "+" else -1
        return Line(
            segment, left.factor + sign * right.factor, left.constant + sign * right.constant
        )
    if function == "*" and None in (left.segment, right.segment):
        factor = left.factor * right.constant + right.factor * left.constant
        return Line(segment, factor, left.constant * right.constant)
    if function == "/" and left.segment is not None and right.segment is None and right.constant:
        return Line(segment, left.factor / right.constant, left.constant / right.constant)
    raise NotLinearError(str(not_linear))
