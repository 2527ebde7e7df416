"""Store a `Model` as plain lists and arrays, which are small and hold none of our classes.

Every field is named here, and pickles hold these names. A change needs a new `VERSION`, and a
reader for the old one in `ort_treeop.stored`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.functions import FUNCTIONS
from ort_treeop.columns.graph import INPUT, Column, Columns, Node, nodes_behind
from ort_treeop.conversion.model import Model
from ort_treeop.conversion.tree_sum import Term, TreeSum
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Aggregate, Forest, Rounding
from ort_treeop.metadata import Metadata, metadata_entries, parse_metadata

State = dict[str, Any]

_FOREST_ARRAYS = """roots true_child false_child feature threshold mode missing_true weight_node
    weight_target weight_value member_node member_value cover node_id""".split()  # noqa: SIM905
_NODE_FIELDS = ("function", "width", "constants", "precision", "names", "reads", "inexact_step")
_SUM_FIELDS = ("leaf_shape", "wrappers", "unsupported", "is_prediction")
_PIECE = 2**14


def model_state(model: Model) -> State:
    nodes = [node for node in nodes_behind(model.roots) if node is not INPUT]
    numbers = {node: number for number, node in enumerate([INPUT, *nodes])}
    forests: dict[int, tuple[int, Forest]] = {}

    def columns(given: Columns) -> list[Any]:
        return [(numbers[first.node], first.alias, _narrowed(rest)) for first, rest in given.runs]

    def forest(given: Forest) -> int:
        return forests.setdefault(id(given), (len(forests), given))[0]

    def node_state(node: Node) -> State:
        params = {
            name: forest(v) if name == "forest" else _plain(v) for name, v in node.params.items()
        }
        own = {name: _plain(getattr(node, name)) for name in _NODE_FIELDS}
        return own | {"inputs": list(map(columns, node.inputs)), "params": params}

    def term_state(term: Term) -> State:
        return {
            "forest": forest(term.forest),
            "columns": columns(term.columns),
            "features": columns(term.features),
            "players": term.players,
            "scale": term.scale,
            "base": term.base,
        }

    return {
        "metadata": metadata_entries(model.metadata),
        "nodes": list(map(node_state, nodes)),
        "head": {name: columns(each) for name, each in model.head.items()},
        "dtype": model.dtype.name,
        "tree_sum": {name: getattr(model.tree_sum, name) for name in _SUM_FIELDS},
        "terms": list(map(term_state, model.tree_sum.terms)),
        "labels": model.labels,
        "default_offsets": model.default_offsets,
        "forests": [_forest_state(each) for _, each in forests.values()],
    }


def restore_model(state: State, metadata: Metadata | None = None) -> Model:
    """Undo `model_state`. `metadata` is the state's own, if the caller has read it already."""
    nodes, forests = [INPUT], list(map(restore_forest, state["forests"]))

    def columns(runs: list[Any]) -> Columns:
        return Columns(
            (Column(nodes[number], 0, alias=alias), positions.astype(np.intp))
            for number, alias, positions in runs
        )

    for each in state["nodes"]:
        if each["function"] not in FUNCTIONS:
            raise TreeOpError(f"the model has a function {each['function']!r}: upgrade ort-treeop")
        params = {name: forests[v] if name == "forest" else v for name, v in each["params"].items()}
        inputs = tuple(map(columns, each["inputs"]))
        nodes.append(Node(inputs=inputs, params=params, **{n: each[n] for n in _NODE_FIELDS}))
    terms = tuple(
        Term(
            forests[each["forest"]],
            columns(each["columns"]),
            columns(each["features"]),
            each["players"],
            each["scale"],
            each["base"],
        )
        for each in state["terms"]
    )
    return Model(
        metadata or parse_metadata(state["metadata"]),
        {name: columns(runs) for name, runs in state["head"].items()},
        np.dtype(state["dtype"]),
        TreeSum(terms, **{name: state["tree_sum"][name] for name in _SUM_FIELDS}),
        state["labels"],
        state["default_offsets"],
    )


def _forest_state(forest: Forest) -> State:
    arrays = ((name, getattr(forest, name)) for name in _FOREST_ARRAYS)
    return {name: None if array is None else _packed(array) for name, array in arrays} | {
        "n_targets": forest.n_targets,
        "n_features": forest.n_features,
        "precision": forest.precision,
        "rounding": forest.rounding.name,
        "aggregate": forest.aggregate.name,
    }


def restore_forest(state: State) -> Forest:
    return Forest(
        **{name: state[name] and _unpacked(*state[name]) for name in _FOREST_ARRAYS},
        n_targets=state["n_targets"],
        n_features=state["n_features"],
        precision=state["precision"],
        rounding=Rounding[state["rounding"]],
        aggregate=Aggregate[state["aggregate"]],
    )


def _plain(value: Any) -> Any:
    """Turn our named tuples into plain ones."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return tuple(map(_plain, value)) if isinstance(value, tuple | list) else value


def _packed(array: NDArray[Any]) -> tuple[Any, ...]:
    """Every leaf has the same filler where it has no split, and a forest's last node is a leaf."""
    bits = array.view(f"u{array.itemsize}")
    differs = bits != bits[-1:]
    return array[-1:].copy(), len(array), np.packbits(differs), _narrowed(array, differs)


def _unpacked(
    filler: NDArray[Any], length: int, differs: NDArray[np.uint8], others: NDArray[Any]
) -> NDArray[Any]:
    array, taken = np.empty(length, filler.dtype), 0
    for start in range(0, length, _PIECE):
        piece = array[start : start + _PIECE]
        is_other = np.unpackbits(differs[start // 8 : (start + _PIECE) // 8], count=len(piece))
        end = taken + int(np.count_nonzero(is_other))
        piece[:] = filler
        piece[is_other.view(bool)] = others[taken:end].astype(array.dtype)
        taken = end
    if taken != len(others):
        raise ValueError(f"an array has {len(others)} stored entries, not {taken}")
    return array


def _narrowed(array: NDArray[Any], is_kept: NDArray[np.bool_] | None = None) -> NDArray[Any]:
    """Give the same numbers, or those that are kept, in the smallest type that holds them."""
    count = len(array) if is_kept is None else np.count_nonzero(is_kept)
    for smaller in map(np.dtype, ("i1", "i2", "u2", "i4", "f4")):
        if smaller.itemsize >= array.itemsize:
            break
        narrow, end = np.empty(count, smaller), 0
        # A piece at a time stays in the cache, and the first that does not fit ends the trial.
        for start in range(0, len(array), _PIECE):
            span = slice(start, start + _PIECE)
            piece = array[span] if is_kept is None else array[span][is_kept[span]]
            own = narrow[end : (end := end + len(piece))]
            with np.errstate(all="ignore"):
                own[:] = piece
                if own.astype(array.dtype).tobytes() != piece.tobytes():
                    break
        else:
            return narrow
    return array if is_kept is None else array[is_kept]
