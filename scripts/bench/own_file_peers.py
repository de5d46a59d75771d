"""What a user would do instead of `set-lm finetune classify`. Each peer trains, and returns a function that predicts.

They need `pip install setfit`.
"""

import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_union

Predict = Callable[[list[str]], list[str]]


def _tuned_regression(features: object, labels: list[str]) -> GridSearchCV:
    """Logistic regression with balanced classes, whose penalty is chosen by cross-validation."""
    folds = max(min(*Counter(labels).values(), 3), 2)
    regression = LogisticRegression(class_weight="balanced", max_iter=300)
    with warnings.catch_warnings(action="ignore"):
        return GridSearchCV(regression, {"C": [10, 1, 100]}, scoring="f1_macro", cv=folds).fit(features, labels)


def tfidf(texts: list[str], labels: list[str], model: str, seed: int) -> Predict:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    vectorizer = make_union(words, TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True, min_df=2))
    regression = _tuned_regression(vectorizer.fit_transform(texts), labels)
    return lambda new: regression.predict(vectorizer.transform(new)).tolist()


@cache
def _encoder(model: str) -> object:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, device="cpu")


def _on_embeddings(encoder: object, texts: list[str], labels: list[str]) -> Predict:
    regression = _tuned_regression(encoder.encode(texts, normalize_embeddings=True), labels)
    return lambda new: regression.predict(encoder.encode(new, normalize_embeddings=True)).tolist()


def frozen(texts: list[str], labels: list[str], model: str, seed: int) -> Predict:
    return _on_embeddings(_encoder(model), texts, labels)


def setfit(texts: list[str], labels: list[str], model: str, seed: int) -> Predict:
    """The settings of the SetFit paper (20 pairs of each kind for a row, batch 16), under the same tuned head."""
    from setfit import SetFitModel, Trainer, TrainingArguments

    network = SetFitModel.from_pretrained(model, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        options = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False, "logging_strategy": "no"}
        arguments = TrainingArguments(folder, num_iterations=20, batch_size=16, seed=seed, **options)
        # bf16 is the faster format where the processor has it, and set-lm uses it too.
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported(), cache_enabled=False):
            Trainer(network, arguments).train_embeddings(texts, labels, args=arguments)
    return _on_embeddings(network.model_body, texts, labels)


PEERS = {"tfidf": tfidf, "frozen": frozen, "setfit": setfit}
