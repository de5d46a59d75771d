"""Texts as sparse vectors for the linear baseline: TF-IDF of their n-grams, and for a pair how its texts overlap."""

import re

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import StandardScaler

from set_lm.tasks.task import Text
from set_lm.text.chars import without_surrogates

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so each of their characters is a token.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")  # so is each punctuation mark and emoji
# Character n-grams help most on little data, and cost several times as much as words. Larger sets go without them.
_MOST_CHARACTERS_FOR_CHARACTER_NGRAMS = 2_000_000
_OVERLAP_WEIGHT = 0.3  # beside a TF-IDF vector, whose length is 1


def _lower_cased(text: str) -> str:
    return without_surrogates(text).lower()


def _tfidf(texts: list[str], training_texts: int, **ngram_options: object) -> sparse.csr_matrix:
    """The n-grams and their weights are those of the first `training_texts`. Hashing spares us a vocabulary."""
    vectorizer = HashingVectorizer(
        n_features=2**22, preprocessor=_lower_cased, alternate_sign=False, norm=None, **ngram_options
    )
    counts = vectorizer.transform(texts)
    # Column 0 always stays, so that texts without any token still give a matrix.
    counts = counts[:, np.union1d(counts.indices[: counts.indptr[training_texts]], [0])]
    return TfidfTransformer(sublinear_tf=True).fit(counts[:training_texts]).transform(counts, copy=False)


def _overlap(pair: Text) -> list[float]:
    """How much of each text's words, pairs of words and numbers the other text has, and how their lengths differ."""
    tokens = [_TOKEN.findall(text.lower()) for text in pair]
    measures = [abs(len(tokens[0]) - len(tokens[1])) / max(*map(len, tokens), 1)]
    for size in (1, 2, 3):
        first, second = (set(zip(*(one[start:] for start in range(size)), strict=False)) for one in tokens)
        measures += [len(first & second) / max(len(ngrams), 1) for ngrams in (first, second, first | second)]
    unshared = set(tokens[0]) ^ set(tokens[1])
    return [*measures, np.log1p(len(unshared)), any(map(str.isdigit, unshared))]


def features_of(texts: list[Text], training_rows: int) -> sparse.csr_matrix:
    """A row for each text or pair. Only the first `training_rows` decide which features there are, and their scale."""
    size = len(texts[0])
    singles, training_texts = [one for text in texts for one in text], size * training_rows
    blocks = [_tfidf(singles, training_texts, token_pattern=_TOKEN.pattern, ngram_range=(1, 2))]
    if sum(map(len, singles[:training_texts])) <= _MOST_CHARACTERS_FOR_CHARACTER_NGRAMS:
        blocks.append(_tfidf(singles, training_texts, analyzer="char_wb", ngram_range=(2, 4)))
    vectors = sparse.hstack(blocks, "csr") / np.sqrt(len(blocks))
    if size == 1:
        return vectors
    first, second = vectors[0::2], vectors[1::2]
    shared = first.multiply(second)
    overlaps = np.column_stack([list(map(_overlap, texts)), np.asarray(shared.sum(1))])
    overlaps = StandardScaler().fit(overlaps[:training_rows]).transform(overlaps) * _OVERLAP_WEIGHT
    return sparse.hstack([abs(first - second) / 2, shared.sqrt() / 2, second / 2, sparse.csr_matrix(overlaps)], "csr")
