"""CatBoost's features: where each is in a row, and how a split tests it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.parsing import given_names, integers
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Mode
from ort_treeop.metadata import CategoryTable

_NAN_PASSES = {"AsIs": False, "AsFalse": False, "AsTrue": True}


def refuse_features(kind: str, names: Iterable[object]) -> None:
    if listed := ", ".join(map(str, names)):
        raise TreeOpError(
            f"the CatBoost model uses {kind} features ({listed}), which no tree node can compute"
            + ": train with one_hot_max_size above their count of categories" * (kind == "CTR")
        )


class FeaturesInfo:
    """The `features_info` of a JSON model."""

    def __init__(self, info: dict[str, Any]) -> None:
        for kind in ("text", "embedding"):
            refuse_features(kind, map(_name, info.get(f"{kind}_features") or []))
        self._numeric, self._categorical = (
            {feature["feature_index"]: feature for feature in info.get(key) or []}
            for key in ("float_features", "categorical_features")
        )
        in_counters = {
            element["cat_feature_index"]
            for counter in info.get("ctrs") or []
            for element in counter["elements"]
            if "cat_feature_index" in element
        }
        refuse_features("CTR", (_name(self._categorical[index]) for index in sorted(in_counters)))

        features = [*self._numeric.values(), *self._categorical.values()]
        features.sort(key=lambda feature: feature["flat_feature_index"])
        columns = integers([feature["flat_feature_index"] for feature in features], "columns")
        if columns.tolist() != list(range(len(features))):
            raise ValueError("flat_feature_index does not number the columns in order")
        self.count = len(features)
        names = [feature.get("feature_id") or str(k) for k, feature in enumerate(features)]
        self.names = given_names(names, "{}")

        self._codes = {
            index: {
                value: code
                for code, value in enumerate(
                    np.unique(integers(feature.get("values") or [], "one-hot values")).tolist()
                )
            }
            for index, feature in self._categorical.items()
        }
        self.tables = tuple(
            CategoryTable(
                self._categorical[index]["flat_feature_index"],
                tuple(codes),
                "catboost_hash",
                unseen="minus_one",
                arrays_hold="values",
            )
            for index, codes in self._codes.items()
        )

    def test(self, split: dict[str, Any]) -> tuple[int, Mode, float, bool]:
        """A split's column, mode, threshold and result for NaN. True sets a bit or goes right."""
        if split["split_type"] == "FloatFeature":
            feature = self._numeric[split["float_feature_index"]]
            nan_passes = feature["has_nans"] and _NAN_PASSES[feature["nan_value_treatment"]]
            return feature["flat_feature_index"], Mode.GT, split["border"], bool(nan_passes)
        if split["split_type"] == "OneHotFeature":
            index = split["cat_feature_index"]
            code = self._codes[index][split["value"]]
            return self._categorical[index]["flat_feature_index"], Mode.EQ, code, False
        raise TreeOpError(f"CatBoost's {split['split_type']} splits are not supported")


def _name(feature: dict[str, Any]) -> str:
    return str(feature.get("feature_id") or f"column {feature['flat_feature_index']}")
