"""Rebuild every model and data file in this folder: python models/rebuild.py [FOLDER]."""

import sys
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from ort_treeop import convert

OPSET = 15
SEED = 0


def rebuild(folder: Path) -> None:
    wine = load_wine(as_frame=True)
    rows, classes = wine.data.to_numpy(np.float32), wine.target.to_numpy()
    wine.data.assign(cultivar=classes).to_csv(folder / "wine.csv", index=False, lineterminator="\n")
    np.save(folder / "wine.npy", np.ascontiguousarray(rows))

    # skl2onnx's defaults, so with ZipMap, and with text labels.
    tree = DecisionTreeClassifier(random_state=SEED).fit(rows, wine.target_names[classes])
    exported = skl2onnx.to_onnx(tree, rows[:1], name="wine_tree", target_opset=OPSET)
    onnx.save(exported, folder / "wine_tree.onnx")

    forest = RandomForestClassifier(100, random_state=SEED).fit(rows, classes)
    exported = skl2onnx.to_onnx(
        forest, rows[:1], name="wine_forest", target_opset=OPSET, options={"zipmap": False}
    )
    onnx.save(exported, folder / "wine_forest.onnx")

    boosted = xgboost.XGBClassifier(n_estimators=50, learning_rate=0.1, subsample=0.8, n_jobs=1)
    inputs = [("X", FloatTensorType([None, rows.shape[1]]))]
    exported = onnxmltools.convert_xgboost(
        boosted.fit(rows, classes), "wine_xgboost", inputs, target_opset=OPSET
    )
    onnx.save(exported, folder / "wine_xgboost.onnx")

    light = lightgbm.LGBMClassifier(n_estimators=20, random_state=SEED, n_jobs=1, verbose=-1)
    light.fit(wine.data, classes).booster_.save_model(folder / "wine_lightgbm.txt")
    onnx.save(convert(light), folder / "wine_lightgbm.onnx")
    onnx.save(convert(light, explain=True), folder / "wine_explained.onnx")

    shade = pandas.cut(wine.data["color_intensity"], [0, 4, 7, 20], labels=["pale", "mid", "deep"])
    table = wine.data[["alcohol", "flavanoids"]].assign(shade=shade.cat.as_unordered())
    light.set_params(min_data_per_group=10).fit(table, classes)
    onnx.save(convert(light, inputs="columns", example=table), folder / "wine_columns.onnx")


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
