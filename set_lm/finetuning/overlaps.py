"""The overlaps between splits that a `metrics.json` reports beside its scores."""

from typing import Any

# Version 0.1.0 had no "overlaps" key. It put those sentences among the notes, and they all end like this.
_FIRST_RELEASE_ENDING = "are also in the training set, which flatters that score."


def stored_overlaps(metrics: dict[str, Any]) -> list[str]:
    among_notes = [note for note in metrics.get("notes", ()) if note.endswith(_FIRST_RELEASE_ENDING)]
    return metrics.get("overlaps", among_notes)


def with_overlaps(metrics: dict[str, Any], overlaps: list[str]) -> dict[str, Any]:
    """Stored metrics with the overlaps that were found now, which an earlier release may have missed."""
    notes = [note for note in metrics["notes"] if not note.endswith(_FIRST_RELEASE_ENDING)]
    return metrics | {"notes": notes, "overlaps": overlaps}
