"""Rows from records, which name their cells: those of a Parquet file, a JSON array or a Hub dataset."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any

from .columns import Column
from .delimited import Row
from .reading import Reading


def rows_of_records(
    records: Iterable[dict[str, Any]],
    header: Sequence[str],
    features: Any,
    columns: Sequence[Column],
    reading: Reading,
    where: object,
) -> Iterator[Row]:
    """Rows from records with a schema. A class number becomes its name if the `datasets` `features` give one."""
    names = [None if place is None else header[place] for place in reading.find(header, columns, where)]
    for name in filter(None, names):
        feature = (features or {}).get(name)
        if classes := getattr(getattr(feature, "feature", feature), "names", None):  # one label, or a list of them
            reading.class_names[name] = classes
    for number, record in enumerate(records, start=1):
        for name, classes in reading.class_names.items():
            record[name] = _class_name(record[name], classes)
        reading.whole_row = record.keys(), record.values()
        yield number, [record.get(name) if name else None for name in names]


def rows_of_mixed_records(
    records: Sequence[dict[str, Any] | None], columns: Sequence[Column], reading: Reading, where: object
) -> Iterator[Row]:
    """Rows from records that may each lack some keys. A record that is None gives no row, but keeps its number."""
    reading.unit = "record"
    if header := list(dict.fromkeys(key for record in records for key in record or ())):
        rows = rows_of_records((record or {} for record in records), header, None, columns, reading, where)
        yield from compress(rows, records)


def _class_name(cell: Any, classes: list[str]) -> Any:
    if isinstance(cell, list):
        return [_class_name(item, classes) for item in cell]
    if not isinstance(cell, int) or cell >= len(classes):
        return cell
    return classes[cell] if cell >= 0 else None  # `datasets` gives a row without a label -1
