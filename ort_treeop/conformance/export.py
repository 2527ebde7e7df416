"""Write cases in the layout of ONNX's backend tests, for runtimes in other languages."""

import json
from collections.abc import Iterable
from pathlib import Path

from onnx import numpy_helper

from ort_treeop.conformance.case import Case
from ort_treeop.files import atomic_output


def export_cases(cases: Iterable[Case], folder: Path) -> None:
    """Write `folder/KIND/test_NAME/`, where KIND is spec, rulings or invalid."""
    for case in cases:
        kind = "invalid" if case.expected is None else "rulings" if case.ruling else "spec"
        details = {
            "feature": case.feature,
            "ruling": case.ruling,
            "rtol": case.rtol,
            "atol": case.atol,
        }
        files = {
            "model.onnx": case.model.SerializeToString(),
            "data.json": (json.dumps(details, indent=2) + "\n").encode(),
        }
        for role, arrays, infos in (
            ("input", [case.X], case.model.graph.input),
            ("output", case.expected or [], case.model.graph.output),
        ):
            for number, array in enumerate(arrays):
                tensor = numpy_helper.from_array(array, infos[number].name)
                files[f"test_data_set_0/{role}_{number}.pb"] = tensor.SerializeToString()
        for name, content in files.items():
            path = folder / kind / f"test_{case.name}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_output(path) as draft:
                draft.write_bytes(content)
