"""Read a TreeModel, or a MiningModel of trees, from PMML 3.x or 4.x."""

from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.pmml.chains import read_chain
from ort_treeop.conversion.readers.pmml.document import parse
from ort_treeop.conversion.readers.pmml.ensembles import (
    method_of,
    read_ensemble,
    segments_of,
    with_target,
)
from ort_treeop.conversion.readers.pmml.markup import MODELS
from ort_treeop.conversion.readers.pmml.outputs import computes_result, with_computed_result
from ort_treeop.conversion.readers.pmml.scopes import Scope
from ort_treeop.conversion.readers.pmml.targets import Classes, is_classifier, read_target
from ort_treeop.conversion.readers.pmml.trees import read_lone_tree
from ort_treeop.conversion.rules.model import RuleModel


def read(data: bytes, options: Options) -> Model:
    options.refuse("rounds", source="a PMML model")
    root = parse(data)
    model = root.one("TreeModel", "MiningModel")
    scope, columns, invalid = Scope.of_inputs(root, model)
    classes = Classes(root, model)
    target = read_target(model, classes)
    is_chain = model.name == "MiningModel" and method_of(model) == "modelChain"
    # The Output of a chain's last segment is the chain's too, and comes before the chain's Targets.
    last = [segments_of(model)[-1].one(*MODELS)] if is_chain else []
    if model.name == "TreeModel":
        scores = read_lone_tree(model, scope, classes)
    else:
        scores = (read_chain if is_chain else read_ensemble)(model, scope, classes)
        if not any(map(computes_result, last)):
            scores = with_target(scores, target, len(classes.numbers))
    scores = with_computed_result(scores, [model, *last], scope.definitions)
    if is_classifier(model) and not classes.numbers:
        raise model.error("it names no class")
    return RuleModel(
        "pmml",
        [field.name for field in columns],
        {place: list(field.codes) for place, field in enumerate(columns) if field.type == "string"},
        list(classes.numbers),
        scores,
        [*invalid, *scope.failures],
        options.raw_scores,
        precision="float64",
        computed_names=scope.tested_names,
    ).build()
