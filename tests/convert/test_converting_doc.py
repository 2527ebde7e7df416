"""docs/converting.md: its examples run as printed, and it lists every metadata key."""

import dataclasses
import re
import shlex
from pathlib import Path

from ort_treeop.cli.main import main
from ort_treeop.metadata import CategoryTable, Metadata

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/converting.md").read_text(encoding="utf-8")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").symlink_to(ROOT / "models")
    (command,) = re.findall(r"^ort-treeop (.*)", PAGE, re.M)
    assert main(shlex.split(command)) == 0
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)), {})


def test_every_stored_field_is_documented():
    for field in (*dataclasses.fields(Metadata), *dataclasses.fields(CategoryTable)):
        assert f"| `{field.name}` |" in PAGE
