import numpy as np
import pytest
import torch
import transformers

from set_lm.data.bio.spans import Sentence
from set_lm.data.splits import TextSplit
from set_lm.distillation import stored_answers
from set_lm.distillation.teacher import load_finished
from set_lm.prediction.predictor import Predictor
from set_lm.training.config import TrainConfig
from set_lm.training.runtime import Runtime
from tests import made_up, tagged_data
from tests.helpers import json_lines, launcher, main, read_json, run, weights, write_csv

QUICK = ["--transfer_words", 600, "--train.epochs", 1]
ROWS = list(dict(made_up.reviews(700)).items())


def table(path, rows, header=("text", "label")):
    return write_csv(path, [header, *rows])


def transfer_texts(out):
    return json_lines((out / "transfer" / "texts.jsonl").read_text())


@pytest.fixture(scope="module")
def teacher(pretrained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    data = ["--data", table(folder / "rows.csv", ROWS[:300]), "--dev", table(folder / "dev.csv", ROWS[300:320])]
    assert (
        main(["finetune", "classify", "--model", pretrained, *data, "--out", folder / "run", "--train.epochs", 8]) == 0
    )
    return folder / "run"


@pytest.fixture
def job(pretrained, teacher, tmp_path):
    data = ["--data", table(tmp_path / "few.csv", ROWS[:6]), "--dev", table(tmp_path / "dev.csv", ROWS[400:500])]
    return ["finetune", "classify", "--model", pretrained, "--teacher", teacher, *data]


def test_a_student_learns_what_only_the_teacher_knows_and_sees_no_dev_text(cli, job, corpus, tmp_path):
    dev, out = [text for text, _ in ROWS[400:500]], tmp_path / "out"
    unlabelled = [text for text, _ in ROWS[6:400]] + [text.upper() for text in dev]
    (tmp_path / "more.txt").write_text("\n\n".join(unlabelled))
    options = ["--unlabelled", tmp_path / "more.txt", "--corpus", corpus, "--transfer_words", 8000, "--out", out]
    printed = cli(*job, *options)
    metrics = read_json(out / "metrics.json")
    scores = {name: model["validation"]["accuracy"] for name, model in metrics["models"].items()}
    assert scores["distilled"] > 0.9 > scores["alone"] and scores["distilled"] == metrics["validation"]["accuracy"]
    assert "student alone" in printed and "texts/s" in printed and not metrics["overlaps"]

    def letters(text):
        return "".join(filter(str.isalpha, text.lower()))

    taught = {letters(text) for (text,) in transfer_texts(out)}
    assert taught > set(map(letters, unlabelled[:300])) and not taught & set(map(letters, dev))
    saved = json_lines((out / "predictions-validation.jsonl").read_text())
    assert [one["label"] for one in Predictor(out)(dev)] == [one["label"] for one in saved]
    assert "TF-IDF" in cli("evaluate", "classify", "--model", out, "--data", tmp_path / "dev.csv")
    cli("export", out, "--out", tmp_path / "export")
    assert "further texts that a local model" in (tmp_path / "export" / "README.md").read_text()
    assert cli(*job, *options) == printed
    assert "unlabelled was the texts" in cli(*job, *options[2:], fails=True)


def test_a_stopped_job_asks_the_teacher_only_for_what_is_missing(cli, job, tmp_path, monkeypatch):
    monkeypatch.setattr(stored_answers, "_CHUNK", 16)
    cli(*job, *QUICK, "--out", tmp_path / "whole")
    out, save, saved = tmp_path / "stopped", stored_answers.write_array, []

    def save_and_stop_once(file, answers):
        save(file, answers)
        saved.append(file.name)
        if len(saved) == 2:
            (out / "STOP").touch()

    monkeypatch.setattr(stored_answers, "write_array", save_and_stop_once)
    assert main([*job, *QUICK, "--out", out]) == 75 and len(saved) == 2
    cli(*job, *QUICK, "--out", out)
    assert len(saved) == len(set(saved)) > 2
    whole, resumed = weights(tmp_path / "whole"), weights(out)
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_a_teacher_that_saw_the_dev_rows_is_named_and_other_class_names_are_matched(cli, pretrained, teacher, tmp_path):
    rows = [(text, {"praise": "no", "blame": "yes"}[label]) for text, label in ROWS[:40]]
    job = ["finetune", "classify", "--model", pretrained, "--teacher", teacher, *QUICK]
    printed = cli(*job, "--data", table(tmp_path / "renamed.csv", rows), "--out", tmp_path / "out")
    assert "The teacher was trained on 6 of the 6 validation texts" in printed and "Against the TF-IDF" not in printed
    assert read_json(tmp_path / "out" / "metrics.json")["models"]["teacher"]["validation"]["accuracy"] == 1
    three = table(tmp_path / "three.csv", [(text, "abc"[number % 3]) for number, (text, _) in enumerate(ROWS[:30])])
    assert "has no label 'a'" in cli(*job, "--data", three, "--out", tmp_path / "refused", fails=True)


def test_mistakes_are_refused_before_anything_is_written(cli, job, pretrained, teacher, tmp_path):
    out = ["--out", tmp_path / "out"]
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "roles.txt").write_text("\n".join(made_up.bracketed_sentences(30)))
    spans = ["finetune", "bio", "--model", pretrained, "--data", tmp_path / "roles.txt", *out]
    assert "Add --teacher" in cli(*spans, "--unlabelled", "more.txt", fails=True)
    assert "needs one that labels spans" in cli(*spans, "--teacher", teacher, fails=True)
    assert "fills in masked words" in cli(*spans, "--teacher", pretrained, fails=True)
    assert "holds no text" in cli(*job, *out, "--unlabelled", tmp_path / "empty.txt", fails=True)
    assert "takes no --teacher" in cli("compare", *job[1:], *out, fails=True)
    assert "exactly one GLUE task" in cli("finetune", "glue", *job[2:6], *out, fails=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["multi", "regression", "pairs", "spans", "given tags"])
def test_every_kind_of_task_is_distilled(cli, pretrained, kind, tmp_path):
    command, data, more = "classify", tmp_path / "data.csv", tmp_path / "more.txt"
    options, new = ["--model", pretrained], [text for text, _ in ROWS[100:120]]
    if kind == "multi":
        table(data, [(text, f'["{label}", "any"]') for text, label in ROWS[:40]])
    elif kind == "regression":
        table(data, [(text, 1000.5 + len(text)) for text, _ in ROWS[:40]])
    elif kind == "pairs":
        table(data, [(text, "It is.", label) for text, label in ROWS[:40]], ("text", "text_pair", "label"))
        new = [f"{text}\tIt was." for text in new]
    more.write_text("\n".join(new))
    if kind == "spans":
        command, data = "bio", tmp_path / "roles.txt"
        data.write_text("\n".join(made_up.bracketed_sentences(40)))
    elif kind == "given tags":
        command, data, more = "bio", tmp_path / "roles.jsonl", tmp_path / "more.conllu"
        data.write_text(tagged_data.jsonl(tagged_data.sentences(40)))
        more.write_text(tagged_data.conllu(tagged_data.sentences(60)))
        options += ["--tagger", "given"]
    job = ["finetune", command, *options, "--data", data]
    cli(*job, "--out", tmp_path / "teacher", "--train.recipe", "plain", "--train.epochs", 5)
    cli(*job, "--teacher", tmp_path / "teacher", "--unlabelled", more, *QUICK, "--out", tmp_path / "out")
    taught, own = (read_json(tmp_path / name / "metrics.json") for name in ("out", "teacher"))
    assert taught["models"]["teacher"]["validation"] == pytest.approx(own["validation"], abs=0.01)
    assert len(transfer_texts(tmp_path / "out")) > 30
    if kind == "regression":
        assert 1000 < Predictor(tmp_path / "out")([ROWS[0][0]])[0]["score"] < 1100


@pytest.mark.parametrize("head", ["SequenceClassification", "TokenClassification"])
def test_a_teacher_of_another_architecture_gives_the_logits_of_transformers(bert, head, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert, model_max_length=16)
    shape = {"hidden_size": 16, "embedding_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AlbertConfig(vocab_size=len(tokenizer), intermediate_size=16, initializer_range=1.0, **shape)
    model = getattr(transformers, f"AlbertFor{head}")(config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "albert")
    teacher = load_finished(str(tmp_path / "albert"), Runtime(TrainConfig(precision="fp32")))
    texts = [" ".join(text.split()[:length]) for text in made_up.sentences(3) for length in (2, 4, 4)]

    def expected(text):
        return model(**tokenizer(text, return_tensors="pt")).logits[0].detach().numpy()

    if head == "SequenceClassification":
        found = teacher.logits(TextSplit([(text,) for text in texts], None))
        assert np.allclose(found, list(map(expected, texts)), atol=1e-3)
        return
    firsts = [[tokenizer(text).word_ids().index(word) for word in range(len(text.split()))] for text in texts]
    found = teacher.logits([Sentence(tuple(text.split())) for text in texts])
    assert np.allclose(found, np.concatenate([expected(t)[f] for t, f in zip(texts, firsts, strict=True)]), atol=1e-3)
    assert teacher.logits([Sentence(("the",) * 40)]).all(1).sum() == 40


def test_two_processes_share_the_teachers_work(job, tmp_path):
    run(*launcher(2), "-m", "set_lm", *job, *QUICK, "--out", tmp_path / "out", env={"ACCELERATE_USE_CPU": "true"})
    assert read_json(tmp_path / "out" / "metrics.json")["models"]["teacher"]["validation"]["accuracy"] > 0.9


def test_a_glue_task_is_distilled_up_to_its_submission(cli, pretrained, teacher, tmp_path):
    rows = [(text, int(label == "praise")) for text, label in ROWS]
    for split, part in (("train", rows[:60]), ("dev", rows[400:430])):
        write_csv(tmp_path / f"{split}.tsv", [("sentence", "label"), *part], delimiter="\t")
    write_csv(tmp_path / "test.tsv", [("index", "sentence"), (0, rows[500][0]), (1, rows[501][0])], delimiter="\t")
    out = tmp_path / "out"
    cli(
        "finetune",
        "glue",
        "sst2",
        "--model",
        pretrained,
        "--teacher",
        teacher,
        "--data",
        tmp_path,
        "--out",
        out,
        *QUICK,
    )
    assert read_json(out / "metrics.json")["models"]["teacher"]["validation"]["accuracy"] > 0.9
    assert len((out / "submission" / "SST-2.tsv").read_text().splitlines()) == 3
