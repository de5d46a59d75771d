import random

import numpy as np
import pytest

from set_lm.data.splits import TextSplit
from set_lm.scoring import tfidf_baseline
from set_lm.scoring.tfidf_baseline import tfidf_answers
from set_lm.tasks.classification import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Classification
from tests import made_up


def split_of(texts, labels):
    return TextSplit([text if isinstance(text, tuple) else (text,) for text in texts], np.array(labels))


def answers_to_last_fifth(texts, labels, names, kind=SINGLE_LABEL):
    rows, is_new = split_of(texts, labels), np.arange(len(texts)) >= 0.8 * len(texts)
    task = Classification(names, kind, None)
    answers = tfidf_answers(task, rows.rows(~is_new), {"test": rows.rows(is_new)})["test"]
    return answers, task.score("test", answers).metrics


def test_chinese_is_learned_also_without_character_ngrams(monkeypatch):
    monkeypatch.setattr("set_lm.scoring.tfidf_features._MOST_CHARACTERS_FOR_CHARACTER_NGRAMS", 0)
    rng, labels = random.Random(0), [0, 1] * 100
    texts = [
        "".join([*rng.choices("我你他这那电影书很", k=4), "好坏"[label], *rng.choices("了吗啊呢", k=3)])
        for label in labels
    ]
    assert answers_to_last_fifth(texts, labels, ["good", "bad"])[1]["accuracy"] == 1


def test_texts_without_a_word_are_answered():
    assert answers_to_last_fifth(["👍", "?!", "\ud83d"] * 10, [0, 1, 2] * 10, list("abc"))[1]["accuracy"] == 1
    for blank in (" ", (" ", "")):
        assert len(answers_to_last_fifth([blank] * 10, [0, 1] * 5, list("ab"))[0]) == 2


@pytest.mark.parametrize("trained", [[1, 3], [2, 2]])
def test_a_class_that_training_lacks_is_never_given(trained):
    answers, _ = answers_to_last_fifth(["one", "two"] * 5, [*trained * 4, 0, trained[1]], list("abcd"))
    assert [answer["label"] for answer in answers] == ["abcd"[number] for number in trained]
    assert answers[0]["gold"] == "a"


def test_a_pair_is_judged_by_its_overlap_even_with_words_that_are_all_new():
    rng, labels = random.Random(0), [0, 1] * 50
    texts = ["".join(rng.choices("abcdefghijklmnop ", k=40)) for _ in range(101)]
    pairs = [(texts[row], texts[row + label]) for row, label in enumerate(labels)]
    assert answers_to_last_fifth(pairs, labels, ["same", "other"])[1]["accuracy"] == 1


def test_a_regression_gives_values_on_the_scale_of_its_targets():
    texts, labels = zip(*made_up.reviews(400), strict=True)
    values = [1000.0 + 50 * (label == "praise") for label in labels]
    answers, _ = answers_to_last_fifth(texts, values, ["value"], REGRESSION)
    assert max(abs(answer["score"] - answer["gold"]) for answer in answers) < 15


def test_an_answer_depends_on_no_other_scored_row_and_no_scored_label():
    rng = random.Random(0)
    rows = split_of(made_up.sentences(200), rng.choices(range(3), k=200))
    task, place = Classification(list("abc"), SINGLE_LABEL, None), np.arange(200)
    train, few = rows.rows(place < 100), rows.rows(place >= 170)
    alone = tfidf_answers(task, train, {"test": TextSplit(few.texts, None)})["test"]
    together = tfidf_answers(task, train, {"validation": rows.rows(place >= 100), "test": few})["test"]
    assert [answer["label"] for answer in alone] == [answer["label"] for answer in together]


def test_with_many_classes_each_is_fitted_on_few_rows_and_still_learned(monkeypatch):
    monkeypatch.setattr(tfidf_baseline, "_WORK_LIMIT", 1)
    monkeypatch.setattr(tfidf_baseline, "_LEAST_NEGATIVES", 400)
    fit, sizes = tfidf_baseline.LinearSVC.fit, []
    monkeypatch.setattr(tfidf_baseline.LinearSVC, "fit", lambda self, x, y: sizes.append(len(y)) or fit(self, x, y))
    texts = made_up.sentences(2000)
    names = [f"{animal} {deed}" for animal in made_up.ANIMALS for deed in made_up.DEEDS]
    labels = [names.index(" ".join(text.split()[1:3])) for text in texts]
    assert answers_to_last_fifth(texts, labels, names)[1]["accuracy"] > 0.95
    assert len(sizes) == 80 and max(sizes) < 450


def test_several_labels_are_learned_and_the_dev_set_chooses_their_thresholds():
    texts, names = made_up.sentences(600), ["dog", "box", "garden", "never", "The"]
    rows = split_of(texts, np.array([[name in text for name in names] for text in texts], np.float32))
    task, third = Classification(names, MULTI_LABEL, None), np.arange(600) // 200
    train, dev, test = (rows.rows(third == number) for number in range(3))
    for splits in ({"test": test}, {"validation": dev, "test": test}):
        answers = tfidf_answers(task, train, splits)["test"]
        assert task.score("test", answers).metrics["macro_f1"] > 0.95
        assert all("The" in answer["labels"] and "never" not in answer["labels"] for answer in answers)
    dev.labels[:, 0] = 1
    answers = tfidf_answers(task, train, {"validation": dev, "test": test})["test"]
    assert all("dog" in answer["labels"] for answer in answers)
