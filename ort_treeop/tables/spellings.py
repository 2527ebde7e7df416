"""Find the model's category for a cell of a text file, which a person may have typed."""

import re
import unicodedata
from collections import defaultdict

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.categories import Recoder
from ort_treeop.predictor.inputs.names import listed

TRUTH = {"false": "0", "true": "1"}


class Speller:
    """`lookalikes` is the command's option: `match`, `unseen`, or None to refuse them."""

    def __init__(self, recoder: Recoder, lookalikes: str | None) -> None:
        self._recoder, self._lookalikes = recoder, lookalikes
        self._by_look: dict[str, list[str]] = defaultdict(list)
        if recoder.table.value_type == "string":
            for category in map(str, recoder.table.values):
                self._by_look[_look(category)].append(category)

    def same(self, cell: str) -> str | None:
        """The category that differs from `cell` in nothing that a reader sees."""
        text = _visible(cell)
        whole = TRUTH.get(text.lower(), re.sub(r"^(-?\d+)[.,]0+$", r"\1", text))
        stored = [known for known in self._by_look.get(_look(cell), ()) if _visible(known) == text]
        # CatBoost's hashes cannot be searched, only tried.
        forms = [cell, cell.strip(), text, *stored, f" {text}", whole]
        return next(filter(self._recoder.knows, forms), None)

    def unseen(self, cell: str) -> str:
        """The text of a cell that is no category, unless it looks like one or like a code."""
        if self._lookalikes == "unseen":
            return cell.strip()
        text = _visible(cell).rstrip(".")
        if self._recoder.could_be_code(text):
            raise TreeOpError(
                f"{cell!r} is a number, but the model's categories are text, such as "
                f"{self._recoder.table.values[0]!r}: a table holds the categories, not their "
                "codes. If it is a new category, pass --lookalikes unseen"
            )
        forms = {text, text.lower(), text.upper(), text.title(), text.capitalize()}
        found = self._by_look.get(_look(cell)) or sorted(filter(self._recoder.knows, forms))
        if found and (self._lookalikes is None or len(found) > 1):
            choices = "--lookalikes match or " if len(found) == 1 else ""
            raise TreeOpError(
                f"{cell!r:.80} is not one of the model's categories, but looks like "
                f"{listed(found)}: mend it, or pass {choices}--lookalikes unseen"
            )
        return found[0] if found else cell.strip()

    def of_string(self, cell: str) -> str:
        """For a cell that is known to be text, and so is neither a number nor a gap."""
        if self._recoder.knows(cell):
            return cell
        found = self.same(cell) or self.unseen(cell)
        return found if self._recoder.knows(found) else cell

    def missing_mark(self, text: str) -> str | None:
        """What a mark such as `NA` stands for, if the model does not list it as a category."""
        if not text or self._recoder.table.value_type != "catboost_hash":
            return None
        # CatBoost has no missing category, and lists only the categories that it splits on.
        if self._lookalikes != "unseen":
            raise TreeOpError(
                f"{text!r} looks like a missing value, which CatBoost does not take here: fill it "
                "as in training or, if it is a category, pass --lookalikes unseen"
            )
        return text


def _visible(text: str) -> str:
    letters = unicodedata.normalize("NFKC", text)
    return " ".join(re.sub(r"[\0\xad\u200b\u200e\u200f\u2060\ufeff]", "", letters).split())


def _look(text: str) -> str:
    return _visible(text).rstrip(".").casefold()
