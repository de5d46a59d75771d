"""Write the archive that `test_released.py` opens, with the code of a release.

    git worktree add ../release 5d0698d
    PYTHONPATH=../release python tests/released/write_fixtures.py tests/released/0.1.0.tar.xz

The text, the vocabulary and the tagger are made up. `expected.json` in the archive holds the commands, and what the
release itself gave when it finished each run and predicted with each model.
"""

import io
import json
import shutil
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import transformers

import set_lm
from set_lm.checkpoints.saving import save_tokenizer
from set_lm.prediction.predictor import Predictor
from tests import made_up
from tests.helpers import main, read_json, write_csv

PREPARE = "prepare text --out corpus --tokenizer bert --workers 1"
_PRETRAIN = "pretrain --data corpus --train.steps 40 --train.batch_size 16 --objective.validation_pairs 32"
_TUNE = "--model pretrained --dropout 0 --train.batch_size 8"
_CLASSIFY = f"classify {_TUNE} --data reviews.csv"
FINISHED = {
    "pretrained": f"{_PRETRAIN} --config set-22m --model.continue_from bert --train.lr 1e-2",
    "classifier": f"finetune {_CLASSIFY} --test leaky.csv --train.epochs 6",
    "labeller": f"finetune bio {_TUNE} --data roles.txt --grammar_init random",  # an option that had no effect
    "comparison": f"compare {_CLASSIFY} --test leaky.csv --seeds 1 --variants none",
}
STOPPED = {
    "stopped-pretraining": f"{_PRETRAIN} --model.layers 1 --model.heads 1 --model.width 8",
    "stopped-classifier": f"finetune {_CLASSIFY} --grammar pos",
    "stopped-labeller": f"finetune bio {_TUNE} --data roles.txt",
}
STOP_STEP = 10
EXPORTS = {f"export-{form}": f"export classifier --format {form}" for form in ("set", "bert", "onnx")}
TEXTS = ["The dog found a good box near the river.", "The king painted a dull lamp.", "The cat opened a [MASK] door."]


def made_up_tagger():
    words = {
        "NN": [*made_up.ANIMALS, *made_up.THINGS],
        "JJ": [*made_up.GOOD, *made_up.BAD],
        "DT": ["The", "the", "a"],
        "IN": [place.split()[0] for place in made_up.PLACES],
        ".": ["."],
    }
    tagger = {
        "weights": {"bias": {"NN": 1.0}, "i-1 tag NN": {"VBD": 2.0}},
        "tagdict": {word: tag for tag in words for word in words[tag]},
        "classes": [*words, "VBD"],
    }
    punkt = {"abbrev_types": [], "collocations": [], "sent_starters": [], "ortho_context": {}}
    return json.dumps({"format_version": 1, "tagger": tagger, "punkt": punkt}).encode()


def write_inputs():
    vocabulary = made_up.vocabulary()
    tokenizer = set_lm.SetTokenizer(tagger_file=made_up_tagger(), vocab=vocabulary, model_max_length=256)
    save_tokenizer(tokenizer, Path("bert"))
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=256, **shape)
    transformers.BertModel(config).save_pretrained("bert")
    Path("text").mkdir()
    for number, document in enumerate(made_up.documents(10)):
        Path(f"text/{number}.txt").write_text(document)
    reviews = made_up.reviews(70)
    write_csv(Path("reviews.csv"), [("text", "label"), *reviews[:60]])
    write_csv(Path("leaky.csv"), [("text", "label"), *reviews[56:]])
    Path("roles.txt").write_text("\n".join(made_up.bracketed_sentences(40)))


def run(command):
    assert main(command.split()) == 0, command


def run_until_stopped(command, out):
    def stop(_, step, __):
        if step == STOP_STEP:
            Path(out, "STOP").touch()

    with patch("set_lm.training.loop.Meter.update", stop):
        main(command.split())
    assert not Path(out, "metrics.json").exists()


def write_runs():
    run(PREPARE)
    manifest = Path("corpus/manifest.json")
    manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))  # it names the tokenizer's folder in full
    commands = {out: f"{start} --train.precision fp32 --out {out}" for out, start in (FINISHED | STOPPED).items()}
    for out, command in commands.items():
        run_until_stopped(command, out) if out in STOPPED else run(command)
    for out, command in EXPORTS.items():
        run(f"{command} --out {out}")
    return commands


def results_when_finished(commands):
    """From a copy, so that the archive's runs stay stopped."""
    with TemporaryDirectory() as copy, chdir(shutil.copytree(".", copy, dirs_exist_ok=True)):
        for out in STOPPED:
            run(commands[out])
        return {
            "metrics": {out: read_json(f"{out}/metrics.json") for out in commands},
            "answers": {out: Predictor(out, top_k=1)(TEXTS) for out in commands if Path(out, "final").exists()},
        }


def write_archive(path):
    """Pictures are emptied, which halves the size. Like files lie together, so that they compress well."""
    files = [file for file in Path().rglob("[!.]*") if file.is_file()]
    with tarfile.open(path, "w:xz") as archive:
        for file in sorted(files, key=lambda file: (file.name, file)):
            data = b"" if file.suffix in (".png", ".html") else file.read_bytes()
            for private in (Path.cwd(), sys.prefix, Path(set_lm.__file__).parent):
                assert str(private).encode() not in data, f"{file} names {private}"
            entry = tarfile.TarInfo(str(file))
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        commands = write_runs()
        expected = {"commands": commands | {"corpus": PREPARE}, "texts": TEXTS, **results_when_finished(commands)}
        Path("expected.json").write_text(json.dumps(expected))
        write_archive(target)
