"""Choosing the texts that the teacher labels. None of them is a dev or test text, nor a copy of one."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from set_lm.corpus.inspection import mean_sentence_words
from set_lm.corpus.shards import Corpus
from set_lm.data.leaks import ModelView, copy_groups
from set_lm.data.splits import TRAIN, rows_of, texts_of
from set_lm.errors import UserError
from set_lm.finetuning.labelled_data import LabelledData
from set_lm.progress import counted, say
from set_lm.tasks.task import Text
from set_lm.text.annotator import Annotator

from .examples import kind_of

# By default the job makes this many times the words that it was given, within these bounds.
_TIMES, _LEAST_WORDS, _MOST_WORDS = 10, 300_000, 5_000_000
_MOST_TIMES = 200  # for a tiny file, since still more versions of the same few texts would mostly repeat each other


def corpus_sentences(corpus: Corpus, words: int) -> list[Text]:
    """Sentences from all over the corpus, with about this many words in all."""
    count = min(max(round(words / mean_sentence_words(corpus.manifest)), 1), corpus.sentence_count)
    places = np.sort(np.random.default_rng(0).choice(corpus.sentence_count, count, replace=False))
    ids = [tokens.tolist() for tokens, _ in corpus.sentences_at(places)]
    return [(text,) for text in corpus.load_tokenizer().batch_decode(ids, clean_up_tokenization_spaces=True)]


@dataclass
class TransferSet:
    data: LabelledData
    view: ModelView  # the student's

    def _is_unscored(self, examples: list[Any]) -> np.ndarray:
        """A mask of the examples that are no copy of a dev or test text."""
        held_out = [text for name, split in self.data.splits.items() if name != TRAIN for text in texts_of(split)]
        texts = texts_of(kind_of(self.data.task).as_split(examples))
        groups = copy_groups({"held out": held_out, "new": texts}, self.view)
        return ~np.isin(groups["new"], groups["held out"])

    def labelled_rows(self) -> Any:
        """The training set, without the rows that a dev or test set of the user's repeats."""
        train = self.data.splits[TRAIN]
        is_kept = self._is_unscored(kind_of(self.data.task).of_split(train))
        if not is_kept.any():
            raise UserError("Every training text is also in the dev or test set, so none is left for the student.")
        return rows_of(train, is_kept)

    def further_examples(
        self, labelled: Any, unlabelled: list[Text], corpus: Corpus | None, words: int | None, annotator: Annotator
    ) -> list[Any]:
        """`unlabelled`, then about `words` words made from those and the `labelled` rows, and as many of `corpus`."""
        kind = kind_of(self.data.task)
        own, given = kind.of_split(labelled), kind.of_raw(unlabelled, annotator)
        kept = list(compress(given, self._is_unscored(given)))
        if len(kept) < len(given):
            say(f"Left out {len(given) - len(kept):,} unlabelled texts that are copies of dev or test texts")
        sources = own + kept
        given_words = max(sum(len(side.split()) for text in texts_of(kind.as_split(sources)) for side in text), 1)
        if words is None:
            words = min(max(_TIMES * given_words, _LEAST_WORDS), _MOST_WORDS, _MOST_TIMES * given_words)
        count, alter = round(words / given_words * len(sources)), kind.alterer(sources, annotator)
        numbers = np.resize(np.random.default_rng(0).permutation(len(sources)), count).tolist()
        made = list(counted(map(alter, numbers), "Making transfer texts", count))
        made += kind.of_raw(corpus_sentences(corpus, words), annotator) if corpus else []
        seen = set(own)
        return [one for one in dict.fromkeys(kept + list(compress(made, self._is_unscored(made)))) if one not in seen]
