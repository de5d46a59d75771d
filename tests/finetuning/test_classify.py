import json
import random
from collections import Counter

import datasets
import nltk
import pytest
from sklearn.metrics import classification_report

from set_lm.errors import UserError
from set_lm.finetuning.config import ClassifyConfig
from set_lm.finetuning.text_data import read_class_data
from tests import made_up
from tests.helpers import json_lines, read_json, write_csv

REVIEWS = made_up.reviews(200)


def read(tmp_path, rows, header=("text", "label"), **options):
    data = write_csv(tmp_path / "data.csv", [header, *rows])
    return read_class_data(ClassifyConfig(model="", tagger="nltk", out="", data=str(data), **options))


def test_labels_as_people_type_them(tmp_path):
    clean = read(tmp_path, REVIEWS)
    messy = [
        (f" {text.replace(' ', chr(10), 1)} ", f" {label.upper()}" if i % 7 else label)
        for i, (text, label) in enumerate(REVIEWS)
    ]
    messy = read(tmp_path, [(text, label if i % 5 == 0 else label.lower()) for i, (text, label) in enumerate(messy)])
    assert messy.fingerprint == clean.fingerprint and "Read the label 'PRAISE' as 'praise'." in messy.notes
    numbers = read(tmp_path, zip(made_up.sentences(12), ["１", "1.0", "10", "10,0", "2", "007"] * 2, strict=True))
    assert numbers.task.labels == ["1", "2", "10", "007"]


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
        ([*REVIEWS[:9], ("Hm.", "praise#urgent")], "row 11: 'praise#urgent' holds several labels"),
        ([*REVIEWS[:9], ("Hm.", "Blame, praise")], "row 11: 'blame, praise' holds several labels"),
        ([*REVIEWS[:9], ("Hm.", "blame praise")], "holds several labels"),
        ([*REVIEWS[:9], ("Hm.", "['late', 'rude']")], "holds several labels"),
        ([("One.", "a;b"), ("Two.", "a;c")], "holds several labels.*--verbatim"),
        ([("One.", "a"), ("Two.", "a, c"), ("Three.", "b, c")], "row 3: 'a, c' holds several labels"),
        ([*REVIEWS, ("# checked in May", "by me")], "row 202, starts with #.*--verbatim"),
        *(
            ([("One.", cell), ("Two.", "x")], "holds several labels")
            for cell in ("[a, b]", "{'a': 1, 'b': 0}", "1,0,0")
        ),
        ([("One.", "a|b"), ("Two.", "b|c")], "holds several labels"),
        *(([("One.", cell), ("Two.", "x")], "holds several labels") for cell in ("[1, 0, 1]", "[0. 1.]", "1 0 1")),
        *(([("One.", 1), ("Two.", cell)], "row 3: .* with a fraction") for cell in ("3.8", "3,8", "-.5", "1e-3")),
    ],
)
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, rows)


@pytest.mark.parametrize(
    "classes",
    [
        ["food#price", "food#taste", "staff#price"],
        ["Paris, France", "Lyon, France", "Paris, Texas"],
        ["spam", "not spam"],
        ["C", "C#"],
        ["below 2,000", "2,000-8,000", "above 8,000"],
        ["Luxembourg, Luxembourg", "Esch, Luxembourg"],
        ["Home, Garden", "Garden, Tools", "Toys"],
        ["agree", "disagree", "agree, mostly"],
        ["(0, 10]", "(10, 20]"],
    ],
)
def test_the_name_of_a_class_may_have_parts(tmp_path, classes):
    rows = [(text, classes[i % len(classes)]) for i, (text, _) in enumerate(REVIEWS)]
    assert sorted(read(tmp_path, rows).task.labels) == sorted(classes)


def read_file(path, **options):
    return read_class_data(ClassifyConfig(model="", tagger="nltk", out="", data=str(path), **options))


def test_an_annotation_tools_export_gives_the_accepted_rows(tmp_path):
    records = [{"text": text, "label": [label], "answer": "accept"} for text, label in REVIEWS]
    records += [{"text": "Hm.", "label": ["praise"], "answer": answer} for answer in ("reject", "ignore")]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, [*records, {"text": "Not yet.", "label": []}])))
    labelled, clean = read_file(tmp_path / "a.jsonl"), read(tmp_path, REVIEWS)
    assert labelled.fingerprint == clean.fingerprint
    assert labelled.notes == [
        "a.jsonl: skipped 2 rows whose answer is reject or ignore (201, 202).",
        "a.jsonl: skipped 1 rows without a text or a label (203).",
    ]
    assert read(tmp_path, [(text, str([label])) for text, label in REVIEWS]).fingerprint == clean.fingerprint


def test_a_schema_names_its_classes_and_marks_unlabelled_rows(tmp_path):
    names = ["praise", "blame"]
    columns = {"text": [text for text, _ in REVIEWS], "label": [-1, -1, *(names.index(row[1]) for row in REVIEWS[2:])]}
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=names))
    datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / "a.parquet")
    labelled = read_file(tmp_path / "a.parquet")
    assert labelled.task.labels == names and labelled.notes == [
        "a.parquet: skipped 2 rows without a text or a label (1, 2)."
    ]
    splits = labelled.splits.values()
    found = {(text, names[label]) for split in splits for (text,), label in zip(split.texts, split.labels, strict=True)}
    assert found == set(REVIEWS[2:])
    with pytest.raises(UserError, match="--encoding is for text files"):
        read_file(tmp_path / "a.parquet", encoding="cp1252")


def test_comments_errors_and_dashes_are_not_examples(tmp_path):
    data = [*REVIEWS, ("# 1 in my book", "praise"), ("# Usage", "heading"), ("# Limits", "heading")]
    comments = [("# checked by Kim", " May"), ("# checked by Lee", " May")]
    labelled = read(tmp_path, [*data, *comments, ("#REF!", "praise"), ("Hm.", "#N/A"), ("Eh.", "-")])
    assert labelled.fingerprint == read(tmp_path, data).fingerprint
    assert sum(len(split.texts) for split in labelled.splits.values()) == len(data)
    assert "data.csv: skipped 2 comment lines (205, 206)." in labelled.notes
    assert "data.csv: read 3 lines that start with # as rows, not as comments (202, 203, 204)." in labelled.notes


def size(labelled):
    return sum(len(split.texts) for split in labelled.splits.values())


@pytest.mark.parametrize("space", ["", " "])
def test_a_class_whose_texts_all_start_with_a_hash_stays(tmp_path, space):
    rows = [(text, space + label) for text, label in [*REVIEWS, *[("# Summary", "title")] * 3]]
    assert size(read(tmp_path, rows)) == len(rows)


def test_verbatim_settles_what_is_in_doubt(tmp_path):
    labels = ["a", "b", "a#b", "[1, 2]", "2.5", "-"]
    rows = [*zip(made_up.sentences(60), labels * 10, strict=True), ("# Summary", " title")]
    labelled = read(tmp_path, rows, verbatim=True)
    assert sorted(labelled.task.labels) == sorted([*labels, "title"]) and size(labelled) == len(rows)


def test_a_column_called_answer_is_not_always_a_verdict(tmp_path):
    header = ("text", "label", "answer")
    rows = [(*row, ("reject", "accept", "ask again")[i % 3]) for i, row in enumerate(REVIEWS)]
    assert read(tmp_path, rows, header).fingerprint == read(tmp_path, REVIEWS).fingerprint
    rows = [row for row in rows if row[2] != "ask again"]
    with pytest.raises(UserError, match=r"row 2: its answer may mean.*rename the column"):
        read(tmp_path, rows, header)
    assert size(read(tmp_path, [(*row, 7) for row in rows], (*header, "_input_hash"))) == len(rows) // 2


@pytest.mark.parametrize("file", ["named.parquet", "doubtful.csv"])
def test_a_folder_of_the_first_release_keeps_its_reading_of_the_file(tmp_path, file):
    """That release read class numbers as numbers, and took every label for a class."""
    texts, path = made_up.sentences(30), tmp_path / file
    labels = [0, 1, 2] * 10 if file == "named.parquet" else ["1.1", "1.2", "2.1"] * 10
    if file == "named.parquet":
        features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["z", "y", "x"]))
        datasets.Dataset.from_dict({"text": texts, "label": labels}, features).to_parquet(path)
    else:
        write_csv(path, [("text", "label"), *zip(texts, labels, strict=True)])
    earlier = read(tmp_path, zip(texts, labels, strict=True), verbatim=True).fingerprint
    record = {"format_version": 1, "identity": {"data": f"the examples {earlier}"}}
    (tmp_path / "run.json").write_text(json.dumps(record))
    labelled = read_class_data(ClassifyConfig(model="", tagger="nltk", out=str(tmp_path), data=str(path)))
    assert labelled.fingerprint == earlier and labelled.task.labels == list(map(str, labels[:3]))


@pytest.mark.parametrize("line", ["{text},{label}\n", "{label},{text}\n"])
def test_rows_between_two_stray_quotes_do_not_become_one_text(tmp_path, line):
    rows = [("text", "label"), *REVIEWS, ('"So', "praise"), ("Hm.", "blame"), ('A nail of 5"', "blame")]
    (tmp_path / "a.csv").write_text("".join(line.format(text=text, label=label) for text, label in rows))
    with pytest.raises(UserError, match="row 202: this text runs over 3 lines"):
        read_file(tmp_path / "a.csv")


def test_options_that_do_not_apply_are_refused(cli, bert, tmp_path):
    data = write_csv(tmp_path / "a.csv", [("text", "label"), *REVIEWS[:20]])
    command = ["finetune", "classify", "--model", bert, "--data", data, "--out", tmp_path / "out", "--train.epochs", 1]
    assert "must be above 0" in cli(*command, "--dev_share", 0, fails=True)
    assert "--dev gives one" in cli(*command, "--dev", data, "--dev_share", 0.15, fails=True)
    cli(*command, "--dev", data)
    assert "--dev gives one" in cli(*command, "--dev", data, "--dev_share", 0.5, fails=True)
    with pytest.raises(UserError, match="no row with both texts"):
        read(tmp_path, [(*row, "") for row in REVIEWS], ("text", "label", "reply"), pair_column="reply")


def test_the_reader_reports_its_columns_counts_and_first_row(tmp_path, capsys):
    read(tmp_path, [(7, *row) for row in REVIEWS], ("id", "review", "class"))
    said = capsys.readouterr().err
    assert "Read 200 rows of data.csv: --text_column 'review', --label_column 'class'; not used: 'id'" in said
    assert f"'praise' {sum(label == 'praise' for _, label in REVIEWS)}" in said
    assert f"Row 2: {REVIEWS[0][0]!r} is {REVIEWS[0][1]!r}" in said


def test_predict_reads_the_column_that_the_model_was_trained_on(cli, bert, tmp_path):
    rows = [("description", "headline", "label"), *(("See the note.", *row) for row in REVIEWS[:20])]
    data, out = write_csv(tmp_path / "a.csv", rows), tmp_path / "out"
    cli("finetune", "classify", "--model", bert, "--data", data, "--text_column", "headline", "--out", out)

    def texts(*arguments):
        return [answer["text"] for answer in json_lines(cli("predict", out, *arguments))]

    headlines = [text for text, _ in REVIEWS[:20]]
    assert texts(data) == texts(write_csv(tmp_path / "tabs.txt", rows, delimiter="\t")) == headlines
    assert set(texts(data, "--text_column", "description")) == {"See the note."}
    assert texts(write_csv(tmp_path / "b.csv", [("description", "text"), ("No.", "Yes.")])) == ["Yes."]
    other = write_csv(tmp_path / "c.csv", [("description",), ("No.",)])
    assert "no column called 'headline'" in cli("predict", out, other, fails=True)
    (tmp_path / "d.jsonl").write_text('{"headline": "Yes.", "text": "No."}\n{"text": "No."}\n')
    assert texts(tmp_path / "d.jsonl") == ["Yes.", ""]
    (tmp_path / "e.csv").write_text("text,id\n# 4 screws missing\n# Summary\n# a, b, c\nYes.,1\n")
    assert texts(tmp_path / "e.csv") == ["# 4 screws missing", "# Summary", "Yes."]

    saved = read_json(out / "final/config.json")
    del saved["text_columns"]  # as in a model of the first release
    (out / "final/config.json").write_text(json.dumps(saved))
    assert texts(data) == headlines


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
    shown = cli("finetune", "classify", "--model", pretrained, *options, "--train.recipe", "plain")  # one fit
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
