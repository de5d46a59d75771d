"""The `bash` and `python` blocks of the manual run as written, on tiny data."""

import gzip
import re
import shlex
from importlib.util import find_spec

import pytest

from set_lm import jobs
from set_lm.cli.parsing import parse
from set_lm.settings.defaults import dotted
from tests import made_up
from tests.helpers import ROOT, TINY_PRETRAINING, write_csv

PAGES = ["corpus.md", "pretraining.md", "finetuning.md", "data.md", "scores.md", "predicting.md", "export.md"]
PAGES += ["comparing.md", "distillation.md"]
OPTIONAL_PACKAGES = ["peft", "sentence_transformers"]  # their examples run only where they are installed


def blocks(*pages):
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    return re.findall(r"```(bash|python)\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """Go to a folder with the input files that the manual names."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "books").mkdir()
    for number, document in enumerate(made_up.documents(20)):
        (tmp_path / "books" / f"{number}.txt").write_text(document)
    (tmp_path / "articles.jsonl.gz").write_bytes(gzip.compress(b'{"text": "One article."}'))
    write_csv(tmp_path / "claims.csv", [("claim", "label"), *made_up.reviews(40)])
    (tmp_path / "roles.txt").write_text("\n".join(made_up.bracketed_sentences(20)))
    (tmp_path / "new.txt").write_text("The dog found a box.")


def test_the_manuals_examples_run(cli, bert, tmp_path, example_files):
    smaller = {"prepare": ["--tokenizer", bert, "--workers", 1], "pretrain": [*TINY_PRETRAINING, "--train.steps", 5]}
    smaller["compare"] = ["--seeds", 1, "--train.epochs", 1]
    for language, block in blocks(*PAGES):
        if language == "python":
            if all(find_spec(package) for package in OPTIONAL_PACKAGES if package in block):
                exec(block)
        else:
            block = block.replace("--teacher", "--transfer_words 500 --teacher")
            for _, command, *arguments in map(shlex.split, block.splitlines()):
                cli(command, *arguments, *smaller.get(command, ()))
    assert (tmp_path / "exports/claims/README.md").exists() and (tmp_path / "runs/comparison/report.html").exists()


def test_the_examples_of_running_jobs_from_python_run(bert, tmp_path, example_files, monkeypatch, capsys):
    model = {"layers": 2, "heads": 2, "width": 32}
    smaller = {"prepare": {"tokenizer": bert, "workers": 1}, "pretrain": {"model": model, "train.batch_size": 16}}

    def run_smaller(command, run=jobs.run, **settings):
        settings = dotted(settings | smaller.get(command, {}))
        return run(command, **settings | ({"train.steps": 5} if settings.get("train.steps") else {}))

    monkeypatch.setattr(jobs, "run", run_smaller)
    for _, block in blocks("python.md"):
        exec(block)
    assert (tmp_path / "notebook/export/README.md").exists() and (tmp_path / "notebook/answers.jsonl").exists()
    assert capsys.readouterr().out.endswith("--train.steps is 0; it must be at least 1.\n")


def test_the_other_commands_parse():
    text = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    commands = re.findall(r"^set-lm (.*)", text.replace("\\\n", " "), re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        parse(shlex.split(command, comments=True))
