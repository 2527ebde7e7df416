"""Read a TreeModel as decisions."""

import dataclasses
import re

from ort_treeop.conversion.readers.pmml.document import Element
from ort_treeop.conversion.readers.pmml.predicates import predicate_of
from ort_treeop.conversion.readers.pmml.scopes import Scope
from ort_treeop.conversion.readers.pmml.targets import Classes, is_classifier, read_target
from ort_treeop.conversion.rules import blends
from ort_treeop.conversion.rules.decisions import Decision, End, choose
from ort_treeop.conversion.rules.model import BLEND, Scores, Vote, lone_tree

_BLENDS = ("weightedConfidence", "aggregateNodes")
_IF_UNKNOWN = ("none", "lastPrediction", "defaultChild", "nullPrediction", *_BLENDS)
_IF_NO_CHILD = ("returnNullPrediction", "returnLastPrediction")


def read_lone_tree(model: Element, scope: Scope, classes: Classes) -> Scores:
    """Read a file's only tree, with the further trees that blend its leaves."""
    if model.get("missingValueStrategy") != "weightedConfidence" or not is_classifier(model):
        return lone_tree(read_tree(model, scope, classes), len(classes.numbers))
    root, blend = model.one("Node"), End(BLEND)
    tree = read_tree(model, scope, classes, blend)
    more = blends.blending_trees(_fork(model, scope, classes)) if root.every("Node") else []
    cause = "the standard does not give this blend: a node lacks a count or an answer, or only "
    cause += "some of its children are ruled out"
    if more is None:
        blend.answer, blend.is_blend, more = None, True, []
        cause = f"the blend would take more than {blends.MAX_NODES:,} nodes, or paths of more "
        cause += f"than {blends.MAX_DEPTH} steps"
    condition = predicate_of(root, scope)
    trees = [tree, *(choose([(condition, each)], End(None)) for each in more)]
    scores = lone_tree(tree, len(classes.numbers))
    return dataclasses.replace(scores, trees=trees, why_not_blended=cause)


def read_tree(model: Element, scope: Scope, classes: Classes, blend: End | None = None) -> Decision:
    """Read a tree whose leaves give a number, a `Vote` or None, after the model's own `Targets`.

    A row whose answer is a blend of leaves goes to `blend`. Without that, it is refused.
    """
    if_unknown = model.choice("missingValueStrategy", _IF_UNKNOWN, "none")
    if_no_child = model.choice("noTrueChildStrategy", _IF_NO_CHILD, "returnNullPrediction")
    target, gives_votes = read_target(model, classes), is_classifier(model)
    nodes = _depth_first(model.one("Node"))
    ids = _ids(nodes)
    conditions = {node: predicate_of(node, scope) for node in nodes}
    answers = {node: _vote(node, classes) if gives_votes else _value(node) for node in nodes}

    def end(node: Element | None, cover: float | None) -> End:
        answer = answers[node] if node else None
        if node is None or answer is None:
            return End(target.default)
        return End(answer if isinstance(answer, Vote) else target.apply(answer), cover, ids[node])

    null = end(None, 0)
    decisions: dict[Element, Decision] = {}
    for node in reversed(nodes):
        below = node.every("Node")
        if not below:
            decisions[node] = end(node, _count(node))
            continue
        stop = end(node, _count_left_over(node, below))
        has_last = if_no_child == "returnLastPrediction" and node.get("score") is not None
        unknown: Decision | None = {"lastPrediction": stop, "nullPrediction": null}.get(if_unknown)
        options = [(conditions[child], decisions[child]) for child in below]
        if if_unknown == "defaultChild" and node.get("defaultChild") is not None:
            unknown = decisions[_default_child(node, below)]
        elif if_unknown == "defaultChild":
            unknown = null
        elif if_unknown in _BLENDS:
            unknown = blend or End(None, is_blend=True)
        decisions[node] = choose(options, stop if has_last else null, unknown)
    return choose([(conditions[nodes[0]], decisions[nodes[0]])], null)


def _fork(model: Element, scope: Scope, classes: Classes) -> blends.Fork:
    """Describe a tree of more than one node for `blends`."""
    gives_last = model.get("noTrueChildStrategy") == "returnLastPrediction"
    outcomes: dict[Element, blends.Fork | blends.Confidences | None] = {}
    for node in reversed(_depth_first(model.one("Node"))):
        outcomes[node] = own = _confidences(node, classes)
        if below := node.every("Node"):
            children = [blends.Child(predicate_of(c, scope), _count(c), outcomes[c]) for c in below]
            has_last = gives_last and node.get("score") is not None
            outcomes[node] = fork = blends.Fork(children, own if has_last else None)
    return fork


def _confidences(node: Element, classes: Classes) -> blends.Confidences | None:
    """Give the confidences that a node states, or else its probabilities."""
    entries = node.every("ScoreDistribution")
    if entries and all(entry.get("confidence") is not None for entry in entries):
        return {classes.number(entry, "value"): entry.amount("confidence") for entry in entries}
    vote = _vote(node, classes)
    return vote.probabilities if vote else None


def _depth_first(root: Element) -> list[Element]:
    nodes, waiting = [], [root]
    while waiting:
        nodes.append(waiting.pop())
        waiting += reversed(nodes[-1].every("Node"))
    return nodes


def _ids(nodes: list[Element]) -> dict[Element, int]:
    """Give the file's node ids if all are whole numbers, and else the nodes' positions from 1."""
    texts = [node.get("id") or "" for node in nodes]
    if all(re.fullmatch("[0-9]{1,10}", text) and int(text) < 2**31 for text in texts):
        return dict(zip(nodes, map(int, texts), strict=True))
    return {node: position for position, node in enumerate(nodes, 1)}


def _default_child(node: Element, below: list[Element]) -> Element:
    named = [child for child in below if child.get("id") == node["defaultChild"]]
    if len(named) != 1:
        raise node.error(f"defaultChild={node['defaultChild']!r:.80} names {len(named)} children")
    return named[0]


def _value(node: Element) -> float | None:
    return None if node.get("score") is None else node.number("score")


def _vote(node: Element, classes: Classes) -> Vote | None:
    entries = node.every("ScoreDistribution")
    are_stated = [entry.get("probability") is not None for entry in entries]
    if any(are_stated) and not all(are_stated):
        raise node.error("only some of its ScoreDistributions have a probability")
    attribute = "probability" if any(are_stated) else "recordCount"
    amounts = {classes.number(entry, "value"): entry.amount(attribute) for entry in entries}
    if len(amounts) != len(entries):
        raise node.error("two of its ScoreDistributions are for one class")
    total = 1 if any(are_stated) else sum(amounts.values())
    shares = {number: amount / total for number, amount in amounts.items() if amount}
    if node.get("score") is not None:
        label = classes.number(node, "score")
        return Vote(label, shares or {label: 1.0})
    # The node's first entry wins a tie.
    return Vote(max(shares, key=shares.__getitem__), shares) if shares else None


def _count(node: Element) -> float | None:
    if node.get("recordCount") is not None:
        return node.amount("recordCount")
    entries = node.every("ScoreDistribution")
    if entries and all(entry.get("recordCount") is not None for entry in entries):
        return sum(entry.amount("recordCount") for entry in entries)
    return None


def _count_left_over(node: Element, below: list[Element]) -> float | None:
    """Count the records that no child took."""
    total, taken = _count(node), [_count(child) for child in below]
    return None if total is None else max(0.0, total - sum(count or 0 for count in taken))
