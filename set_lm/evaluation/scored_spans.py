"""Reading labelled sentences to score a finished span labeller on."""

from collections import Counter
from dataclasses import replace
from typing import Any

from set_lm.data.bio.raw_text import with_taggers_words
from set_lm.data.bio.readers import read_source
from set_lm.data.bio.spans import Sentence, bracketed_words, spans_of
from set_lm.data.labels import spellings
from set_lm.data.read_options import ReadOptions
from set_lm.data.reading import excerpt
from set_lm.data.split_sources import split_sources
from set_lm.data.tables import require_encoding_applies
from set_lm.data.word_lines import TagColumn
from set_lm.errors import UserError
from set_lm.progress import say
from set_lm.tasks.span_labelling import SpanLabelling
from set_lm.tasks.task import Answer

from .config import EvaluateBioConfig
from .scored_set import ScoredSet, chosen_split, require_a_known_label


def read_scored_spans(
    config: EvaluateBioConfig, task: SpanLabelling, tokenizer: Any, tags: TagColumn | None
) -> ScoredSet:
    notes: list[str] = []
    sentences = _read_sentences(config, tags, notes)
    if any(sentence.is_raw for sentence in sentences):
        sentences = with_taggers_words(sentences, tokenizer.annotator)
    if task.marks_predicate != any(sentence.predicate for sentence in sentences):
        having, lacking = (config.model, config.data) if task.marks_predicate else (config.data, config.model)
        raise UserError(f"{having} marks the predicate that the roles belong to, and {lacking} does not.")

    known = spellings(span.role for tag in task.tags for span in spans_of([tag]))
    found = [span.role for sentence in sentences for span in sentence.spans]
    roles = known | {key: role for key, role in spellings(found).items() if key not in known}
    counts = Counter(role.casefold() for role in found)
    unknown = {roles[key]: count for key, count in counts.most_common() if key not in known}
    require_a_known_label(counts, unknown, list(known.values()), config.data)

    def in_one_spelling(tags: list[str]) -> list[str]:
        """IOB2 tags with the model's spelling of each role. A model from elsewhere may use another scheme."""
        spans = tuple(span._replace(role=roles[span.role.casefold()]) for span in spans_of(tags))
        return Sentence(tuple(tags), spans).tags

    def for_scoring(answers: list[Answer]) -> list[Answer]:
        return [answer | {key: in_one_spelling(answer[key]) for key in ("tags", "gold")} for answer in answers]

    return ScoredSet(
        model_task=task,
        inputs=sentences,
        scoring_task=replace(task, scored_roles=list(roles.values())),
        gold=[[in_one_spelling(sentence.tags), sentence.predicate] for sentence in sentences],
        for_scoring=for_scoring,
        metric="f1",
        unknown=unknown,
        notes=notes,
    )


def _read_sentences(config: EvaluateBioConfig, tags: TagColumn | None, notes: list[str]) -> list[Sentence]:
    options = ReadOptions(
        config.encoding, config.text_column, config.label_column, hub_config=config.hub_config, tags=tags
    )
    sources = chosen_split(split_sources(config.data, config.hub_config, notes, needs_train=False), config, notes)
    files = [file for source in sources for file in read_source(source, options)]
    require_encoding_applies(config.encoding, (file.source for file in files))
    notes += dict.fromkeys(note for file in files for note in file.reading.notes)
    sentences = [sentence for file in files for sentence in file.sentences]
    if not (example := next((sentence for sentence in sentences if sentence.spans), None)):
        raise UserError(f"{config.data} has no labelled span to score on. Check --text_column and --label_column.")
    forms = dict.fromkeys(": ".join(filter(None, (file.form, file.reading.columns))) for file in files)
    say(f"Read {len(sentences):,} sentences from {config.data}, as {' and as '.join(forms)}")
    say(f"An example: {excerpt(bracketed_words(example.words, example.spans))}")
    return sentences
