"""PMML 3.x and 4.x: a TreeModel, or a MiningModel of trees."""

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.pmml.chains import read_chain
from ort_treeop.conversion.readers.pmml.document import Element, parse
from ort_treeop.conversion.readers.pmml.ensembles import method_of, read_ensemble, with_target
from ort_treeop.conversion.readers.pmml.scopes import Scope
from ort_treeop.conversion.readers.pmml.targets import Classes, is_classifier, read_target
from ort_treeop.conversion.readers.pmml.trees import read_tree
from ort_treeop.conversion.rules.model import RuleModel, lone_tree


def read(data: bytes, options: Options) -> RuleModel:
    options.refuse("rounds", source="a PMML model")
    root = parse(data)
    model = root.one("TreeModel", "MiningModel")
    _refuse_other_results(model)
    scope, columns, invalid = Scope.of_inputs(root, model)
    classes = Classes(root, model)
    target = read_target(model, classes)
    if model.name == "TreeModel":
        tree = read_tree(model, scope, classes)
        scores = lone_tree(tree, len(classes.numbers))
    else:
        read_segments = read_chain if method_of(model) == "modelChain" else read_ensemble
        scores = read_segments(model, scope, classes)
        scores = with_target(scores, target, len(classes.numbers))
    if is_classifier(model) and not classes.numbers:
        raise model.error("it names no class")
    return RuleModel(
        "pmml",
        [field.name for field in columns],
        {place: list(field.codes) for place, field in enumerate(columns) if field.type == "string"},
        list(classes.numbers),
        scores,
        invalid,
        options.raw_scores,
        needs_float64=True,
    )


def _refuse_other_results(model: Element) -> None:
    """We give the target's prediction, which must not pass for a result computed from it."""
    output = model.optional("Output")
    for field in output.children if output else ():
        computes = any(child.name not in ("FieldRef", "Value") for child in field.children)
        if computes and field.get("isFinalResult") not in ("false", "0"):
            raise field.error(
                f"{field['name']!r} is computed from the prediction, which is not supported: "
                "remove the element to get the prediction itself"
            )
