"""The check of an int8 export in words, for the terminal and the model card."""

from typing import Any

from set_lm.progress import points


def int8_table(report: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """A header, and a row each for the float model and the export."""
    header = ["model", "MB", "texts/s", *([report["metric"]] if "metric" in report else [])]
    rows = [
        [
            name,
            f"{own['bytes'] / 1e6:.1f}",
            f"{own['texts_per_s']:,.0f}",
            *([points(own["score"])] if "score" in own else []),
        ]
        for name, own in (("float", report["float"]), ("int8", report["int8"]))
    ]
    return header, rows


def int8_remarks(report: dict[str, Any]) -> list[str]:
    texts = f"{report['texts']:,} {'dev' if 'metric' in report else 'unlabelled'} texts"
    remarks = [
        f"On {texts}, the two agree by {points(report['agreement'])}%, and the expected loss is "
        f"{100 * report['expected_loss']:.2f} points. The speeds leave out tokenizing."
    ]
    if report.get("was_trained_on"):
        remarks.append(
            "The model was trained on these texts, so both scores are too high, and new texts may differ more."
        )
    return remarks
