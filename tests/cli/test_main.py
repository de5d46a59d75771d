import ast
import json
import os
import re
import subprocess
import sys
import time
from operator import attrgetter

import numba
import pytest

from set_lm import progress
from set_lm.cli.commands import COMMANDS
from set_lm.cli.help import descriptions
from set_lm.cli.parsing import parse
from set_lm.settings.presets import presets_of
from tests.helpers import ROOT, SET_LM, run

PRETRAIN = ["pretrain", "--data", "d", "--out", "o"]
TUNE = ["--model", "m", "--data", "d", "--out", "o"]
LAYERS = [
    {"cli"},
    {"distillation", "export"},
    {"evaluation"},
    {"prediction"},
    {"pretraining", "finetuning"},
    {"scoring"},
    {"training", "corpus", "tasks"},
    {"data"},
    {"checkpoints"},
    {"kernels"},
    {"hardware", "settings", "storage", "hub"},
    {"errors", "progress"},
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
    ("arguments", "setting", "value"),
    [
        ("pretrain --train.betas 0.8,0.98", "train.betas", (0.8, 0.98)),
        ("pretrain --train.betas=[0.8,0.98]", "train.betas", (0.8, 0.98)),
        ("pretrain --train.trackers wandb", "train.trackers", ["wandb"]),
        ("pretrain --train.trackers tensorboard,wandb", "train.trackers", ["tensorboard", "wandb"]),
        ("pretrain --train.compile false", "train.compile", False),
        ("pretrain --train.compile", "train.compile", True),
        ("finetune glue --model m --train.lr 1e-4", "train.lr", 1e-4),
        ("finetune glue --model m --train.lr 1e-4,3e-4", "train.lr", [1e-4, 3e-4]),
        ("finetune glue cola --model m mrpc", "tasks", ["cola", "mrpc"]),
        ("compare bio --variants none a,b --model m", "variants", ["none", "a,b"]),
    ],
)
def test_each_spelling_of_a_value(arguments, setting, value):
    assert attrgetter(setting)(parse([*arguments.split(), "--data", "d", "--out", "o"])[1]) == value


def test_a_switch_leaves_the_next_argument_alone_and_encoding_may_be_repeated():
    assert parse(["inspect", "--jsonl", "folder"])[1].corpus == "folder"
    config = parse(["prepare", "--encoding", "a,b=cp1252", "text", "--encoding=latin-1", "--out", "o"])[1]
    assert (config.sources, config.encoding) == (["text"], ["a,b=cp1252", "latin-1"])


@pytest.mark.parametrize("text", ["#2 text", "~", "Null", "no", "1e3", "007", "[a]", "a: b", "&a", "'q'", "a #b", "-x"])
def test_text_arrives_as_typed(tmp_path, text):
    config = parse(["finetune", "classify", *TUNE, "--out", text, "--dev", text, f"--pair_column={text}"])[1]
    assert (config.out, config.dev, config.pair_column) == (text, text, text)
    assert parse(["compare", "bio", *TUNE, "--variants", text])[1].variants == [text]
    (tmp_path / "mine.yaml").write_text(f"pair_column: {json.dumps(text)}\n")
    assert parse(["finetune", "classify", *TUNE, "--config", str(tmp_path / "mine.yaml")])[1].pair_column == text


def test_null_unsets_an_option_but_may_name_a_column():
    assert parse([*PRETRAIN, "--model.embeddings_from", "null"])[1].model.embeddings_from is None
    assert parse(["predict", "m", "--text_column", "null"])[1].text_column == "null"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a command"),
        (["finetune", "ner"], "finetune classify"),
        ([*PRETRAIN, "--seed", str(2**63)], "below 2**32"),
        (["finetune", "bio", *TUNE, "--split_seed", "-1"], "--split_seed is -1"),
        (["finetune", "bio", *TUNE, "--train.epochs", ".inf"], "--train.epochs must be"),
        (["finetune", "classify", *TUNE, "--classifier_size", "-1"], "--classifier_size is -1"),
        (["prepare", "a", "--out", "o", "--validation_share", "0"], "pretraining needs one"),
        (["inspect", "a", "--jsonl", "--figure", "a.png"], "a command of its own"),
        ([*PRETRAIN, "--steps", "3"], "Did you mean --train.steps?"),
        ([*PRETRAIN, "--train.steps", "many"], "--train.steps is many; it takes INTEGER"),
        ([*PRETRAIN, "--train.steps"], "--train.steps needs a value"),
        ([*PRETRAIN, "--train.betas", "0.9"], "it takes NUMBER,NUMBER"),
        ([*PRETRAIN, "--seed", "null"], "--seed is null"),
        ([*PRETRAIN, "stray"], "does not expect the argument stray"),
        (["export"], "needs MODEL and --out"),
        ([*PRETRAIN, "--train.steps", "0"], "must be at least 1"),
        ([*PRETRAIN, "--config", "set-7m"], "presets: paper-66m"),
        ([*PRETRAIN, "--model.heads", "7"], "not a multiple"),
        (PRETRAIN, "no prepared corpus"),
        (["finetune", "glue", "colla", "--model", "m", "--out", "o"], "no GLUE task"),
        (["predict", "./absent"], "no folder ./absent"),
        (["predict", __file__], "is a file. Name the model's folder"),
        (["predict", "m", "--text_column", "claim"], "Only a table has columns"),
        (["predict", "m", "--out", f"{__file__}/in/a.csv"], "Could not make the folder"),
        (["prepare", "", "--out", "o"], "argument after prepare is empty"),
        (["prepare", __file__, "--out", "o", "--encoding", "hex"], "--encoding hex is unknown"),
        (["finetune", "classify", *TUNE, "--test="], "value of --test is empty"),
        (["prepare", __file__, "--out", "o", "--split", "test"], "--split is for a Hub dataset"),
        (["prepare", __file__, "--out", "o", "--column", "text"], "these files have no columns"),
        (["prepare", __file__, "--out", "o", "--encoding", "*.text=cp1252"], "matches no local text file"),
        (["prepare", "absent.yaml", "--out", "o"], "error: absent.yaml: No such file"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    assert message in cli(*arguments, fails=True)


@pytest.mark.parametrize(
    "text", ["train: {stepz: 7}", "train: [", "stepz: 7", "train: 7", "- 7", "model:\n  width:", "seed: 7 # café"]
)
def test_a_bad_config_file_is_an_error(cli, tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text, encoding="cp1252")
    assert "mine.yaml" in cli(*PRETRAIN, "--config", tmp_path / "mine.yaml", fails=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_and_every_preset_parse(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse([*name.split(), "--help"])
    main, _, others = capsys.readouterr().out.partition("Other options:")
    assert main.startswith(f"usage: set-lm {name}") and main.count("\n  --") < 10 and "is required" not in others
    assert all(
        re.fullmatch(r"[A-Za-z].{15,}\.", text, re.DOTALL) for text in descriptions(COMMANDS[name].config).values()
    )
    for preset in presets_of(COMMANDS[name].config):
        model = [] if name == "pretrain" else ["--model", "m"]
        assert parse([*name.split(), "--config", preset, "--data", "d", "--out", "o", *model])[1].out == "o"


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli.parsing", "numpy torch transformers"),
        ("jobs", "numpy"),
        ("corpus.prepare", "torch"),
        ("text.tokenizer", "torch nltk"),
    ],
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
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    top, *names = ".".join(filter(None, [getattr(node, "module", None), alias.name])).split(".")
                    assert top != "set_lm" or depth[names[0]] > depth[package], (path, names)


CTRL_C_IN_A_DESTRUCTOR = """
import signal, sys
from set_lm.cli.main import main

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def press(event, details):
    if event == sys.argv[1] and str(details[0]).endswith(sys.argv[2]):
        Doomed()

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(press)
sys.exit(main(["inspect", sys.argv[3]]))
"""


@pytest.mark.parametrize("moment", [("import", "jsonargparse"), ("open", "manifest.json")], ids=["start-up", "job"])
def test_ctrl_c_is_never_lost(tmp_path, moment):
    (tmp_path / "manifest.json").touch()
    output = run(sys.executable, "-c", CTRL_C_IN_A_DESTRUCTOR, *moment, tmp_path, code=130)
    assert output.endswith("Interrupted.\n") and "Traceback" not in output


def test_help_into_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    ended = subprocess.run([*SET_LM, "--help"], stdout=writer, stderr=subprocess.PIPE, env=buffered, check=False)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_only_a_real_wait_is_explained(monkeypatch):
    said = []
    monkeypatch.setattr(progress, "say", said.append)
    monkeypatch.setattr(progress, "_MOMENT_S", 600)
    with progress.explained("quick"):
        pass
    monkeypatch.setattr(progress, "_MOMENT_S", 0)
    with progress.explained("slow"):
        for _ in range(10_000):
            time.sleep(0 if said else 0.001)
    assert said == ["slow"]


def test_compiling_is_explained_once(capsys):
    def loop():
        return 1

    loop.__module__ = "set_lm.progress"
    compiled = numba.njit(loop)
    for notices in (1, 0):
        with progress.compiling_explained(shown=True):
            compiled()
        assert capsys.readouterr().err.count("Compiling set-lm") == notices


def test_a_wrong_path_or_column_is_reported_before_the_heavy_imports(bert, tmp_path):
    (tmp_path / "a.csv").write_text("text,mood\nGood.,glad\nBad.,sad\n")
    code = """
import sys
from set_lm.cli.main import main
for command in sys.argv[1:]:
    assert main(command.split()) == 1
assert not {"torch", "transformers"} & sys.modules.keys()
"""
    messages = {
        "pretrain --data gone --out out": "gone holds no prepared corpus",
        "export ./gone --out out": "There is no folder ./gone",
        f"predict {bert} gone.txt": "There is no file gone.txt",
        f"finetune bio --model {bert} --data gone.conll --out out": "There is no file or folder gone.conll",
        f"finetune classify --model {bert} --data a.csv --dev gone.csv --out out": "There is no file gone.csv",
        f"finetune classify --model {bert} --data a.csv --out out": "--label_column",
    }
    errors = run(sys.executable, "-c", code, *messages, cwd=tmp_path).splitlines()
    assert all(message in error for message, error in zip(messages.values(), errors, strict=True))


def test_only_a_share_is_shown_in_percent():
    assert [progress.shown_score(name, 0.5) for name in ("f1", "mlm_loss", "mae")] == ["50.0%", "0.500", "0.500"]
