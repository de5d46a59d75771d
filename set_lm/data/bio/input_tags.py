"""The given tags of labelled sentences. A model reads them, so they must not be the labels that it is to predict."""

from collections import Counter
from collections.abc import Sequence

from set_lm.errors import UserError

from ..columns import LABEL_OPTION, TAG_OPTION
from ..word_lines import NEEDS_TAGS
from .spans import OUTSIDE, Sentence

_NEARLY_ALL = 0.98


def require_input_tags(sentences: Sequence[Sentence], source: object) -> None:
    """Refuse sentences without tags, and tags that spell out the labels, as the same column or a copy of it does."""
    if any(sentence.words and not sentence.input_tags for sentence in sentences):
        raise UserError(f"{source} has sentences without tags. {NEEDS_TAGS}")
    labelled = Counter({pair: n for pair, n in _pairs(sentences).items() if pair[1] != OUTSIDE})
    copies = sum(n for (tag, label), n in labelled.items() if _role(tag) == _role(label))
    if 2 * copies > labelled.total():
        raise UserError(
            f"In {source}, the tags that the model would read are the labels that it is to predict. "
            f"{TAG_OPTION} and {LABEL_OPTION} must name columns with different contents."
        )


def giveaway_notes(sentences: Sequence[Sentence]) -> list[str]:
    """Fine tags may imply coarse labels under other names, as a treebank's own tags imply the universal ones."""
    roles_by_tag: dict[str, Counter[str]] = {}
    for (tag, label), count in _pairs(sentences).items():
        roles_by_tag.setdefault(tag, Counter())[label[2:]] += count
    # A word outside all spans has the role "". Those are left out of the share, since they are most words.
    guesses = [roles.most_common(1)[0] for roles in roles_by_tag.values()]
    right, total = sum(n for role, n in guesses if role), sum(one.total() - one[""] for one in roles_by_tag.values())
    if not total or right < _NEARLY_ALL * total:
        return []
    return [
        f"The given tags alone tell the role of {right / total:.0%} of the labelled words, which flatters the scores."
    ]


def _pairs(sentences: Sequence[Sentence]) -> Counter[tuple[str, str]]:
    return Counter(pair for one in sentences if one.input_tags for pair in zip(one.input_tags, one.tags, strict=True))


def _role(name: str) -> str:
    return (name[2:] if name[1:2] in ("-", "_") else name).casefold()
