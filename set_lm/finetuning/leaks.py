"""Examples that occur in more than one split, and so flatter a score."""

from collections.abc import Mapping, Sequence
from itertools import combinations


def overlaps_between(splits: Mapping[str, Sequence[tuple[str, ...]]]) -> list[str]:
    """A sentence for each split that repeats examples of an earlier one. The training set comes first."""
    keys = {split: ["\n".join(text).casefold() for text in texts] for split, texts in splits.items()}
    sentences = []
    for earlier, later in combinations(keys, 2):
        seen, name = set(keys[earlier]), "training" if earlier == "train" else earlier
        if keys[later] == keys[earlier]:
            sentences.append(f"The {later} set is the same data as the {name} set, which flatters its score.")
        elif count := sum(key in seen for key in keys[later]):
            sentences.append(
                f"{count:,} of {len(keys[later]):,} {later} texts are also in the {name} set, which flatters its score."
            )
    return sentences
