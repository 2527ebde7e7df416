"""How each library fits a model, and how its users export that model to ONNX today."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import onnx

OPSET = 15


class TrainingSet(Protocol):
    """A synthetic table or a real one."""

    @property
    def classes(self) -> int: ...

    @property
    def cardinalities(self) -> tuple[int, ...]: ...

    def training_data(self) -> tuple[Any, Any]: ...


@dataclass(frozen=True)
class Trainer:
    library: str
    fit: Callable[[TrainingSet, dict[str, Any]], Any]
    export: Callable[..., onnx.ModelProto]
    """From a fitted model and its number of columns. `zipmap=True` keeps the exporter's default."""


def _fit_xgboost(dataset: TrainingSet, parameters: dict[str, Any]) -> Any:
    import xgboost

    kind = xgboost.XGBClassifier if dataset.classes else xgboost.XGBRegressor
    return kind(**parameters, random_state=0).fit(*dataset.training_data())


def _export_xgboost(model: Any, columns: int, zipmap: bool = False) -> onnx.ModelProto:
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, columns]))]
    return convert_xgboost(model, initial_types=inputs, target_opset=OPSET)


def _fit_lightgbm(dataset: TrainingSet, parameters: dict[str, Any]) -> Any:
    import lightgbm

    kind = lightgbm.LGBMClassifier if dataset.classes else lightgbm.LGBMRegressor
    model = kind(**parameters, random_state=0, verbose=-1)
    categorical = list(range(len(dataset.cardinalities)))
    return model.fit(*dataset.training_data(), categorical_feature=categorical or "auto")


def _export_lightgbm(model: Any, columns: int, zipmap: bool = False) -> onnx.ModelProto:
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, columns]))]
    return convert_lightgbm(model, initial_types=inputs, target_opset=OPSET, zipmap=zipmap)


def _fit_sklearn(family: str, dataset: TrainingSet, parameters: dict[str, Any]) -> Any:
    from sklearn.utils import all_estimators

    kind = dict(all_estimators())[family + ("Classifier" if dataset.classes else "Regressor")]
    return kind(**parameters, random_state=0).fit(*dataset.training_data())


def _export_sklearn(model: Any, columns: int, zipmap: bool = False) -> onnx.ModelProto:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, columns]))]
    options = {"zipmap": zipmap} if hasattr(model, "classes_") else None
    return convert_sklearn(model, initial_types=inputs, target_opset=OPSET, options=options)


def _fit_catboost(dataset: TrainingSet, parameters: dict[str, Any]) -> Any:
    import catboost

    kind = catboost.CatBoostClassifier if dataset.classes else catboost.CatBoostRegressor
    model = kind(**parameters, random_seed=0, verbose=False, allow_writing_files=False)
    return model.fit(*dataset.training_data())


def _export_catboost(model: Any, columns: int, zipmap: bool = False) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        model.save_model(str(path), format="onnx")
        return onnx.load(path)


XGBOOST = Trainer("XGBoost", _fit_xgboost, _export_xgboost)
LIGHTGBM = Trainer("LightGBM", _fit_lightgbm, _export_lightgbm)
CATBOOST = Trainer("CatBoost", _fit_catboost, _export_catboost)
DECISION_TREE = Trainer("scikit-learn", partial(_fit_sklearn, "DecisionTree"), _export_sklearn)
RANDOM_FOREST = Trainer("scikit-learn", partial(_fit_sklearn, "RandomForest"), _export_sklearn)
GRADIENT_BOOSTING = Trainer(
    "scikit-learn", partial(_fit_sklearn, "GradientBoosting"), _export_sklearn
)
