"""The annotators that a tokenizer's `tagger` setting can name."""

from .annotator import Annotator
from .given_annotator import GIVEN, GivenAnnotator
from .nltk_annotator import NltkAnnotator
from .pipeline_annotator import PIPELINE_PREFIX, PipelineAnnotator
from .shape_annotator import SHAPE, ShapeAnnotator
from .spacy_annotator import SpacyAnnotator

ANNOTATORS: dict[str, type[Annotator]] = {
    "nltk": NltkAnnotator,
    "spacy": SpacyAnnotator,
    GIVEN: GivenAnnotator,
    SHAPE: ShapeAnnotator,
}
ENGLISH_TAGGERS = ("nltk", "spacy")


def annotator_class(tagger: str, dependencies: bool) -> type[Annotator]:
    """NLTK has no parser, so dependency labels beside its tags come from spaCy's annotator."""
    if dependencies and tagger in ENGLISH_TAGGERS:
        return SpacyAnnotator
    if dependencies:
        raise ValueError(f"Dependency labels come only from spaCy's English parser, and cannot go with {tagger} tags.")
    if tagger.startswith(PIPELINE_PREFIX):
        return PipelineAnnotator
    if tagger not in ANNOTATORS:
        raise ValueError(f"tagger is {tagger!r}; it must be {', '.join(ANNOTATORS)} or {PIPELINE_PREFIX}MODEL.")
    return ANNOTATORS[tagger]
