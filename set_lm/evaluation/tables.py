"""A comparison as a table: for the terminal and the report, as `table.csv`, and as `table.tex`."""

import csv
import io
import re
from typing import Any

from set_lm.progress import points
from set_lm.scoring.remarks import BASELINE_TITLES, shown_interval

from .conclusion import verdict_title

_TEX_NAMES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


def shown_table(comparison: dict[str, Any], names: dict[str, str]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, in percent. `names` says what to call each variant."""
    score = f"{comparison['split']} {comparison['metric']}"
    header, rows = ["variant", "examples", "lr", score, "95% interval", "difference", "interval", "verdict"], []
    for at_size in comparison["by_size"]:
        size = f"{at_size['train_size']:,}"
        for name, one in at_size["variants"].items():
            mean = points(one["mean"]) + ("" if one["spread"] is None else f" ± {points(one['spread'])}")
            row = [names[name], size, f"{one['lr']:g}", mean, shown_interval(one["score_interval"])]
            if "interval" in one:
                row += [points(one["difference"], "+"), shown_interval(one["interval"], sign="+")]
                row.append(verdict_title(one["verdict"], comparison["margin"]))
            rows.append(row)
        rows += [[BASELINE_TITLES[name], size, "", points(value)] for name, value in at_size["baselines"].items()]
    return header, [row + [""] * (len(header) - len(row)) for row in rows]


def csv_table(comparison: dict[str, Any]) -> str:
    """Scores are fractions. Variants have the names of the report, none of which a spreadsheet takes for a formula."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["variant", "train_size", "score", "difference", "low", "high"])
    for at_size in comparison["by_size"]:
        for name, one in at_size["variants"].items():
            judged = [one.get("difference"), *one.get("interval", (None, None))]
            writer.writerow([comparison["names_in_report"][name], at_size["train_size"], one["mean"], *judged])
    return text.getvalue()


def _tex_text(cell: str) -> str:
    escaped = re.sub(r"[\\~^±&%$#_{}]", lambda mark: _TEX_NAMES.get(mark[0], f"\\{mark[0]}"), cell)
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)


def tex_table(comparison: dict[str, Any], names: dict[str, str]) -> str:
    """A tabular that needs no package."""
    header, rows = shown_table(comparison, names)
    first, *others = (" & ".join(map(_tex_text, row)) + r" \\" for row in (header, *rows))
    return "\n".join(
        [r"\begin{tabular}{lrrrrrrl}", r"\hline", first, r"\hline", *others, r"\hline", r"\end{tabular}", ""]
    )
