"""Keeping English tags away from text in another language."""

from collections.abc import Sequence

from set_lm.errors import UserError
from set_lm.progress import say
from set_lm.text.language import foreign_words

_TEXTS_SAMPLED, CHARS_SAMPLED = 200, 20_000


def check_english(texts: Sequence[str], name: str, tagger: str, may_go_on: bool) -> None:
    """Refuse text that is plainly not English. If the job `may_go_on`, only say so."""
    chosen = texts[:: len(texts) // _TEXTS_SAMPLED + 1]
    size = CHARS_SAMPLED // max(len(chosen), 1)
    # The middle of a text is the most typical. A book in any language may begin with an English licence.
    if not (words := foreign_words(text[max(len(text) - size, 0) // 2 :][:size] for text in chosen)):
        return
    problem = (
        f"{name} does not look like English, with words such as {', '.join(words)}, and the tagger is for English."
    )
    if not may_go_on:
        raise UserError(
            f"{problem} Pass --tagger given if the data has tags, or --tagger spacy:MODEL with a pipeline for its "
            f"language. To use the English tags anyway, pass --tagger {tagger}."
        )
    say(f"{problem} Most of its tags will be wrong.")
