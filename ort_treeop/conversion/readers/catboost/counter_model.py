"""A CatBoost model whose trees read CTRs."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from ort_treeop.conversion.model import Answers, Emitted
from ort_treeop.conversion.readers.catboost.counters import look_up, recipe
from ort_treeop.conversion.readers.catboost.features import FeaturesInfo
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.column_names import ColumnName, name_columns
from ort_treeop.graphs.counter_nodes import note_counters
from ort_treeop.metadata import Metadata


@dataclass
class CounterModel:
    trees: TreeModel
    features: FeaturesInfo
    sums_type: np.dtype
    answers: Answers = field(default_factory=dict)
    dtype = np.dtype(np.float64)

    @property
    def metadata(self) -> Metadata:
        return self.trees.metadata

    def emit(self, graph: Graph, rows: str) -> Emitted:
        if graph.dtype != np.float64:
            raise TreeOpError(
                "CatBoost's CTRs need each category's 32-bit hash, which float32 cannot hold: "
                "use the default dtype"
            )
        features, parts = self.features, [graph.cast(rows, np.float32)]
        for column in features.recoded:
            codes = features.codes[column]
            found = graph.look_up(graph.columns(rows, [column]), [*codes], [*codes.values()], -1)
            parts.append(graph.cast(found, np.float32))
        parts.append(look_up(graph, rows, features.combinations, features.stride))
        matrix = graph.concat(parts)
        note_counters(graph, features.count, features.recoded, recipe(features.combinations))
        if self.sums_type != np.float32:
            matrix = graph.cast(matrix, self.sums_type)

        own = [*range(features.count), *features.recoded]
        names: list[ColumnName] = [*own]
        players: list[int | tuple[int, ...]] = [*own]
        for combination in features.combinations:
            columns = sorted({part.column for part in combination.parts})
            joined = [piece for column in columns for piece in (" and ", column)][1:]
            names += [(f"CTR {slot} of ", *joined) for slot in range(features.stride)]
            # CatBoost's SHAP values credit only the categories that are hashed.
            hashed = tuple(part.column for part in combination.parts if part.kind == "hash")
            players += [hashed] * features.stride
        emitted = self.trees.emit(
            graph.of_type(self.sums_type), name_columns(graph, matrix, rows, names)
        )
        summand = dataclasses.replace(emitted.margin.summands[0], features=players)
        return Emitted(
            emitted.outputs,
            (*own, *[None] * (features.width - len(own))),
            dataclasses.replace(emitted.margin, summands=(summand,)),
        )
