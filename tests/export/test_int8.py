"""Int8 exports, and answering with any ONNX export. The float model in torch is the oracle."""

import shutil
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import set_lm
from set_lm.checkpoints.bare_tokenizer import BareTokenizer
from set_lm.checkpoints.tokenizers import load_set_tokenizer, load_tokenizer
from set_lm.data import bulk_encoding
from set_lm.data.bio.spans import Sentence
from set_lm.data.bio.windows import encode_sentences
from set_lm.data.encoding import encode_texts
from set_lm.errors import UserError
from set_lm.export import int8, int8_layers
from set_lm.export.onnx_graph import trace
from set_lm.prediction.predictor import Predictor
from set_lm.tasks import graph_model
from set_lm.tasks.drift import drift_of_choices, drift_of_labels, drift_of_values
from set_lm.tasks.inference import model_logits
from tests import made_up
from tests.data.test_bulk_encoding import TEXTS
from tests.helpers import contents, json_lines, main, read_json, run, write_csv
from tests.text.family_checkpoints import save_checkpoint

onnxruntime = pytest.importorskip("onnxruntime")
NEW = [*made_up.sentences(60, seed=9), "", " ".join(made_up.sentences(80, seed=3))]


@pytest.fixture(scope="module")
def folder(pretrained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    write_csv(folder / "reviews.csv", [("text", "label"), *made_up.reviews(300)])
    (folder / "roles.txt").write_text("\n".join(made_up.bracketed_sentences(200)))
    for job, data in (("classify", "reviews.csv"), ("bio", "roles.txt")):
        plain = ["--train.recipe", "plain", "--train.epochs", "12"] if job == "classify" else []
        command = ["finetune", job, "--model", pretrained, "--data", folder / data, "--out", folder / job, *plain]
        assert main(command) == 0
        assert main(["export", folder / job, "--format", "onnx", "--int8", "--out", folder / f"{job}-int8"]) == 0
    return folder


def without_scores(value):
    if isinstance(value, dict):
        return {key: without_scores(one) for key, one in value.items() if key != "score"}
    return list(map(without_scores, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("job", ["classify", "bio"])
def test_the_export_answers_as_its_run_does_whatever_shares_the_batch(folder, job, monkeypatch):
    monkeypatch.setattr(graph_model, "usable_cores", lambda: 2)
    exported = Predictor(folder / f"{job}-int8")
    answers, expected = exported(NEW), Predictor(folder / job)(NEW)
    assert np.mean([a == b for a, b in zip(without_scores(answers), without_scores(expected), strict=True)]) >= 0.95
    assert answers[-1].get("truncated") == expected[-1].get("truncated")
    alone = [exported([text])[0] for text in NEW]
    assert without_scores(answers) == without_scores(alone)
    assert [one.get("score", 0) for one in answers] == pytest.approx([one.get("score", 0) for one in alone], abs=1e-4)


def test_the_command_reports_its_check_and_exports_no_text(cli, folder):
    out = folder / "classify-int8"
    before, report = contents(out), read_json(out / "export.json")["int8"]
    shown = cli("export", folder / "classify", "--format", "onnx", "--int8", "--out", out)
    assert contents(out) == before
    assert report["float"]["score"] == read_json(folder / "classify/metrics.json")["validation"]["accuracy"]
    assert all(f"On {report['texts']} dev texts" in text for text in (shown, (out / "README.md").read_text()))
    assert not any(text.encode() in file for text, _ in made_up.reviews(300) for file in before.values())
    assert "something other" in cli("export", folder / "classify", "--format", "onnx", "--out", out, fails=True)
    assert "ONNX export" in cli("export", out, "--out", folder / "again", fails=True)


def test_predict_imports_no_heavy_library(folder, tmp_path):
    (tmp_path / "new.txt").write_text("\n".join(NEW[:3]))
    code = """
import sys
from set_lm.cli.main import main
assert main(sys.argv[1:]) == 0
assert not {"torch", "transformers", "sklearn", "nltk"} & sys.modules.keys()
import nltk
assert nltk.word_tokenize and nltk.tokenize.RegexpTokenizer
"""
    run(sys.executable, "-c", code, "predict", folder / "bio-int8", tmp_path / "new.txt", "--out", tmp_path / "a.jsonl")
    answers = json_lines((tmp_path / "a.jsonl").read_text())
    assert without_scores(answers) == without_scores(Predictor(folder / "bio-int8")(NEW[:3]))


@pytest.mark.parametrize("file", ["model.onnx", "config.json", "tokenizer.json", "tagger.json"])
def test_a_damaged_or_newer_export_is_refused(folder, tmp_path, file):
    copy = shutil.copytree(folder / "classify-int8", tmp_path / "copy")
    is_config, whole = file == "config.json", (copy / file).read_bytes()
    (copy / file).write_bytes(whole.replace(b'_version": 2', b'_version": 99') if is_config else whole[:999])
    with pytest.raises(UserError, match="upgrade set-lm" if is_config else "damaged"):
        Predictor(copy)


def test_evaluate_scores_an_export(cli, folder, tmp_path):
    data = ["--data", folder / "reviews.csv"]
    for name in ("classify", "classify-int8"):
        cli("evaluate", "classify", "--model", folder / name, *data, "--out", tmp_path / name)
    exact, rounded = (read_json(tmp_path / name / "metrics.json")["test"] for name in ("classify", "classify-int8"))
    assert rounded == pytest.approx(exact, abs=0.02)


def test_a_harmful_rounding_is_refused_and_leaves_nothing(cli, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(int8_layers, "_rounded", lambda rows, _: (rows.to(torch.int8) * 0, torch.ones(len(rows))))
    (tmp_path / "texts.txt").write_text("\n".join(text for text, _ in made_up.reviews(150)))
    command = ["export", folder / "classify", "--format", "onnx", "--int8", "--out", tmp_path / "out"]
    assert "is expected to lose" in cli(*command, "--data", tmp_path / "texts.txt", fails=True)
    assert not list(tmp_path.glob("*out*"))


def test_the_limit_is_half_a_point_of_the_dev_score():
    report = {"metric": "f1", "texts": 9, "agreement": 0.9, "expected_loss": 0, "float": {"score": 0.9}}
    int8._require_small_loss(report | {"int8": {"score": 0.895}})
    with pytest.raises(UserError, match=r"dev f1 falls from 90\.0 to 89\.4"):
        int8._require_small_loss(report | {"int8": {"score": 0.894}})


def test_mistakes_name_their_cause(cli, folder, pretrained, tmp_path):
    (tmp_path / "few.txt").write_text("One text.\n")
    cli("export", folder / "classify", "--out", tmp_path / "set")
    out, wanted = ["--out", tmp_path / "out"], ["--format", "onnx", "--int8"]
    for arguments, message in [
        ([folder / "classify", "--int8"], "Add --format onnx"),
        ([folder / "classify", "--data", "x"], "Add --int8"),
        ([folder / "classify", *wanted, "--data", tmp_path / "few.txt"], "at least 100 texts"),
        ([folder / "classify", *wanted, "--data", tmp_path / "none.txt"], "There is no file"),
        ([tmp_path / "set", *wanted], "with --data"),
        ([pretrained, *wanted], "Fine-tune"),
    ]:
        assert message in cli("export", *arguments, *out, fails=True)


@pytest.mark.parametrize(
    "variant",
    [
        {"pooling": "mean", "grammar_table": "pos", "grammar_fusion": "concat"},
        {"grammar": "none", "hidden_act": "relu"},
    ],
    ids=str,
)
def test_a_padded_batch_gives_the_float_models_logits(tokenizer, tmp_path, variant):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = set_lm.SetConfig(vocab_size=len(tokenizer), num_labels=9, initializer_range=0.15, **shape, **variant)
    model = set_lm.SetForSequenceClassification(config).eval()
    batches = [tokenizer(NEW[:30], padding=True, padding_side=side, return_tensors="pt") for side in ("left", "right")]
    with torch.no_grad():
        expected = [model(**batch).logits.numpy() for batch in batches]
        ranges = int8_layers.input_ranges(model, lambda: [model(**batch) for batch in batches])
    trace(int8_layers.Int8Model(model, ranges, labels_tokens=False), tokenizer, tmp_path, int8_layers.OPSET)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for batch, logits in zip(batches, expected, strict=True):
        (found,) = session.run(None, {name: values.numpy() for name, values in batch.items()})
        assert (found - logits).std() < 0.15 * logits.std(0).mean()


def test_a_float_graph_gives_the_runs_logits_in_order(cli, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(graph_model, "usable_cores", lambda: 2)
    monkeypatch.setattr(graph_model, "_TOKENS_AT_ONCE", 40)
    cli("export", folder / "bio", "--format", "onnx", "--out", tmp_path / "graph")
    source, exported = Predictor(folder / "bio"), Predictor(tmp_path / "graph")
    examples = encode_sentences(source.tokenizer, [Sentence(tuple(text.split())) for text in NEW if text], 32)
    expected = model_logits(source.model, examples, source.task.logits)
    np.testing.assert_allclose(exported.model.logits(examples), expected, atol=1e-4)


@pytest.fixture(scope="module", params=["bert", "bert with tags", "roberta", "roberta with tags"])
def tokenizers(bert, request, tmp_path_factory):
    source, saved = bert, tmp_path_factory.mktemp("tokenizer")
    if "roberta" in request.param:
        save_checkpoint("RoBERTa", "ForMaskedLM", source := tmp_path_factory.mktemp("roberta"))
    with_tags = "tags" in request.param
    full = load_tokenizer(str(source), with_tags)
    full.save_pretrained(saved)
    return full, load_set_tokenizer(str(source)), BareTokenizer(saved, with_tags)


@settings(max_examples=25)
@given(st.lists(st.tuples(TEXTS), min_size=1) | st.lists(st.tuples(TEXTS, TEXTS), min_size=1), st.sampled_from([9, 99]))
def test_the_bare_tokenizer_encodes_as_the_full_one(tokenizers, monkeypatch, texts, max_length):
    monkeypatch.setattr(bulk_encoding, "MANY_CHARACTERS", 0)
    full, with_words, bare = tokenizers
    expected, was_cut = encode_texts(full, texts, max_length)
    for encode in (encode_texts, bulk_encoding.encode_many):
        examples, cut = encode(bare, texts, max_length)
        np.testing.assert_equal((vars(examples), cut), (vars(expected), was_cut))
    sentences = [Sentence(("A", *text[0].split())) for text in texts]
    found, expected = (encode_sentences(one, sentences, max_length) for one in (bare, with_words))
    np.testing.assert_equal(vars(found), vars(expected))


def test_drift_counts_what_a_changed_answer_is_expected_to_cost():
    probabilities = np.array([[0.6, 0.4], [0.1, 0.9]])
    assert drift_of_choices(probabilities, np.array([[0, 1], [0, 1]])) == pytest.approx((0.5, 0.1))
    assert drift_of_labels(probabilities, probabilities - 0.15, np.array(0.5)) == pytest.approx((0.5, 0.1))
    assert drift_of_values(probabilities, 1 - probabilities) == pytest.approx((-1, 2))
