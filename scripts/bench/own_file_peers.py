"""What a user would do instead of `set-lm finetune classify`. Each peer trains, and returns a function that predicts.

They need `pip install setfit`.
"""

import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

Predict = Callable[[list[str]], list[str]]


def _tuned(classifier: object, penalties: dict[str, list[float]], features: object, labels: list[str]) -> GridSearchCV:
    """Choose the classifier's penalty by cross-validation, and fit it on all rows."""
    folds = max(min(*Counter(labels).values(), 3), 2)
    with warnings.catch_warnings(action="ignore"):
        return GridSearchCV(classifier, penalties, scoring="f1_macro", cv=folds).fit(features, labels)


def tfidf(texts: list[str], labels: list[str], model: str, seed: int) -> Predict:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    vectorizer = make_union(words, TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True, min_df=2))
    machine = LinearSVC(class_weight="balanced", tol=0.01, random_state=seed)
    machine = _tuned(machine, {"C": [0.3, 0.03, 1]}, vectorizer.fit_transform(texts), labels)
    return lambda new: machine.predict(vectorizer.transform(new)).tolist()


def _embedder(encoder: object) -> Callable[[list[str]], np.ndarray]:
    """Embeds each text only once, since the samples of a data set overlap."""
    known: dict[str, np.ndarray] = {}

    def embed(texts: list[str]) -> np.ndarray:
        new = [text for text in texts if text not in known]
        known.update(zip(new, encoder.encode(new, normalize_embeddings=True), strict=True))
        return np.stack([known[text] for text in texts])

    return embed


@cache
def _frozen_embedder(model: str) -> Callable[[list[str]], np.ndarray]:
    from sentence_transformers import SentenceTransformer

    return _embedder(SentenceTransformer(model))


def _on_embeddings(embed: Callable[[list[str]], np.ndarray], texts: list[str], labels: list[str]) -> Predict:
    regression = _tuned(
        LogisticRegression(class_weight="balanced", max_iter=300), {"alpha": [0.1, 1, 0.01]}, embed(texts), labels
    )
    return lambda new: regression.predict(embed(new)).tolist()


def frozen(texts: list[str], labels: list[str], model: str, seed: int) -> Predict:
    return _on_embeddings(_frozen_embedder(model), texts, labels)


def setfit(texts: list[str], labels: list[str], model: str, seed: int) -> Predict:
    """SetFit under the same tuned head. At 50 rows these are its paper's settings; more rows get as many pairs."""
    from setfit import SetFitModel, Trainer, TrainingArguments

    network = SetFitModel.from_pretrained(model)
    with tempfile.TemporaryDirectory() as folder:
        options = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False, "logging_strategy": "no"}
        arguments = TrainingArguments(
            folder, num_iterations=round(1000 / len(texts)), batch_size=16, seed=seed, **options
        )
        # bf16 is the faster format where the processor has it, and set-lm uses it too.
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported(), cache_enabled=False):
            Trainer(network, arguments).train_embeddings(texts, labels, args=arguments)
    return _on_embeddings(_embedder(network.model_body), texts, labels)


PEERS = {"tfidf": tfidf, "frozen": frozen, "setfit": setfit}
