import random
from collections import Counter

import nltk
import pytest
from sklearn.metrics import classification_report

from set_lm.finetuning.classify import read_labelled
from set_lm.finetuning.config import ClassifyConfig
from set_lm.support.errors import UserError
from tests import made_up
from tests.helpers import json_lines, read_json, write_csv

REVIEWS = made_up.reviews(200)


def read(tmp_path, rows, header=("text", "label"), **options):
    data = write_csv(tmp_path / "data.csv", [header, *rows])
    return read_labelled(ClassifyConfig(model="", out="", data=str(data), **options))


def test_labels_as_people_type_them(tmp_path):
    clean = read(tmp_path, REVIEWS)
    messy = [
        (f" {text.replace(' ', chr(10), 1)} ", f" {label.upper()}" if i % 7 else label)
        for i, (text, label) in enumerate(REVIEWS)
    ]
    messy = read(tmp_path, [(text, label if i % 5 == 0 else label.lower()) for i, (text, label) in enumerate(messy)])
    assert messy.fingerprint == clean.fingerprint and "Read the label 'PRAISE' as 'praise'." in messy.notes
    numbers = read(tmp_path, zip(made_up.sentences(12), ["１", "1.0", "10", "10,0", "2", "007"] * 2, strict=True))
    assert numbers.classes == ["1", "2", "10", "007"]


def test_the_split_is_stratified_and_keeps_copies_together(tmp_path):
    rows = [(text, "rare" if i < 20 else "common") for i, (text, _) in enumerate(REVIEWS)]
    splits = read(tmp_path, [*rows, *rows, ("Alone.", "single")]).splits
    assert Counter(splits["validation"].labels.tolist()) == {0: 2 * 27, 1: 2 * 3}
    assert not set(splits["train"].texts) & set(splits["validation"].texts)


def test_pairs_and_named_columns(tmp_path):
    rows = [(label, text, "Other.") for text, label in REVIEWS]
    assert len(read(tmp_path, rows, ("gold_label", "premise", "hypothesis")).splits["train"].texts[0]) == 2
    named = read(tmp_path, rows, ("y", "a", "b"), label_column="Y", text_column="a")
    assert named.fingerprint == read(tmp_path, REVIEWS).fingerprint


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(text, "same") for text, _ in REVIEWS], "Every label"),
        ([(text, i) for i, (text, _) in enumerate(REVIEWS)], "200 different labels in 200 rows"),
        ([("One.", "a"), ("Two.", "b")], "too few different rows"),
        ([*REVIEWS, ("Hm.", "praise.")], "row 202: is the label 'praise.' meant"),
        ([("", "a")], "no row with both"),
    ],
)
def test_unusable_files(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, rows)


def test_a_dev_label_that_training_lacks_is_named(tmp_path):
    dev = write_csv(tmp_path / "dev.csv", [("text", "label"), REVIEWS[0], ("Hm.", "prase")])
    with pytest.raises(UserError, match="row 3: the label 'prase'"):
        read(tmp_path, REVIEWS, dev=str(dev))


def test_test_texts_that_training_has_are_counted(tmp_path):
    test = write_csv(tmp_path / "test.csv", [("text", "label"), (REVIEWS[0][0].upper(), "praise"), ("Hm.", "blame")])
    (note,) = read(tmp_path, REVIEWS, test=str(test)).overlaps
    assert note.startswith("1 of 2 test texts are also in the training set")


def test_a_run_reports_classes_and_what_was_skipped_or_cut(cli, pretrained, tmp_path):
    rows = [("text", "label"), *REVIEWS, ("", "praise"), ("Unlabelled.", ""), ("dog " * 99, "blame")]
    options = ["--data", write_csv(tmp_path / "a.csv", rows), "--out", tmp_path / "out", "--max_length", 32]
    shown = cli("finetune", "classify", "--model", pretrained, *options)
    assert "skipped 2 rows without a text or a label (202, 203)" in shown and "texts were cut to 32 tokens" in shown
    assert "true \\ predicted" in shown and (tmp_path / "out/confusion-validation.png").exists()
    predictions = json_lines((tmp_path / "out/predictions-validation.jsonl").read_text())
    report = classification_report(
        *([row[key] for row in predictions] for key in ("gold", "label")), output_dict=True, zero_division=0
    )
    for name, scores in read_json(tmp_path / "out/metrics.json")["details"]["validation"]["classes"].items():
        assert list(scores.values()) == pytest.approx(list(report[name].values()))
    again = json_lines(cli("predict", tmp_path / "out", tmp_path / "out/predictions-validation.jsonl"))
    assert [row["label"] for row in again] == [row["label"] for row in predictions]
    assert [row["score"] for row in again] == pytest.approx([row["score"] for row in predictions], abs=1e-5)


@pytest.mark.parametrize(("grammar", "learns"), [([], True), (["--grammar", "none"], False)], ids=["SET", "no tags"])
def test_only_a_model_with_tags_learns_a_task_that_only_tags_can_solve(cli, pretrained, tmp_path, grammar, learns):
    """Uncased, the two classes have the very same tokens. The tagger sees the capital."""
    rng, rows = random.Random(0), []
    while len(rows) < 400:
        actor, deed, theme, _ = made_up.parts(rng)
        pair = [
            f"{actor} {deed} {theme} near the {spelling(word)}."
            for word in [rng.choice(made_up.THINGS)]
            for spelling in (str, str.title)
        ]
        if [nltk.pos_tag(nltk.word_tokenize(text))[-2][1] for text in pair] == ["NN", "NNP"]:
            rows += zip(pair, ("common", "proper"), strict=True)
    data = write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    cli(
        "finetune",
        "classify",
        "--model",
        pretrained,
        "--data",
        data,
        "--out",
        tmp_path / "out",
        "--train.epochs",
        10,
        *grammar,
    )
    accuracy = read_json(tmp_path / "out/metrics.json")["validation"]["accuracy"]
    assert accuracy > 0.95 if learns else accuracy == pytest.approx(0.5, abs=0.05)
