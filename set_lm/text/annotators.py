"""The annotators that a tokenizer's `tagger` setting can name."""

from .annotator import Annotator
from .nltk_annotator import NltkAnnotator
from .spacy_annotator import SpacyAnnotator

ANNOTATORS: dict[str, type[Annotator]] = {"nltk": NltkAnnotator, "spacy": SpacyAnnotator}


def annotator_class(tagger: str, dependencies: bool) -> type[Annotator]:
    """NLTK has no parser, so dependency labels beside its tags come from spaCy's annotator."""
    if tagger not in ANNOTATORS:
        raise ValueError(f"tagger is {tagger!r}; it must be {' or '.join(ANNOTATORS)}.")
    return SpacyAnnotator if dependencies and tagger == "nltk" else ANNOTATORS[tagger]
