import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import ModelCard

import set_lm
from set_lm.checkpoints.saving import write_weights
from set_lm.errors import UserError
from set_lm.export.fold import fold, folded_output
from set_lm.prediction.predictor import Predictor
from set_lm.text.tags import MASK_TAG_ID, NONE_TAG_ID
from tests import made_up
from tests.helpers import ROOT, TINY_PRETRAINING, contents, main, read_json, run, write_csv

TEXTS = made_up.sentences(5, seed=9)


@pytest.fixture(scope="module")
def runs(pretrained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    write_csv(folder / "secret-reviews.csv", [("text", "label"), *made_up.reviews(200)])
    (folder / "roles.txt").write_text("\n".join(made_up.bracketed_sentences(200)))
    for job, data, out in (("classify", "secret-reviews.csv", "classifier"), ("bio", "roles.txt", "spans")):
        assert main(["finetune", job, "--model", pretrained, "--data", folder / data, "--out", folder / out]) == 0
    return {"pretrained": pretrained, "classifier": folder / "classifier", "spans": folder / "spans"}


def test_a_stranger_gets_the_source_runs_outputs_and_no_silent_wrong_answer(cli, runs, tmp_path):
    for name, source in runs.items():
        cli("export", source, "--out", tmp_path / name)
    cli("export", runs["classifier"], "--out", tmp_path / "folded", "--format", "bert")
    inputs = {"pretrained": ["The [MASK] found a box.", "The dog opened a good [MASK] on a hill."]}
    expected = {name: Predictor(str(source))(inputs.get(name, TEXTS)) for name, source in runs.items()}
    tokenizer, model = (
        kind.from_pretrained(runs["pretrained"] / "final") for kind in (set_lm.SetTokenizer, set_lm.SetModel)
    )
    expected["first_vectors"] = model(**tokenizer(TEXTS, padding=True, return_tensors="pt"))[0][:, 0].tolist()
    (tmp_path / "expected.json").write_text(json.dumps(expected))
    environment = {"HF_HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "1"}
    script = Path(__file__).with_name("stranger.py")
    assert "all worked" in run(sys.executable, script, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL)


def test_with_set_lm_imported_no_remote_code_is_needed(cli, runs, tmp_path):
    for form in ("set", "bert"):
        cli("export", runs["classifier"], "--out", tmp_path / form, "--format", form)
    code = """
import sys, set_lm, transformers
for folder in sys.argv[1:]:
    pipe = transformers.pipeline("text-classification", model=folder)
    print(type(pipe.tokenizer).__module__, type(pipe.model).__name__, pipe("A dog.")[0]["score"] > 0)
"""
    output = run(
        sys.executable,
        "-c",
        code,
        tmp_path / "bert",
        tmp_path / "set",
        runs["classifier"] / "final",
        stdin=subprocess.DEVNULL,
    )
    assert output.count("set_lm.text.tokenizer SetForSequenceClassification True") == 2
    assert "set_lm.text.tokenizer BertForSequenceClassification True" in output


@pytest.mark.parametrize("name", ["classifier", "spans"])
def test_onnx_runs_any_shape_and_its_cards_snippet_works(cli, runs, tmp_path, name, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    cli("export", runs[name], "--out", tmp_path / "graph", "--format", "onnx")
    source = Predictor(str(runs[name]))
    session = onnxruntime.InferenceSession(tmp_path / "graph/model.onnx")
    for texts in (["Hm"], TEXTS, [" ".join(TEXTS * 3), ""]):
        inputs = source.tokenizer(texts, padding=True, return_tensors="pt")
        (logits,) = session.run(None, {key: value.numpy() for key, value in inputs.items()})
        torch.testing.assert_close(torch.from_numpy(logits), source.model(**inputs).logits, atol=1e-4, rtol=0)
    assert str(ROOT).encode() not in (tmp_path / "graph/model.onnx").read_bytes()
    monkeypatch.chdir(tmp_path)
    exec((tmp_path / "graph/README.md").read_text().split("```python")[1].split("```")[0])


@pytest.mark.parametrize(
    ("task", "variant"),
    [
        ("ForPreTraining", {}),
        ("ForMaskedLM", {"grammar": "none"}),
        ("ForMaskedLM", {"tie_word_embeddings": False}),
        ("ForPreTraining", {"grammar_table": "pos", "grammar_fusion": "concat"}),
        ("ForTokenClassification", {"classifier_hidden_size": 8, "architectures": ["SetForTokenClassification"]}),
        ("ForSequenceClassification", {"grammar_table": "pos"}),
        ("ForSequenceClassification", {"grammar_table": "pos", "grammar_fusion": "concat"}),
        ("ForTokenClassification", {"grammar": "none", "grammar_table": "dep", "grammar_fusion": "concat"}),
    ],
    ids=str,
)
def test_a_folded_model_gives_the_same_logits(task, variant, tmp_path):
    torch.manual_seed(0)
    config = set_lm.SetConfig(vocab_size=300, hidden_size=24, num_hidden_layers=2, **variant)
    model = getattr(set_lm, f"Set{task}")(config).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    ids, tags, segments = torch.randint(104, 300, (2, 9)), torch.randint(1, 98, (2, 9)), torch.randint(2, (2, 9))
    types = 2 * tags + segments if config.uses_grammar else segments
    expected = model(ids, token_type_ids=segments, grammar_ids=tags, dependency_ids=tags)[0]
    write_weights(tmp_path / "out", folded := fold(model))
    torch.testing.assert_close(
        type(folded).from_pretrained(tmp_path / "out")(ids, token_type_ids=types)[0], expected, atol=1e-5, rtol=0
    )


def test_the_folding_tokenizer_also_pads_with_folded_types(bert, tokenizer):
    folding = set_lm.SetTokenizer.from_bert(bert, folds="grammar_ids")
    plain = tokenizer(TEXTS, TEXTS[::-1], padding=True, return_tensors="pt")
    collated = transformers.DataCollatorWithPadding(folding)(
        [folding(*pair) for pair in zip(TEXTS, TEXTS[::-1], strict=True)]
    )
    for output in (folding(TEXTS, TEXTS[::-1], padding=True, return_tensors="pt"), collated):
        assert "grammar_ids" not in output
        assert torch.equal(output["token_type_ids"], 2 * plain["grammar_ids"] + plain["token_type_ids"])


@pytest.mark.parametrize(
    ("variant", "reason"),
    [
        ({"grammar_table": "pos", "grammar_at": "output"}, "after the last layer"),
        ({"grammar_table": "dep"}, "both tags and dependency labels"),
        ({"classifier_hidden_size": 768}, "hidden layer"),
    ],
)
def test_a_variant_that_cannot_fold_is_refused(variant, reason):
    with pytest.raises(UserError, match=reason):
        folded_output(set_lm.SetConfig(**variant))


def test_our_collator_hides_whole_words_and_their_tags(tokenizer):
    random.seed(0)
    features = [tokenizer("The well-known dog dropped a box."), tokenizer("A cat.")] * 200
    plain, batch = tokenizer.pad(features, return_tensors="pt"), tokenizer.masking_collator(0.3)(features)
    is_chosen, is_masked = batch["labels"] != -100, batch["input_ids"] == tokenizer.mask_token_id
    assert torch.equal(batch["labels"][is_chosen], plain["input_ids"][is_chosen])
    assert torch.equal(batch["grammar_ids"] == MASK_TAG_ID, is_masked)
    assert not is_chosen[plain["grammar_ids"] == NONE_TAG_ID].any()
    hyphenated = is_masked[::2, 2 : 2 + len(tokenizer.tokenize("well-known"))]
    assert hyphenated.any() and torch.equal(hyphenated.all(1), hyphenated.any(1))
    is_replaced = ~is_masked & (batch["input_ids"] != plain["input_ids"])
    real, given = (
        {*zip(b["input_ids"][w].tolist(), b["grammar_ids"][w].tolist(), strict=True)}
        for b, w in ((plain, plain["input_ids"] > 0), (batch, is_replaced))
    )
    assert given and given <= real


def test_the_card_has_the_facts_and_nothing_private_is_exported(cli, runs, tmp_path, tmp_path_factory):
    cli("export", runs["classifier"], "--out", tmp_path / "out")
    card = ModelCard.load(tmp_path / "out/README.md")
    accuracy = read_json(runs["classifier"] / "metrics.json")["validation"]["accuracy"]
    assert card.data.pipeline_tag == "text-classification" and f"| accuracy | {accuracy:.1%} |" in card.text
    assert all(
        fact in card.text
        for fact in ("stage: pretraining", "examples from a local file", "recipe: adaptive", "## Limits")
    )
    for data in contents(tmp_path / "out").values():
        for private in (tmp_path_factory.getbasetemp(), ROOT, "secret-reviews", made_up.reviews(1)[0][0]):
            assert str(private).encode() not in data


def test_checkpoints_export_and_exports_fine_tune(cli, corpus, runs, tmp_path):
    cli(
        "pretrain",
        "--data",
        corpus,
        "--out",
        tmp_path / "run",
        *TINY_PRETRAINING,
        "--train.steps",
        3,
        "--train.save_every",
        2,
    )
    cli("export", tmp_path / "run/checkpoints/step-000000002", "--out", tmp_path / "out")
    assert not {"optimizer.safetensors", "state.json"} & contents(tmp_path / "out").keys()
    assert "None were measured" in (tmp_path / "out/README.md").read_text()
    cli("export", tmp_path / "run/checkpoints/step-000000002", "--out", tmp_path / "out")
    assert "holds something other" in cli("export", tmp_path / "run", "--out", tmp_path / "out", fails=True)
    finetune = [
        "finetune",
        "classify",
        "--data",
        runs["classifier"].parent / "secret-reviews.csv",
        "--out",
        tmp_path / "tuned",
    ]
    cli(*finetune, "--model", tmp_path / "out")
    assert not any(b"auto_map" in data for data in contents(tmp_path / "tuned/final").values())
    cli("export", tmp_path / "run", "--out", tmp_path / "folded", "--format", "bert")
    assert "folded tags" in cli(*finetune, "--model", tmp_path / "folded", fails=True)


def test_out_may_be_a_link_but_not_the_current_folder(cli, pretrained, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path / "empty")
        assert "cannot be the current one" in cli("export", pretrained, "--out", ".", fails=True)
    cli("export", pretrained, "--out", tmp_path / "link")
    assert (tmp_path / "empty/README.md").exists()
    (tmp_path / "empty/export.json").write_text("[]")
    assert "export.json was not written by set-lm" in cli("export", pretrained, "--out", tmp_path / "link", fails=True)


@pytest.mark.parametrize("form", ["set", "bert"])
def test_an_export_is_stale_once_its_models_config_or_tokenizer_is_edited(cli, runs, tmp_path, form):
    model = shutil.copytree(runs["classifier"] / "final", tmp_path / "model")
    command = ["export", model, "--out", tmp_path / "out", "--format", form]
    cli(*command)
    written = contents(tmp_path / "out")
    for name, change, cause in [
        ("config.json", {"id2label": {"0": "no", "1": "yes"}}, "id2label.0 was blame and is now no"),
        ("config.json", {"layer_norm_eps": 0.1}, "layer_norm_eps"),
        ("tokenizer_config.json", {"do_lower_case": False}, "other rules"),
        ("tokenizer_config.json", {"model_max_length": 9}, "model_max_length was 256 and is now 9"),
        ("tagger.json", {"note": "edited"}, "tagger.json"),
    ]:
        original = (model / name).read_bytes()
        (model / name).write_text(json.dumps(json.loads(original) | change))
        assert cause in cli(*command, fails=True)
        (model / name).write_bytes(original)
    (model / "config.json").write_text(json.dumps(read_json(model / "config.json") | {"transformers_version": "5.0"}))
    cli(*command)
    assert contents(tmp_path / "out") == written


def test_public_without_an_upload_is_refused(cli, pretrained, tmp_path):
    assert "Add --push" in cli("export", pretrained, "--out", tmp_path / "out", "--public", fails=True)
