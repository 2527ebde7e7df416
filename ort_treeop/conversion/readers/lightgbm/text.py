"""Parse LightGBM's text format: blocks of `key=value` lines, a header and then one per tree."""

import json
import re
from typing import Any

from ort_treeop.conversion.readers.known import check_fields, unknown
from ort_treeop.conversion.readers.lightgbm import schema
from ort_treeop.conversion.readers.lightgbm.booster import Booster, ColumnRange
from ort_treeop.conversion.readers.lightgbm.text_trees import Block, read_trees
from ort_treeop.errors import TreeOpError

_PANDAS_KEY = "pandas_categorical:"
_AFTER_TREES = ("end of trees", *schema.TEXT_IMPORTANCES, *schema.TEXT_SECTIONS, _PANDAS_KEY)


def format_version(text: str) -> str | None:
    found = re.search(r"[\r\n]\s*version=(\S{1,20})", text[:4096])
    return found[1] if found else None


def parse_text(text: str) -> Booster:
    (header, *trees), footer = _blocks(text)
    n_listed = len(header["tree_sizes"].split()) if "tree_sizes" in header else None
    # Early releases mark no end, but `shrinkage` is the last line of every tree.
    if not footer and not (n_listed == len(trees) > 0 and trees[-1].get("shrinkage")):
        raise TreeOpError("the LightGBM model is cut off before the end of its trees")
    if n_listed not in (None, len(trees)):
        raise ValueError(f"it has {len(trees)} trees, and tree_sizes lists another number")
    _check_footer(footer)
    check_fields(header, schema.TEXT_HEADER)
    by_keys = {tuple(tree): tree for tree in trees}  # Nearly all have the same keys.
    check_fields(list(by_keys.values()), schema.TEXT_TREE)

    names = header["feature_names"].split(" ")
    if len(names) != int(header["max_feature_idx"]) + 1:
        raise ValueError("feature_names and max_feature_idx disagree")
    return Booster(
        # LightGBM writes no objective for a custom one, and then predicts margins.
        objective=header.get("objective", "custom" if _may_be_custom(footer) else None),
        trees_per_round=int(header.get("num_tree_per_iteration", header["num_class"])),
        averages="average_output" in header,
        feature_names=names,
        trees=read_trees(trees),
        pandas_categories=_pandas_categories(footer),
        columns=_columns(header["feature_infos"].split(), footer),
    )


def _blocks(text: str) -> tuple[list[Block], list[str]]:
    """Give the blocks, and the lines that follow the trees."""
    lines = filter(None, [line.strip(" \t") for line in text.replace("\r", "\n").split("\n")])
    blocks = [block := Block()]
    for line in lines:
        key, _, value = line.partition("=")
        if key == "Tree":
            blocks.append(block := Block())
        elif key not in schema.TEXT_TREE and line.startswith(_AFTER_TREES):
            return blocks, [line, *lines]
        elif key in block:
            raise ValueError(f"{key} is given twice in one block")
        block[key] = value
    return blocks, []


def _check_footer(footer: list[str]) -> None:
    lines, in_importances = iter(footer), False
    for line in lines:
        if line in schema.TEXT_SECTIONS:
            if schema.TEXT_SECTIONS[line] not in lines:  # This reads up to the section's end.
                raise TreeOpError(f"the LightGBM model is cut off in its {line[:-1]}")
        elif not line.startswith(_AFTER_TREES) and not (in_importances and "=" in line):
            is_last = line is footer[-1]
            if is_last and (in_importances or any(each.startswith(line) for each in _AFTER_TREES)):
                raise TreeOpError("the LightGBM model is cut off after its trees")
            raise unknown("line", line)
        in_importances = line in schema.TEXT_IMPORTANCES or (in_importances and "=" in line)


def _may_be_custom(footer: list[str]) -> bool:
    named = {line for line in footer if line.startswith("[objective: ")}
    return named <= {"[objective: custom]", "[objective: none]"}


def _pandas_categories(footer: list[str]) -> list[list[Any]]:
    """Read the last line, which only Python writes."""
    for line in reversed(footer):
        if line.startswith(_PANDAS_KEY):
            try:
                return json.loads(line.removeprefix(_PANDAS_KEY)) or []
            except ValueError as error:
                raise TreeOpError(
                    f"the LightGBM model is cut off or damaged in its {_PANDAS_KEY} line"
                ) from error
    return []


def _columns(infos: list[str], footer: list[str]) -> dict[int, ColumnRange]:
    columns = {}
    for line in footer:  # This also names the categorical columns that training left unused.
        if declared := re.fullmatch(r"\[categorical_feature: ([\d,]+)\]", line):
            columns = dict.fromkeys(map(int, declared[1].split(",")), ColumnRange(True, 0.0, 0.0))
    for column, info in enumerate(infos):
        if info != "none":
            values = list(map(float, info.strip("[]").split(":")))
            columns[column] = ColumnRange(not info.startswith("["), min(values), max(values))
    return columns
