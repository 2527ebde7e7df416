"""Find which field a name means within a model."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

from ort_treeop.conversion.readers.pmml.document import Element
from ort_treeop.conversion.readers.pmml.expressions import (
    MAX_DEPTH,
    Definitions,
    Expressions,
    Value,
    as_field,
    cast,
    require_exact,
)
from ort_treeop.conversion.readers.pmml.fields import (
    Field,
    Indicator,
    data_type,
    read_field,
    to_float32,
    treat,
)
from ort_treeop.conversion.rules.columns import AsFloat32, Check, Operand
from ort_treeop.errors import TreeOpError

MAX_DERIVATIONS = 16
_ADVICE = "a DataField and an active MiningField, and compute it yourself"
_USAGES = (
    *("active", "predicted", "target", "supplementary"),
    *("group", "order", "frequencyWeight", "analysisWeight"),
)


class Scope:
    """Hold a model's fields, and those of the models around it."""

    def __init__(self, parent: "Scope | None") -> None:
        self._parent = parent
        self._fields: dict[str, Field] = {}
        self._derived: dict[str, Element] = {}
        self._results: dict[Any, Field] = {} if parent is None else parent._results
        self.failures: dict[Check, None] = {} if parent is None else parent.failures
        """What finds the rows on which a field that a tree tests cannot be computed."""
        self.tested_names: dict[Operand, str] = {} if parent is None else parent.tested_names
        self.definitions: Definitions = Definitions() if parent is None else parent.definitions

    @classmethod
    def of_inputs(cls, root: Element, model: Element) -> tuple["Scope", list[Field], list[Check]]:
        """Give the top model's scope, its columns, and the checks that rule out a prediction."""
        declared = by_name(root.one("DataDictionary").every("DataField"))
        scope, invalid = cls(None), []
        columns: list[Field] = []
        for name, element in by_name(fields_used_as(model, "active")).items():
            if name not in declared:
                raise element.error(f"the DataDictionary has no field {name!r}")
            columns.append(read_field(declared[name], len(columns), element.get("optype")))
            scope._fields[name], rejections = treat(columns[-1], element, is_top=True)
            invalid += rejections
        if not columns:
            raise model.one("MiningSchema").error("the model has no active field")
        if shared := root.optional("TransformationDictionary"):
            scope.definitions.functions = by_name(shared.every("DefineFunction"))
        scope._define(shared)
        scope._define(model.optional("LocalTransformations"))
        return scope, columns, invalid

    def inside(self, model: Element) -> "Scope":
        """Make the scope of a segment's model."""
        scope = Scope(self)
        for name, element in by_name(fields_used_as(model, "active")).items():
            if element.attributes.keys() - {"name", "usageType", "importance"}:
                scope._fields[name] = self._once(self.find(name, element), element, _treat_again)
        scope._define(model.optional("LocalTransformations"))
        return scope

    def find(self, name: str, user: Element, depth: int = 0) -> Field:
        if name not in self._fields and name in self._derived:
            if depth >= MAX_DEPTH:
                raise user.error(f"fields derive from each other more than {MAX_DEPTH} deep")
            element = self._derived[name]
            expression = _expression(element)
            if expression.name in ("FieldRef", "NormDiscrete"):
                expression.check_attributes()
                source = self.find(expression["field"], expression, depth + 1)
                self._fields[name] = self._once(source, element, _derive)
            else:
                self._fields[name] = self._compute(element, depth)
        if name in self._fields:
            return self._fields[name]
        if self._parent is None:
            raise user.error(f"{name!r} is not an active field of the model, nor derived from one")
        return self._parent.find(name, user, depth)

    def note_use(self, field: Field) -> None:
        self.tested_names.setdefault(field.column, field.name)
        if field.inexact:
            with _advising(field.name):
                require_exact(field.inexact)
        if not isinstance(field.failed, float):
            self.failures[Check("inside", field.failed, 1, 1)] = None

    def _compute(self, element: Element, depth: int) -> Field:
        kind, name = data_type(element), element["name"]
        expressions = Expressions(self.find, self.definitions)
        with _advising(name):
            value = expressions.read(_expression(element), depth, Value(kind, math.nan))
            field = as_field(name, cast(value, element, kind))
        if element.get("optype") != "ordinal":
            return field
        order = tuple(field.parse(each["value"], each) for each in element.every("Value"))
        return dataclasses.replace(
            field, order=order if kind == "string" or list(order) != sorted(order) else ()
        )

    def _define(self, parent: Element | None) -> None:
        for name, element in by_name(parent.every("DerivedField") if parent else []).items():
            if name in self._fields or name in self._derived:
                raise element.error(f"there is a field {name!r} already")
            self._derived[name] = element

    def _once(self, source: Field, element: Element, make: Callable[..., Field]) -> Field:
        """Make a field once, so that segments that repeat a definition share its column."""
        parts = (element, *element.children)
        key = (source, *((each.name, *each.attributes.items()) for each in parts))
        if key not in self._results:
            self._results[key] = result = make(source, element)
            if result.steps > MAX_DERIVATIONS:
                raise element.error(f"fields derive from each other more than {source.steps} deep")
        return self._results[key]


@contextlib.contextmanager
def _advising(name: str) -> Iterator[None]:
    """Add the remedy to the refusal of a derived field."""
    try:
        yield
    except TreeOpError as error:
        if str(error).endswith(_ADVICE):
            raise
        raise TreeOpError(f"{error}: make {name!r} {_ADVICE}") from None


def by_name(elements: list[Element]) -> dict[str, Element]:
    named: dict[str, Element] = {}
    for element in elements:
        if named.setdefault(element["name"], element) is not element:
            raise element.error(f"there is a field {element['name']!r} already")
    return named


def fields_used_as(model: Element, *usages: str) -> list[Element]:
    fields = model.one("MiningSchema").children
    return [each for each in fields if each.choice("usageType", _USAGES, "active") in usages]


def _treat_again(source: Field, element: Element) -> Field:
    result, rejections = treat(source, element, is_top=False)
    if rejections:
        raise element.error(
            "returnInvalid is supported in a segment only if the top model deals with such values"
        )
    if source.indicator and result.column is not source.column:
        raise element.error("the value of a NormDiscrete cannot be replaced")
    return result


def _expression(derived: Element) -> Element:
    parts = [child for child in derived.children if child.name not in ("Value", "Interval")]
    if len(parts) != 1:
        raise derived.error("it must have one expression")
    return parts[0]


def _derive(source: Field, element: Element) -> Field:
    expression, name = _expression(element), element["name"]
    kind = data_type(element) if element.get("dataType") else source.type
    if source.indicator and (expression.name != "FieldRef" or expression.get("mapMissingTo")):
        raise expression.error("the value of a NormDiscrete cannot be replaced")
    if expression.name == "NormDiscrete":
        value = source.parse(expression["value"], expression)
        indicator = Indicator(value, expression.number("mapMissingTo", math.nan))
        return Field(
            name,
            "double",
            source.column,
            indicator=indicator,
            failed=source.failed,
            inexact=source.inexact,
            steps=source.steps + 1,
        )

    is_exact = kind == source.type or (kind in ("double", "float") and source.type != "string")
    if not is_exact or element.get("optype") == "ordinal":
        wanted = kind if not is_exact else "ordinal"
        raise element.error(f"making the {source.type} {source.name!r} {wanted} is not supported")
    result = dataclasses.replace(source, name=name, type=kind, invalid=(), steps=source.steps + 1)
    if kind == "float" != source.type and not source.indicator:
        order = tuple(map(to_float32, source.order))
        result = dataclasses.replace(
            result, column=AsFloat32(source.column), order=order, inexact=None
        )
    text = expression.get("mapMissingTo")
    return result if text is None else result.filled(result.parse(text, expression))
