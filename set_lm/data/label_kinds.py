"""Deciding whether the labels of a file are classes, sets of labels or amounts, and reading its cells as that kind."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

from set_lm.errors import UserError

from .label_lists import Cell, joined_label, split_cells
from .label_numbers import MISSING_NUMBERS, is_fraction, is_number, read_numbers
from .labels import label_text

Kind = Literal["single", "multi", "regression"]
Labels = tuple[str, ...]  # of one row: a class, any number of labels, or a number as Python writes it

MAX_CLASSES = 2_000
_NO_AGREEMENT = "-"  # SNLI and similar data sets give this label to a row on which the annotators disagreed
_FEW_VALUES = 10  # so few different numbers may be the names of classes, such as 1.1 and 1.2
# If fewer rows than this have several labels, they may be slips in a file of classes.
_LEAST_JOINED_ROWS, _LEAST_JOINED_SHARE = 3, 0.01


def most_classes(rows: int) -> int:
    return min(MAX_CLASSES, max(rows // 2, 10))


class LabelCells:
    """The label cells of one file. A file has far fewer different cells than rows, so each is looked at only once."""

    def __init__(self, numbered: Iterable[tuple[int, Cell]], where: object, verbatim: bool) -> None:
        self._where = where
        self._counts: Counter[Cell] = Counter()
        self._first_rows: dict[Cell, int] = {}
        for row, cell in numbered:
            self._counts[cell] += 1
            self._first_rows.setdefault(cell, row)
        if not (verbatim or "+" in self._counts or ("+",) in self._counts):
            for cell in (_NO_AGREEMENT, (_NO_AGREEMENT,)):
                self._first_rows.pop(cell, None)
        self._filled = [cell for cell in self._first_rows if cell]
        self._lists = [cell for cell in self._filled if isinstance(cell, tuple) and len(cell) > 1]
        self._texts: dict[Cell, str] = {
            cell: cell if isinstance(cell, str) else cell[0]
            for cell in self._filled
            if isinstance(cell, str) or len(cell) == 1
        }

    def _refused(self, cell: Cell, cause: str) -> UserError:
        shown = cell if isinstance(cell, str) else str(list(cell))
        return UserError(f"{self._where}, row {self._first_rows[cell]}: {shown[:60].casefold()!r} {cause}")

    def kind(self, are_names: bool = False) -> Kind:
        """The kind that the cells show, or an error if that is in doubt. A schema may say that they `are_names`."""
        if self._lists and all(isinstance(cell, tuple) for cell in self._filled):
            is_one_hot = all(len(labels) == 1 for labels in split_cells(self._filled, is_certain=False).values())
            return "single" if is_one_hot else "multi"
        if are_names:
            return "single"
        numbers = {cell: text for cell, text in self._texts.items() if text.casefold() not in MISSING_NUMBERS}
        if numbers and not self._lists and all(map(is_number, numbers.values())):
            return self._kind_of_numbers(numbers)
        by_label = {label_text(text).casefold(): cell for cell, text in reversed(self._texts.items())}
        by_label = dict(sorted(by_label.items(), key=lambda item: self._first_rows[item[1]]))
        joined = self._lists[0] if self._lists else by_label.get(joined_label(by_label) or "")
        if joined and self._many_rows_have_several():
            return "multi"
        if joined and not (isinstance(joined, str) and is_fraction(joined)):
            raise self._refused(
                joined,
                "holds several labels, or is the name of one class. Pass --kind multi if a row may have several "
                "labels, or --kind single (or --verbatim) if it has one.",
            )
        if fraction := next((cell for label, cell in by_label.items() if is_fraction(label)), None):
            word = next(cell for cell, text in numbers.items() if not is_number(text))
            raise self._refused(
                word,
                f"is not a number, but row {self._first_rows[fraction]} has a number with a fraction. Correct the "
                "cell, or pass --kind single if each label is the name of a class.",
            )
        return "single"

    def _many_rows_have_several(self) -> bool:
        split = split_cells(self._filled, is_certain=False)
        rows = sum(self._counts[cell] for cell, labels in split.items() if len(labels) > 1)
        return rows >= max(_LEAST_JOINED_ROWS, _LEAST_JOINED_SHARE * self._counts.total())

    def _kind_of_numbers(self, numbers: dict[Cell, str]) -> Kind:
        labels = {cell: label_text(text) for cell, text in numbers.items()}
        different = set(labels.values())
        fraction = next((cell for cell, label in labels.items() if is_fraction(label.strip("$€£¥ ()"))), None)
        if fraction is None:
            # Whole numbers are classes unless there are too many. Numbers without a gap may only count the rows.
            values = {int(label) for label in different if label.isdecimal()}
            has_no_gap = len(values) == len(different) and max(values) - min(values) < len(values)
            return "single" if has_no_gap or len(different) <= most_classes(self._counts.total()) else "regression"
        may_be_lists = "," in labels[fraction] and self._many_rows_have_several()
        if len(different) > _FEW_VALUES and not may_be_lists:
            return "regression"
        lists = "--kind multi if the comma separates labels, " if "," in labels[fraction] else ""
        raise self._refused(
            fraction,
            "is a number with a fraction, but it may also be a name or a code. Pass --kind regression to predict a "
            f"number, {lists}or --kind single if each label is the name of a class.",
        )

    def read(self, kind: Kind, known: Collection[str] = ()) -> dict[Cell, Labels]:
        """The labels of each cell. Cells that mark a row as not labelled are left out. `known` labels are not split."""
        if kind == "multi":
            return self._label_sets(known)
        if self._lists:
            one_hot = split_cells(self._filled, is_certain=False)
            if kind == "single" and all(len(labels) == 1 for labels in one_hot.values()):
                return one_hot
            raise self._refused(
                next((cell for cell in self._lists if len(one_hot[cell]) > 1), self._lists[0]),
                "holds several labels, where one belongs. To train on such rows, pass --kind multi.",
            )
        if kind == "single":
            return {cell: (label_text(text),) for cell, text in self._texts.items()}
        texts = {cell: text for cell, text in self._texts.items() if text.casefold() not in MISSING_NUMBERS}
        values = read_numbers({text: self._first_rows[cell] for cell, text in texts.items()}, self._where)
        return {cell: (repr(values[text]),) for cell, text in texts.items()}

    def _label_sets(self, known: Collection[str]) -> dict[Cell, Labels]:
        sets = split_cells(self._first_rows, is_certain=True, known=known)
        for cell, labels in sets.items():
            is_mapping = isinstance(cell, str) and cell.startswith("{") and ":" in cell
            if is_mapping or (len(labels) > 1 and all(is_fraction(one) and one.startswith("0.") for one in labels)):
                raise self._refused(cell, "gives a value for each label. List only the labels that apply to the row.")
        return sets
