"""List the parts of CatBoost's JSON format that we know, up to release 1.2.10."""

import re
from typing import Any

from ort_treeop.conversion.readers.known import check_fields, check_notes, fields

_NEWEST = (1, 2, 10)
_COLUMN = "feature_index flat_feature_index feature_id"
_NAME = "feature_name"  # It is written with `pool=`, and CatBoost never reads it back.
_SPLIT = fields(
    "split_type split_index border float_feature_index cat_feature_index value",
    harmless="ctr_target_border_idx",
)
_NODE = fields("value weight", split=_SPLIT)
_NODE.update(left=_NODE, right=_NODE)
_MODEL = fields(
    "model_info scale_and_bias ctr_data",
    features_info=fields(
        "text_features embedding_features estimated_features",
        harmless="cat_features_hash",
        float_features=fields(f"{_COLUMN} borders has_nans nan_value_treatment", harmless=_NAME),
        categorical_features=fields(f"{_COLUMN} values", harmless=f"string_values {_NAME}"),
        ctrs=fields(
            "identifier ctr_type borders prior_numerator prior_denomerator shift scale "
            "target_border_idx",
            elements=fields(
                "combination_element cat_feature_index float_feature_index border value"
            ),
        ),
    ),
    oblivious_trees=fields("leaf_values leaf_weights", splits=_SPLIT),
    trees=_NODE,
)
_COUNTS = fields("hash_map hash_stride counter_denominator")
_INFO = fields(
    "params loss_function class_params multiclass_params binclass_probability_threshold",
    harmless="catboost_version_info model_guid output_options train_finish_time training",
)


def version_of(document: dict[str, Any]) -> str:
    """Give the release that wrote the model, or the empty string if it does not say."""
    info = document.get("model_info") or {}
    text = info.get("catboost_version_info") or info.get("model0:catboost_version_info")
    found = re.search(r"tags/v(\d{1,4}(\.\d{1,4}){1,3})", str(text))
    return found[1] if found else ""


def check_known(document: dict[str, Any]) -> None:
    check_fields(document, _MODEL)
    check_fields(list((document.get("ctr_data") or {}).values()), _COUNTS)
    # A sum of models keeps each one's notes under a prefix.
    notes = [name for name in document.get("model_info") or {} if not re.match(r"model\d+:", name)]
    is_newer = tuple(map(int, re.findall(r"\d+", version_of(document)))) > _NEWEST
    check_notes(notes, _INFO, is_newer=is_newer)
