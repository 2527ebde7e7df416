"""Add one old XGBoost release's files to this folder, with that release's own answers.

Run it once under each of xgboost 0.90, 1.2.1, 1.7.6 and 2.1.4 (all with numpy<2).
"""

import json
from pathlib import Path

import numpy as np
import xgboost as xgb

FOLDER = Path(__file__).parent
MULTICLASS = {"objective": "multi:softprob", "num_class": 3}
MODELS = {
    "0.90": {
        "logistic.bin": {"objective": "binary:logistic"},
        "dart.bin": {"objective": "count:poisson", "booster": "dart", "rate_drop": 0.5},
    },
    "1.2.1": {
        "logitraw.bin": {"objective": "binary:logitraw"},
        "multiclass.json": MULTICLASS,
    },
    "1.7.6": {
        "logistic.bin": {"objective": "binary:logistic"},
        "logitraw.bin": {"objective": "binary:logitraw"},
        "dart.bin": {"objective": "count:poisson", "booster": "dart", "rate_drop": 0.5},
        "forest.bin": {**MULTICLASS, "num_parallel_tree": 2, "subsample": 0.7},
        "pruned.bin": {"tree_method": "exact", "max_depth": 5, "gamma": 3},
        "categories.json": {"tree_method": "hist"},
        "categories.ubj": {"tree_method": "hist"},
    },
    "2.1.4": {
        "logistic.deprecated": {"objective": "binary:logistic"},
        "vector.json": {**MULTICLASS, "multi_strategy": "multi_output_tree"},
    },
}


def main():
    rng = np.random.RandomState(0)
    rows = rng.normal(size=(200, 3)).round(1).astype(np.float32)
    rows[:, 2] = rng.randint(0, 9, len(rows))
    signal = rows[:, 0] + rows[:, 1] + rows[:, 2] % 2
    rows[rng.rand(*rows.shape) < 0.1] = np.nan
    np.savetxt(FOLDER / "rows.txt", rows[:20], "%.1f")

    index = FOLDER / "answers.json"
    answers = json.loads(index.read_text()) if index.exists() else {}
    for kind, params in MODELS[xgb.__version__].items():
        types = {"feature_types": ["q", "q", "c"]} if "categories" in kind else {}
        labels = np.digitize(signal, [0, 1] if "num_class" in params else [0])
        params = {"max_depth": 2, "nthread": 1, "base_score": 0.3, **params}
        booster = xgb.train(params, xgb.DMatrix(rows, labels, **types), 2)
        name = f"{xgb.__version__}-{kind}"
        booster.save_model(str(FOLDER / name))
        # Without a limit, old releases drop dart's trees at random when they predict.
        limit = {"ntree_limit": 2} if xgb.__version__ == "0.90" else {}
        answers[name] = {
            key: booster.predict(xgb.DMatrix(rows[:20], **types), output_margin=raw, **limit)
            .astype(float)
            .round(7)
            .tolist()
            for key, raw in (("margins", True), ("predictions", False))
        }
    index.write_text(json.dumps(answers, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
