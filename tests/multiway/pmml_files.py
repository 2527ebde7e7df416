"""PMML text: by hand, and at random."""

import functools
import itertools
import random
from xml.sax.saxutils import quoteattr

CLASSES = ["no", "yes", "maybe"]
VALUES = {
    "x": [-1.0, 0.0, 0.5, 1.0, 2.5, None],
    "n": [0, 1, 2, 3, None],
    "c": ["a", "b", "c d", "e", "new", None],
}
TRUE = "<True/>"
OPPOSITES = [("lessThan", "greaterOrEqual"), ("lessOrEqual", "greaterThan"), ("equal", "notEqual")]
AS_IS = {"invalidValueTreatment": "asIs"}


def tag(kind, /, *children, **attributes):
    pairs = "".join(f" {name}={quoteattr(str(value))}" for name, value in attributes.items())
    return f"<{kind}{pairs}>{''.join(children)}</{kind}>"


def document(model, n_valid=4):
    def text(name, values):
        listed = (tag("Value", value=value) for value in values)
        return tag("DataField", *listed, name=name, optype="categorical", dataType="string")

    numbers = {"x": "double", "n": "integer", "y": "double"}
    fields = [tag("DataField", name=n, optype="continuous", dataType=t) for n, t in numbers.items()]
    fields += [text("c", VALUES["c"][:n_valid]), text("k", CLASSES)]
    parts = ["<Header/>", tag("DataDictionary", *fields), "\n", model]
    root = tag("PMML", *parts, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    return f'<?xml version="1.0"?>\n{root}'.encode()


def schema(task, treatments=None, names=VALUES):
    fields = [tag("MiningField", name=name, **(treatments or {}).get(name, {})) for name in names]
    target = tag("MiningField", name="y" if task == "regression" else "k", usageType="target")
    return tag("MiningSchema", *fields, target)


def tree(root, task="regression", more="", treatments=None, **attributes):
    parts = [schema(task, treatments), more, "\n", root]
    return tag("TreeModel", *parts, functionName=task, **attributes)


def ensemble(members, method, task="regression", more="", treatments=None):
    segments = [tag("Segment", TRUE, m, id=n, weight=w) for n, (w, m) in enumerate(members)]
    parts = tag("Segmentation", *segments, multipleModelMethod=method)
    return tag("MiningModel", schema(task, treatments), more, parts, functionName=task)


def compound(operator, *parts):
    return tag("CompoundPredicate", *parts, booleanOperator=operator)


def negated(test):
    return test[::-1]


def both(operator, tests):
    """Each test is a pair: a predicate, and its opposite."""
    opposite = {"and": "or", "or": "and", "surrogate": "surrogate"}[operator]
    yes, no = zip(*tests, strict=True)
    return tuple(
        compound("and", each, TRUE) for each in (compound(operator, *yes), compound(opposite, *no))
    )


class RandomModels:
    """With `for_pypmml`, the same model is written around that package's departures from PMML.

    It goes on to later children after an unknown predicate, misreads `xor`, takes a surrogate
    within `or` for false, and takes an invalid value that passes `asIs` for a missing one.
    """

    def __init__(self, seed, for_pypmml=False):
        self.random, self._for_pypmml, self._ids = (
            random.Random(seed),
            for_pypmml,
            itertools.count(1),
        )

    def file(self, kind):
        model = getattr(self, kind)()
        return document(model, 5 if self._for_pypmml and '"asIs"' in model else 4)

    def test(self, depth=0):
        choose, kind = self.random.choice, self.random.random()
        if kind < 0.3 and depth < 2:
            operator = choose(["and", "or", "xor", "surrogate"])
            parts = [self.test(depth + 1) for _ in range(choose([2, 3]))]
            if not self._for_pypmml:
                return compound(operator, *(yes for yes, _ in parts)), None
            if operator != "xor":
                return both(operator, parts)
            return functools.reduce(
                lambda a, b: both(
                    "or", [both("and", [a, negated(b)]), both("and", [negated(a), b])]
                ),
                parts,
            )
        if kind < 0.5:
            members = " ".join(f'"{each}"' for each in self.random.sample(VALUES["c"][:4], 2))
            array, pair = tag("Array", members, type="string", n=2), ["isIn", "isNotIn"]
            tests = [tag("SimpleSetPredicate", array, field="c", booleanOperator=o) for o in pair]
        elif kind < 0.57:
            field, pair = choose("xnc"), ["isMissing", "isNotMissing"]
            tests = [tag("SimplePredicate", field=field, operator=each) for each in pair]
        else:
            field, pair = choose("xn"), choose(OPPOSITES)
            value = choose(VALUES[field][:-1])
            tests = [tag("SimplePredicate", field=field, operator=o, value=value) for o in pair]
        return choose([tests, negated(tests)])

    def node(self, task, *, stops=False, total=False, predicate=TRUE, depth=0):
        """Its id and text. `stops`: an unknown predicate ends the search. `total`: a child fits."""
        is_leaf = depth == 3 or (depth and self.random.random() < 0.3)
        pairs = [] if is_leaf else [self.test() for _ in range(self.random.randint(1, 4))]
        tests = [yes for yes, _ in pairs] + [TRUE] * (total and not is_leaf)
        if stops and self._for_pypmml:
            known = [compound("or", *pair) for pair in pairs]
            tests = [compound("and", test, TRUE, *known[:n]) for n, test in enumerate(tests)]
        below = {"stops": stops, "total": total, "depth": depth + 1}
        children = dict(self.node(task, predicate=test, **below) for test in tests)
        own, entries = {"id": next(self._ids), "score": self.random.randint(-40, 40) / 8}, []
        if task == "classification":
            counts = dict(zip(CLASSES, self.random.sample(range(1, 999), 3), strict=True))
            own["score"] = max(counts, key=counts.get)
            entries = [tag("ScoreDistribution", value=k, recordCount=n) for k, n in counts.items()]
        if children:
            own["defaultChild"] = self.random.choice(list(children))
        return own["id"], tag("Node", predicate, *entries, *children.values(), **own)

    def treatments(self):
        bounds = {"outliers": "asExtremeValues", "lowValue": 0, "highValue": 1}
        as_missing = {"invalidValueTreatment": "asMissing"}
        replaced = {"invalidValueTreatment": "asValue", "invalidValueReplacement": "e"}
        filled = as_missing | {"missingValueReplacement": "b"}
        return {
            "x": self.random.choice([{}, {"missingValueReplacement": 0.5}, bounds]),
            "c": self.random.choice([{}, AS_IS, as_missing, filled, replaced]),
        }

    def lone_tree(self):
        choose = self.random.choice
        task = choose(["regression", "classification"])
        unknown = choose(["none", "lastPrediction", "defaultChild", "nullPrediction"])
        no_child = choose(["returnNullPrediction", "returnLastPrediction"])
        if unknown == "nullPrediction":  # pypmml would give the last prediction after all.
            no_child = "returnNullPrediction"
        target = tag("Target", field="y", rescaleFactor=2, rescaleConstant=1, min=-3)
        more = choose(["", tag("Targets", target)]) if task == "regression" else ""
        root = self.node(task, stops=unknown != "none")[1]
        strategies = {"missingValueStrategy": unknown, "noTrueChildStrategy": no_child}
        return tree(root, task, more, self.treatments(), **strategies)

    def members(self, task, count):
        return [(1 + 2.0**-n, tree(self.node(task, total=True)[1], task)) for n in range(count)]

    def forest(self):
        task = self.random.choice(["regression", "classification"])
        own = (
            ["sum", "weightedSum"]
            if task == "regression"
            else ["majorityVote", "weightedMajorityVote"]
        )
        method = self.random.choice(["average", "weightedAverage", *own])
        return ensemble(self.members(task, 4), method, task, treatments=self.treatments())

    def boosted(self):
        sums, tables, task = [], [], "classification"
        for name in CLASSES:
            kind = {"optype": "continuous", "dataType": "double", "isFinalResult": "false"}
            output = tag("Output", tag("OutputField", name=name, feature="predictedValue", **kind))
            sums.append((1, ensemble(self.members("regression", 2), "sum", more=output)))
            term, base = tag("NumericPredictor", name=name, coefficient=0.3), self.random.random()
            tables.append(tag("RegressionTable", term, intercept=base, targetCategory=name))
        parts = [schema(task, names=CLASSES), *tables]
        last = tag("RegressionModel", *parts, functionName=task, normalizationMethod="softmax")
        return ensemble([*sums, (1, last)], "modelChain", task, treatments=self.treatments())
