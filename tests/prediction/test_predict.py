import csv
import json
import shutil
import subprocess
import sys

import pytest
import torch
import transformers

from set_lm import SetForMaskedLM, SetTokenizer
from set_lm.errors import UserError
from set_lm.prediction.output import readable
from set_lm.prediction.predictor import Predictor
from set_lm.tasks.classification import SINGLE_LABEL, Classification
from set_lm.tasks.span_labelling import SpanLabelling
from tests import made_up
from tests.helpers import SET_LM, json_lines, main, read_json, run, started, write_csv


@pytest.fixture(scope="module")
def pair_model(pretrained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    rows = [
        ("sentence1", "sentence2", "label"),
        *((text, "A dog.", f"={label}") for text, label in made_up.reviews(40)),
    ]
    options = [
        "--model",
        pretrained,
        "--data",
        write_csv(folder / "a.csv", rows),
        "--out",
        folder / "out",
        "--max_length",
        32,
    ]
    assert main(["finetune", "classify", *options]) == 0
    return folder / "out"


def test_filled_masks_are_the_models_own(pretrained):
    texts = ["The [MASK] found a [MASK] box.", "", "No mask.", "The dog found a good [MASK]."]
    answers = Predictor(str(pretrained), top_k=3)(texts)
    assert [len(answer["masks"]) for answer in answers] == [2, 0, 0, 1]
    tokenizer, model = (kind.from_pretrained(pretrained / "final") for kind in (SetTokenizer, SetForMaskedLM))
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    scores, ids = model(**inputs).logits[inputs["input_ids"] == tokenizer.mask_token_id].softmax(1).topk(3)
    offers = [offer for answer in answers for mask in answer["masks"] for offer in mask]
    assert [offer["token"] for offer in offers] == tokenizer.convert_ids_to_tokens(ids.flatten())
    torch.testing.assert_close(torch.tensor([offer["score"] for offer in offers]), scores.flatten())
    assert Predictor(str(pretrained))(["No mask."]) == [{"text": "No mask.", "masks": []}]
    with pytest.raises(UserError, match="list of texts"):
        Predictor(str(pretrained))("No mask.")


def test_one_answer_for_each_line_in_order(cli, pair_model, tmp_path):
    lines = [f"{text}\tA dog." for text in made_up.sentences(1500)]
    lines[3], lines[4] = "", "dog " * 99 + "\t[SEP]"
    (tmp_path / "in.txt").write_text("\r\n".join(lines))
    answers = json_lines(cli("predict", pair_model, tmp_path / "in.txt"))
    assert [answer["text"] for answer in answers] == [line.partition("\t")[0] for line in lines]
    assert [i for i, answer in enumerate(answers) if answer.get("truncated")] == [4]
    (alone,) = Predictor(str(pair_model))([tuple(lines[999].split("\t"))])
    assert answers[999] == pytest.approx(alone, abs=1e-5)
    (tmp_path / "in.txt").write_text("one\ttwo\nonly one\n")
    assert "line 2: this model takes two texts" in cli("predict", pair_model, tmp_path / "in.txt", fails=True)


def test_a_line_is_answered_before_the_next_arrives(pretrained):
    with started(*SET_LM, "predict", pretrained, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for text in ("The [MASK] found it.", "A dog."):
            print(text, file=process.stdin, flush=True)
            assert json_lines(process.stdout.readline())[0]["text"] == text
        process.stdin.close()
        assert process.wait(60) == 0


def test_csv_output_holds_no_formula_and_overwrites_nothing(cli, pair_model, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'plain, "quoted";=1']
    table = write_csv(
        tmp_path / "in.csv", [("text", "text_pair"), *((text, text) for text in texts)], quoting=csv.QUOTE_ALL
    )
    cli("predict", pair_model, table, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (
        [row["text"] for row in rows]
        == [row["text_pair"] for row in rows]
        == [*(f"'{text}" for text in texts[:-1]), texts[-1]]
    )
    assert all(row["label"].startswith("'=") for row in rows)
    assert "exists already" in cli("predict", pair_model, table, "--out", tmp_path / "out.csv", fails=True)


def test_answers_in_a_terminal():
    classifier = Classification(["good"], SINGLE_LABEL, takes_pairs=False)
    spans = [{"label": "Actor", "start": 0, "end": 2}, {"label": "Action", "start": 3, "end": 11}]
    assert (
        readable({"text": "He sat down.", "spans": spans}, SpanLabelling([], False))
        == "[Actor: He] [Action: sat down]."
    )
    assert readable({"text": "a\x1b[2J", "label": "good", "score": 0.5}, classifier) == "good  0.500  a [2J"


def test_prediction_loads_no_fine_tuning_code():
    assert "set_lm.finetuning" not in run(
        sys.executable, "-c", "import sys, set_lm.prediction.stream; print(*sys.modules)"
    )


def test_a_model_without_a_head_is_refused(cli, bert):
    assert "no head to predict with" in cli("predict", bert, fails=True)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", {"id2label": {0: "a", 1: "b", 2: "c"}}, "lack classifier.bias"),
        ("config.json", {"id2label": {1: "a", 2: "b"}}, "number its labels from 0"),
        ("config.json", {"hidden_size": "wide"}, "Cannot load"),
        ("tokenizer_config.json", None, "tokenizer_config.json"),
        ("tagger.json", 1000, "damaged, or was not copied whole"),
        ("model.safetensors", 1000, "damaged, or was not copied whole"),
    ],
    ids=str,
)
def test_a_damaged_model_is_refused(cli, pair_model, tmp_path, name, change, message):
    path = shutil.copytree(pair_model / "final", tmp_path / "model") / name
    if change is None:
        path.unlink()
    elif isinstance(change, int):
        path.write_bytes(path.read_bytes()[:change])
    else:
        path.write_text(json.dumps(read_json(path) | change))
    assert message in cli("predict", path.parent, fails=True)


def test_a_labeller_from_elsewhere_may_lack_b_labels_but_needs_bio_tags(cli, bert, tokenizer, tmp_path):
    def save(name, labels):
        model = transformers.BertForTokenClassification.from_pretrained(bert, id2label=dict(enumerate(labels)))
        model.classifier.bias.data[1] = 50
        model.save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)
        return str(tmp_path / name)

    (answer,) = Predictor(save("io", ["O", "I-Actor"]))(["The dog"])
    assert [(span["label"], span["text"]) for span in answer["spans"]] == [("Actor", "The dog")]
    assert "cannot label spans: 'NOUN' is no BIO tag" in cli("predict", save("pos", ["NOUN", "VERB"]), fails=True)


def test_a_classifier_from_elsewhere_takes_pairs_and_single_texts(cli, bert, tmp_path):
    model = transformers.BertForSequenceClassification.from_pretrained(bert)
    model.classifier.weight.data *= 50
    tokenizer = transformers.BertTokenizer.from_pretrained(bert)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")
    texts = [("The dog", "A box"), ("The dog",), ("A cat", "A map")]
    expected = [model(**tokenizer(*text, return_tensors="pt")).logits.softmax(1).max().item() for text in texts]
    (tmp_path / "in.txt").write_text("\n".join(map("\t".join, texts)))
    answers = json_lines(cli("predict", tmp_path / "model", tmp_path / "in.txt"))
    assert [answer["score"] for answer in answers] == pytest.approx(expected, abs=1e-5)
    assert [answer.get("text_pair") for answer in answers] == ["A box", None, "A map"]
    cli("predict", tmp_path / "model", tmp_path / "in.txt", "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["text_pair"] for row in rows] == ["A box", "", "A map"]
    assert [float(row["score"]) for row in rows] == pytest.approx(expected, abs=1e-5)
    table = write_csv(tmp_path / "in.csv", [("text", "second"), texts[0]])
    for options, score in ((["--pair_column", "second"], expected[0]), ([], expected[1])):
        (answer,) = json_lines(cli("predict", tmp_path / "model", table, *options))
        assert answer["score"] == pytest.approx(score, abs=1e-5)


def test_a_second_column_is_never_ignored(cli, pretrained, tmp_path):
    table = write_csv(tmp_path / "in.csv", [("text", "second"), ("A dog.", "A cat.")])
    assert "takes single texts" in cli("predict", pretrained, table, "--pair_column", "second", fails=True)
