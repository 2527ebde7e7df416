"""Every reader produces a `Forest`, which holds flat arrays and no object per node."""

import dataclasses
import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.forest.limits import MAX_FEATURES
from ort_treeop.forest.sets import Sets
from ort_treeop.metadata import Precision

LEAF = -1


class Mode(enum.IntEnum):
    """A mode is how a node tests `x` against its threshold or set. The numbers are ONNX's."""

    LEQ = 0
    LT = 1
    GTE = 2
    GT = 3
    EQ = 4
    NEQ = 5
    MEMBER = 6


class Aggregate(enum.IntEnum):
    """An aggregate combines the weights that reach a target. A mean is a sum, scaled later."""

    SUM = 1
    MIN = 2
    MAX = 3


class Rounding(enum.Enum):
    """A set test takes a fractional value as it is, or first makes it whole in one of two ways."""

    EXACT = enum.auto()
    FLOOR = enum.auto()
    TRUNCATE = enum.auto()


@dataclass
class TreeArrays:
    """These arrays describe one tree, or several, to `Forest.from_trees`. A root is node 0.

    `mode` and `missing_true` may be one value for all nodes. What does not apply to a node (a
    leaf's feature, a split's value) is ignored.
    """

    true_child: ArrayLike
    """A negative entry marks a leaf."""
    false_child: ArrayLike
    feature: ArrayLike
    threshold: ArrayLike
    value: ArrayLike
    """The shape is `[nodes]`, or `[nodes, W]` for vector leaves. The forest leaves out zeros."""
    target: ArrayLike = 0
    """This lists the target of each of the W values, or is the first of W consecutive targets."""
    mode: ArrayLike = Mode.LEQ
    missing_true: ArrayLike = False
    sets: Sets | Mapping[int, ArrayLike] = field(default_factory=dict)
    """Each MEMBER node maps to the members of its set."""
    cover: ArrayLike | None = None
    node_id: ArrayLike | None = None
    """By default, a node's id is its position in its tree."""
    sizes: ArrayLike | None = None
    """If the arrays hold trees end to end, this has each one's number of nodes. Children still
    count from their own root, but the nodes of `sets` are positions in these arrays."""
    target_shift: ArrayLike = 0
    """Each tree's entry is added to its targets."""


@dataclass
class Forest:
    """A forest holds trees as the trainer defines them, with nothing adapted to a runtime.

    Leaves are nodes too. Nodes may come in any order, be unreachable, or be shared.
    """

    roots: NDArray[np.int32]

    # An entry per node.
    true_child: NDArray[np.int32]
    """An entry of LEAF marks a leaf."""
    false_child: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]
    """The thresholds are exactly the trainer's, and never rounded."""
    mode: NDArray[np.uint8]
    missing_true: NDArray[np.bool_]
    """Where this is true, NaN takes the true branch, whatever the mode."""

    # An entry per weight, in any order. A leaf may have any number of them.
    weight_node: NDArray[np.int32]
    weight_target: NDArray[np.int32]
    weight_value: NDArray[np.float64]

    n_targets: int
    n_features: int | None
    """This is the width of the tree node's input, if it is known."""

    # An entry per member of a set, in any order.
    member_node: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    member_value: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    # An entry per node, where the source has them.
    cover: NDArray[np.float64] | None = None
    """The cover is how much training data reached the node, as the trainer's SHAP values count."""
    node_id: NDArray[np.int32] | None = None
    """The trainer reports this number for a row that ends in the node."""

    precision: Precision = "float64"
    """With float32, the trainer rounds its input to float32 before any test."""
    rounding: Rounding = Rounding.EXACT
    aggregate: Aggregate = Aggregate.SUM

    @classmethod
    def from_trees(cls, trees: Iterable[TreeArrays], **settings: Any) -> "Forest":
        """Join trees. `settings` are `n_targets`, `n_features`, `precision` and `rounding`."""
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in _ARRAY_TYPES}
        first_tree = first_node = 0
        for some in trees:
            for name, array in _tree_arrays(some, first_tree, first_node).items():
                is_own = name.startswith("member_")  # These are long, and made for this forest.
                parts[name].append(np.asarray(array).astype(_ARRAY_TYPES[name], copy=not is_own))
            first_tree += len(parts["roots"][-1])
            first_node += len(parts["feature"][-1])
        arrays: dict[str, Any] = {
            name: _joined(parts.pop(name), kind) for name, kind in _ARRAY_TYPES.items()
        }
        if len(arrays["cover"]) < first_node:
            arrays["cover"] = None
        return cls(**arrays, **settings)

    @property
    def is_split(self) -> NDArray[np.bool_]:
        return self.true_child != LEAF

    def take_nodes(self, nodes: NDArray[Any], **changes: Any) -> "Forest":
        """Keep only these nodes. `changes` must renumber each array of node indices."""
        taken = {name: old[nodes] for name, old in self._per_node() if name not in changes}
        return dataclasses.replace(self, **taken, **changes)

    def append_nodes(self, count: int, **given: ArrayLike) -> "Forest":
        """Return the forest with `count` more nodes: empty leaves, except for what is `given`."""
        arrays: dict[str, Any] = {}
        for name, old in self._per_node():
            new = np.broadcast_to(given.get(name, _EMPTY_LEAF[name]), count)
            arrays[name] = np.append(old, new.astype(old.dtype))
        return dataclasses.replace(self, **arrays)

    def _per_node(self) -> list[tuple[str, Any]]:
        arrays = ((name, getattr(self, name)) for name in _EMPTY_LEAF)
        return [(name, array) for name, array in arrays if array is not None]

    def validate(self) -> None:
        """Refuse an index that is out of range."""
        n_nodes, split = len(self.true_child), self.is_split
        check_range("a root", self.roots, n_nodes)
        check_range("a child", self.true_child[split], n_nodes)
        check_range("a child", self.false_child[split], n_nodes)
        n_features = MAX_FEATURES if self.n_features is None else self.n_features
        check_range("a split's feature", self.feature[split], n_features)
        check_range("a split's mode", self.mode[split], len(Mode))
        check_range("a weight's node", self.weight_node, n_nodes)
        check_range("a weight's target", self.weight_target, self.n_targets)
        check_range("a set's node", self.member_node, n_nodes)


_EMPTY_LEAF: dict[str, Any] = {
    "true_child": LEAF,
    "false_child": LEAF,
    "feature": 0,
    "threshold": 0,
    "mode": Mode.LEQ,
    "missing_true": False,
    "cover": 0,
    "node_id": -1,
}
_ARRAY_TYPES: dict[str, Any] = {
    "roots": np.int32,
    "true_child": np.int32,
    "false_child": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "mode": np.uint8,
    "missing_true": np.bool_,
    "cover": np.float64,
    "node_id": np.int32,
    "weight_node": np.int32,
    "weight_target": np.int32,
    "weight_value": np.float64,
    "member_node": np.int32,
    "member_value": np.float64,
}


def check_range(what: str, indices: NDArray[Any], count: int) -> None:
    """Refuse unless every index is in `[0, count)`."""
    if len(indices) and not 0 <= indices.min() <= indices.max() < count:
        bad = indices[~((indices >= 0) & (indices < count))][0]
        raise TreeOpError(f"{what} is {bad}, outside the range 0 to {count - 1}")


def _joined(parts: list[NDArray[Any]], dtype: Any) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def _tree_arrays(trees: TreeArrays, first_tree: int, first_node: int) -> dict[str, ArrayLike]:
    true_child, false_child, feature, threshold, value = map(
        np.asarray,
        (trees.true_child, trees.false_child, trees.feature, trees.threshold, trees.value),
    )
    sizes = np.asarray([len(true_child)] if trees.sizes is None else trees.sizes, np.int64)
    n_nodes, starts = int(sizes.sum()), np.cumsum(sizes) - sizes
    shapes = {array.shape for array in (true_child, false_child, feature, threshold)}
    if shapes != {(n_nodes,)} or len(value) != n_nodes or not sizes.all():
        number = first_tree + sizes.argmin()
        raise TreeOpError(f"tree {number} is empty, or its arrays differ in length")

    def checked(what: str, indices: NDArray[Any], counts: Any) -> NDArray[Any]:
        """Check before the cast to int32, and before an offset moves a child to another tree."""
        indices = np.where(split, indices, 0)
        is_good = (indices >= 0) & (indices < counts)
        if not is_good.all():
            node = int(is_good.argmin())
            number = first_tree + np.searchsorted(starts, node, "right") - 1
            count = np.broadcast_to(counts, n_nodes)[node]
            check_range(f"{what} in tree {number}", indices[node : node + 1], count)
        return indices.astype(np.int32)

    split, size_of_tree = true_child >= 0, sizes.repeat(sizes)
    root = starts.astype(np.int32).repeat(sizes)
    offset = np.where(split, root + first_node, LEAF)
    leaves = np.flatnonzero(~split)
    leaf_values = (value if value.ndim == 2 else value[:, None])[leaves]
    weights = np.flatnonzero(leaf_values != 0)
    rows, columns = np.divmod(weights, leaf_values.shape[1])
    owners, target = leaves[rows], np.asarray(trees.target)
    shift = np.broadcast_to(trees.target_shift, len(sizes)).repeat(sizes)[owners]
    sets = Sets.of(trees.sets)
    return {
        "roots": starts + first_node,
        "true_child": checked("a child", true_child, size_of_tree) + offset,
        "false_child": checked("a child", false_child, size_of_tree) + offset,
        "feature": checked("a feature", feature, MAX_FEATURES),
        "threshold": threshold,
        "mode": np.broadcast_to(trees.mode, n_nodes),
        "missing_true": np.broadcast_to(trees.missing_true, n_nodes),
        "cover": () if trees.cover is None else np.broadcast_to(trees.cover, n_nodes),
        "node_id": np.arange(n_nodes, dtype=np.int32) - root
        if trees.node_id is None
        else np.broadcast_to(trees.node_id, n_nodes),
        "weight_node": owners + first_node,
        "weight_target": shift + (target[columns] if target.ndim else target + columns),
        "weight_value": leaf_values.ravel()[weights],
        "member_node": (sets.nodes + first_node).astype(np.int32).repeat(sets.sizes),
        "member_value": sets.members,
    }
