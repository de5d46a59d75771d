"""Sentences with labelled spans as `LabelledData`."""

import numpy as np

from set_lm.checkpoints.tag_sets import Tagging
from set_lm.checkpoints.tokenizers import load_set_tokenizer
from set_lm.data.bio.dataset import read_bio
from set_lm.data.bio.input_tags import giveaway_notes
from set_lm.data.bio.raw_text import with_taggers_words
from set_lm.data.bio.spans import Sentence
from set_lm.data.labels import spellings
from set_lm.data.leaks import ModelView
from set_lm.data.read_options import ReadOptions
from set_lm.data.splits import TEST, TRAIN, VALIDATION
from set_lm.errors import UserError
from set_lm.hub import HUB_PREFIX
from set_lm.progress import explained
from set_lm.storage.files import digest_of
from set_lm.tasks.span_decoding import tag_set
from set_lm.tasks.span_labelling import SpanLabelling
from set_lm.text.annotator import Annotator

from .config import BioConfig
from .earlier_split import is_from_first_release, split_as_recorded
from .job_tags import job_tagger, tag_column
from .labelled_data import LabelledData


def read_span_data(config: BioConfig) -> LabelledData:
    options = ReadOptions(
        config.encoding, config.text_column, config.label_column, hub_config=config.hub_config, tags=tag_column(config)
    )
    dataset = read_bio(config.data, options, ModelView(config.model))  # no length limit: windows cover a long sentence
    has_all_splits = {VALIDATION, TEST} <= dataset.given.keys()
    # Version 0.1.0 recorded a --split_seed that had no effect, so resuming has to accept it.
    if has_all_splits and config.split_seed != BioConfig.split_seed and not is_from_first_release(config.out):
        raise UserError(f"--split_seed is for cutting a dev or test set, and {config.data} has both. Leave it out.")
    origin = config.data.removeprefix(HUB_PREFIX) if config.data.startswith(HUB_PREFIX) else "local files"

    def split_by(groups: np.ndarray) -> LabelledData:
        splits, overlaps = dataset.split(config.split_seed, groups)
        if any(sentence.is_raw for sentences in splits.values() for sentence in sentences):
            annotator = _word_splitter(config)
            with explained("Splitting the bracketed text into words"):
                splits = {name: with_taggers_words(sentences, annotator) for name, sentences in splits.items()}
        task, notes = span_task(splits, repeats_tag=config.later_pieces == "same")
        return LabelledData(
            task=task,
            splits=splits,
            scored_splits=[VALIDATION, TEST],
            metric="f1",
            model_settings={"text_columns": [dataset.text_column] if dataset.text_column else None},
            description=f"{len(splits[TRAIN]):,} labelled sentences from {origin}",
            fingerprint=digest_of({name: list(map(_contents, sentences)) for name, sentences in splits.items()}),
            notes=[*notes, *giveaway_notes(splits[TRAIN]), *dataset.notes],
            overlaps=overlaps,
        )

    exact_words = (sentence.words for sentence in dataset.given[TRAIN])
    return split_as_recorded(config.out, split_by, dataset.groups[TRAIN], exact_words)


def _word_splitter(config: BioConfig) -> Annotator:
    """The annotator that will split the texts which the finished model is asked about."""
    saved = Tagging.saved_with(config.model)
    options = saved._replace(tagger=job_tagger(config)).tokenizer_options(saved)
    return load_set_tokenizer(config.model, dependencies=False, **options).annotator


def _contents(sentence: Sentence) -> tuple:
    return (sentence.words, sentence.spans, sentence.predicate, *sentence.input_tags)


def span_task(splits: dict[str, list[Sentence]], repeats_tag: bool) -> tuple[SpanLabelling, list[str]]:
    """The task of learning the training set's roles, and notes on how to read its scores."""
    trained, scored = _roles(splits[TRAIN]), _roles([one for sentences in splits.values() for one in sentences])
    notes = [
        f"The role {role!r} is not in the training set; it counts as missed." for role in scored if role not in trained
    ]
    if marks_predicate := any(sentence.predicate for sentence in splits[TRAIN]):
        notes.append("As in seqeval, the given predicate's own span counts; published SRL scores leave it out.")
    return SpanLabelling(tag_set(trained), marks_predicate, scored, repeats_tag), notes


def _roles(sentences: list[Sentence]) -> list[str]:
    return list(spellings(span.role for sentence in sentences for span in sentence.spans).values())
