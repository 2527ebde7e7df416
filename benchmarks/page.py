"""Put results between the markers of a Markdown page."""

import importlib.metadata
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import cpuinfo
from tabulate import tabulate

from ort_treeop.diagnostics import available_isas
from ort_treeop.errors import TreeOpError
from ort_treeop.files import atomic_output

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
LIBRARIES = (
    "onnxruntime",
    "xgboost",
    "lightgbm",
    "sklearn",
    "catboost",
    "daal4py",
    "lignum",
    "lleaves",
    "ydf",
)
TEXT_COLUMNS = ("Model", "Rows", "Peer", "Best peer", "Default dtype", "Case", "Against", "Forms")


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    """A column that is empty throughout is left out."""
    headers = [header for header in rows[0] if any(row.get(header) for row in rows)]
    rows = [{header: row.get(header, "") for header in headers} for row in rows]
    alignment = ["left" if header in TEXT_COLUMNS else "right" for header in rows[0]]
    return tabulate(rows, "keys", tablefmt="pipe", colalign=alignment, disable_numparse=True)


def describe_machine() -> str:
    installed = importlib.metadata.packages_distributions()
    names = [installed[module][0] for module in LIBRARIES if module in installed]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return (
        f"{cpuinfo.get_cpu_info()['brand_raw']}, {os.cpu_count()} cores, `{available_isas()[0]}`, "
        f"{platform.system()}, Python {platform.python_version()}.\n{versions}."
    )


def replace_blocks(text: str, blocks: Mapping[str, str]) -> str:
    """Replace what stands between `<!-- benchmark NAME -->` and `<!-- end NAME -->`."""
    for name, block in blocks.items():
        opening, closing = f"<!-- benchmark {name} -->", f"<!-- end {name} -->"
        found = re.search(f"{opening}.*?{closing}", text, re.DOTALL)
        if not found:
            raise TreeOpError(f"the page lacks the markers {opening} and {closing}")
        text = f"{text[: found.start()]}{opening}\n\n{block}\n\n{closing}{text[found.end() :]}"
    return text


def update_page(page: Path, blocks: Mapping[str, str]) -> None:
    with atomic_output(page) as draft:
        draft.write_text(replace_blocks(page.read_text("utf-8"), blocks), "utf-8")
