"""Ask catboost for the hashes by which its models know categories."""

import functools
from collections.abc import Iterable
from typing import Any

from ort_treeop.convert.catboost.export import export_json
from ort_treeop.errors import require


def category_hashes(values: Iterable[str | int]) -> list[int]:
    """CatBoost's hash of each category, as a `catboost_hash` table holds it."""
    texts = [str(value) for value in values]
    if not texts:
        return []
    # Its only public route to them: any model, exported with a pool, lists that pool's hashes.
    listed = export_json(_smallest_model(), _pool(list(dict.fromkeys(texts))))["features_info"]
    hash_of = {entry["value"]: entry["hash"] for entry in listed["cat_features_hash"]}
    if len(hash_of) < len(set(texts)):  # Of texts that share a hash, it lists one.
        rest = list(set(texts) - set(hash_of))
        hash_of.update(zip(rest, category_hashes(rest), strict=True))
    return [(hash_of[text] + 2**31) % 2**32 - 2**31 for text in texts]


def _pool(texts: list[str], labels: list[int] | None = None) -> Any:
    catboost = require("catboost", extra="catboost")
    return catboost.Pool([[text] for text in texts], labels, cat_features=[0], thread_count=1)


@functools.cache
def _smallest_model() -> Any:
    model = require("catboost", extra="catboost").CatBoostRegressor(
        iterations=1, depth=1, thread_count=1, logging_level="Silent", allow_writing_files=False
    )
    return model.fit(_pool(["a", "b"], [0, 1]))
