"""Record how the installed onnxruntime's builtin operator fares on each named case.

python -m tests.conformance.record_builtin
"""

import json
from pathlib import Path

from ort_treeop.conformance.case import Status
from ort_treeop.conformance.cases import all_cases
from ort_treeop.conformance.faults import SEEN_ON, is_listed_release
from ort_treeop.conformance.runner import run_cases

RECORD = Path(__file__).with_name(f"builtin_{SEEN_ON}.json")


def failures():
    verdicts = run_cases("builtin", all_cases(), time_limit=120).verdicts
    return {name: each.status for name, each in verdicts.items() if each.status != Status.PASS}


if __name__ == "__main__":
    if not is_listed_release():
        raise SystemExit(f"install onnxruntime {SEEN_ON}, or change SEEN_ON in faults.py")
    RECORD.write_text(json.dumps(failures(), indent=0) + "\n")
