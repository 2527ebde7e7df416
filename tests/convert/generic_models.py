"""Write generic tree models as JSON documents, and evaluate them as the schema's comments say."""

import math
import operator

from google.protobuf import json_format

from ort_treeop.conversion.readers.tensorflow.schema import message_type

COMPARISONS = {
    "LESS_OR_EQUAL": operator.le,
    "LESS_THAN": operator.lt,
    "GREATER_OR_EQUAL": operator.ge,
    "GREATER_THAN": operator.gt,
}


def dense(*values):
    return {"leaf": {"vector": {"value": [{"float_value": value} for value in values]}}}


def sparse(values):
    entries = {str(key): {"double_value": value} for key, value in values.items()}
    return {"leaf": {"sparse_vector": {"sparse_value": entries}}}


def split(feature, threshold, left, right, comparison="LESS_OR_EQUAL", default="LEFT"):
    """`feature` is a name, or the weight of each name. `threshold` is a float or a Value."""
    test = {
        "type": comparison,
        "threshold": threshold if isinstance(threshold, dict) else {"double_value": threshold},
    }
    if isinstance(feature, dict):
        names = [{"id": name} for name in feature]
        test["oblique"] = {"features": names, "weights": list(feature.values())}
    else:
        test["feature_id"] = {"id": feature}
    return {
        "binary_node": {
            "left_child_id": left,
            "right_child_id": right,
            "default_direction": default,
            "inequality_left_child_test": test,
        }
    }


def tree(*nodes):
    return {"decision_tree": {"nodes": list(nodes)}}


def stump(feature, threshold=0.5, *settings):
    return tree(split(feature, threshold, 1, 2, *settings), dense(1), dense(2))


def ensemble(technique, *models):
    members = [{"submodel": model} for model in models]
    return {"ensemble": {"members": members, f"{technique}_combination_technique": {}}}


def message(document):
    name = "ModelAndFeatures" if "model" in document else "Model"
    return json_format.ParseDict(document, message_type(name)())


NESTED = ensemble(
    "summation",
    ensemble(
        "averaging",
        tree(
            split({"age": 0.5, "income": -1.25}, 0.75, 9, 4, "GREATER_THAN", "RIGHT")
            | {"node_id": 7},
            dense(1, 0, -2) | {"node_id": 4},
            split("income", {"int32_value": 1}, 4, 0, "LESS_THAN") | {"node_id": 9},
            sparse({2: 0.5}) | {"node_id": 0},
        ),
        tree(dense(3, 3, 6)),
        ensemble(
            "summation",
            tree(
                split("height [m/s]", {"float_value": 0.25}, 1, 2), sparse({0: 1, 1: 4}), sparse({})
            ),
            tree(
                split({"age": 2.0}, 1.0, 2, 1, "GREATER_OR_EQUAL"), sparse({1: 7}), sparse({0: 9})
            ),
        ),
    ),
    tree(split("age", 0.1, 1, 2, "LESS_THAN", "RIGHT"), dense(0, 1, 0), dense(5, 0, 0)),
)
NESTED_NAMES = ("age", "height [m/s]", "income")


def evaluate(model, features, n_outputs):
    """The outputs for one row, which is a dict of Python floats."""
    if "ensemble" in model:
        parts = [
            evaluate(each["submodel"], features, n_outputs) for each in model["ensemble"]["members"]
        ]
        count = len(parts) if "averaging_combination_technique" in model["ensemble"] else 1
        return [sum(values) / count for values in zip(*parts, strict=True)]
    nodes = model["decision_tree"]["nodes"]
    by_id = {node.get("node_id", position): node for position, node in enumerate(nodes)}
    node = nodes[0]
    while "binary_node" in node:
        branch = node["binary_node"]
        node = by_id[branch["left_child_id" if _goes_left(branch, features) else "right_child_id"]]
    if "vector" in node["leaf"]:
        return [_number(value) for value in node["leaf"]["vector"]["value"]]
    entries = node["leaf"]["sparse_vector"]["sparse_value"]
    return [_number(entries[str(key)]) if str(key) in entries else 0 for key in range(n_outputs)]


def _goes_left(branch, features):
    test = branch["inequality_left_child_test"]
    if "oblique" in test:
        terms = zip(test["oblique"]["features"], test["oblique"]["weights"], strict=True)
        value = 0.0
        for feature, weight in terms:
            value += features[feature["id"]] * weight
    else:
        value = features[test["feature_id"]["id"]]
    if math.isnan(value):
        return branch["default_direction"] == "LEFT"
    return COMPARISONS[test["type"]](value, _number(test["threshold"]))


def _number(value):
    (number,) = value.values()
    return number
