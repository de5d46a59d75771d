import ast
import sys

import pytest

from set_lm.cli.commands import COMMANDS
from set_lm.cli.parsing import parse
from set_lm.support.presets import presets
from tests.helpers import ROOT, run

PRETRAIN = ["pretrain", "--data", "d", "--out", "o"]
LAYERS = [
    {"cli"},
    {"export"},
    {"prediction"},
    {"pretraining", "finetuning"},
    {"training", "corpus"},
    {"support"},
    {"text", "model"},
]


def test_options_beat_the_config_in_any_order_and_spelling(tmp_path):
    (tmp_path / "mine.yaml").write_text("train: {steps: 7, lr: 1e-4}\nseed: 3")
    config = parse(
        [*PRETRAIN, "--train.batch-size", "5", "--dry-run", "--seed=4", "--config", str(tmp_path / "mine.yaml")]
    )[1]
    assert (config.train.batch_size, config.train.steps, config.train.lr, config.seed, config.dry_run) == (
        5,
        7,
        1e-4,
        4,
        True,
    )
    assert config.train.optimizer == "muon"
    assert parse(["predict", "m", "--top_k", "2", "file"])[1].file == "file"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a command"),
        (["finetune", "ner"], "finetune classify"),
        ([*PRETRAIN, "--steps", "3"], "Did you mean --train.steps?"),
        ([*PRETRAIN, "--train.steps", "many"], "train.steps"),
        ([*PRETRAIN, "--train.steps", "0"], "must be at least 1"),
        ([*PRETRAIN, "--config", "set-7m"], "presets: paper-66m"),
        ([*PRETRAIN, "--model.heads", "7"], "no multiple"),
        (PRETRAIN, "no prepared corpus"),
        (["finetune", "glue", "colla", "--model", "m", "--out", "o"], "no GLUE task"),
        (["predict", "./absent"], "no folder ./absent"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    assert message in cli(*arguments, fails=True)


@pytest.mark.parametrize("text", ["train: {stepz: 7}", "train: [", "stepz: 7"])
def test_a_bad_config_file_is_an_error(cli, tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    assert "mine.yaml" in cli(*PRETRAIN, "--config", tmp_path / "mine.yaml", fails=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_and_every_preset_parse(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse([*name.split(), "--help"])
    assert f"usage: set-lm {name}" in capsys.readouterr().out
    for preset in presets(kind) if (kind := COMMANDS[name].presets) else ():
        model = [] if name == "pretrain" else ["--model", "m"]
        assert parse([*name.split(), "--config", preset, "--data", "d", "--out", "o", *model])[1].out == "o"


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("cli.main", "numpy torch transformers"), ("corpus.prepare", "torch"), ("text.tokenizer", "torch nltk")],
)
def test_heavy_libraries_load_only_where_needed(module, heavy):
    code = f"import sys, set_lm.{module}; print([name for name in {heavy.split()} if name in sys.modules])"
    assert run(sys.executable, "-c", code).strip() == "[]"


def test_imports_point_one_way():
    depth = {package: number for number, layer in enumerate(LAYERS) for package in layer}
    for path in (ROOT / "set_lm").glob("*/**/*.py"):
        package, *inner = path.relative_to(ROOT / "set_lm").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level <= len(inner), path
                assert node.module or package not in LAYERS[-1], "transformers leaves `from . import x` out of exports"
                if (node.module or "").startswith("set_lm."):
                    assert depth[node.module.split(".")[1]] > depth[package], (path, node.module)
