"""The values of --tagger. They are checked here, as a config is read before anything heavy is imported."""

import re

from set_lm.errors import UsageError


def require_tagger(tagger: str | None) -> None:
    if tagger is not None and not re.fullmatch(r"nltk|spacy|shape|given|spacy:.+", tagger):
        raise UsageError(f"--tagger is {tagger}; it must be nltk, spacy, spacy:MODEL, shape or given.")
