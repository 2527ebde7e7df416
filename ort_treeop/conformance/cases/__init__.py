"""The named cases. Their expected values are written out or worked out here, never by a runtime."""

from ort_treeop.conformance.case import Case
from ort_treeop.conformance.cases import invalid, legacy, official, scores, splits, structure


def all_cases() -> list[Case]:
    modules = (official, splits, scores, structure, legacy, invalid)
    return [case for module in modules for case in module.cases()]
