"""Put NLTK's data, and with the argument `spacy` spaCy's model, into this Python environment.

Each comes from its makers, or else from conda-forge, which many clusters mirror.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import nltk
from nltk.tokenize.punkt import save_punkt_params

from set_lm.text.parameters import RESOURCES
from set_lm.text.spacy_annotator import SPACY_MODEL

NLTK_FOLDER = Path(sys.prefix, "nltk_data")  # on NLTK's search path
DEMO_CORPORA = {"gutenberg": "corpora/gutenberg/", "sentence_polarity": "corpora/sentence_polarity/"}


@contextmanager
def conda_package(name: str, otherwise: str) -> Iterator[Path]:
    """A folder somewhere in which the package lies unpacked. It is deleted afterwards."""
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if conda is None:
        sys.exit(f"error: {otherwise} Or put micromamba or conda on PATH, to take it from conda-forge.")
    print(f"Taking {name} from conda-forge", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=sys.prefix) as folder:
        command = [conda, "create", "--yes", "--quiet", "--prefix", f"{folder}/env", "--download-only", "--no-deps"]
        command += ["--override-channels", "--channel", "conda-forge", name]
        environment = os.environ | {"CONDA_PKGS_DIRS": f"{folder}/packages"}
        if subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit(f"error: conda-forge did not give {name} either. {otherwise}")
        yield Path(folder, "packages")


def is_installed(resource: str) -> bool:
    try:
        return bool(nltk.data.find(resource))
    except LookupError:
        return False


def convert(package: str, old: Path, target: Path) -> None:
    """conda-forge's data is from 2022: the same parameters, but as pickles."""
    if package == "punkt_tab":
        punkt = pickle.loads((old / "tokenizers/punkt/PY3/english.pickle").read_bytes())
        save_punkt_params(punkt._params, dir=str(target))
    elif package == "averaged_perceptron_tagger_eng":
        name = "averaged_perceptron_tagger"
        weights, tagdict, classes = pickle.loads((old / f"taggers/{name}/{name}.pickle").read_bytes())
        for part, value in {"weights": weights, "tagdict": tagdict, "classes": sorted(classes)}.items():
            (target / f"{package}.{part}.json").write_text(json.dumps(value))
    else:
        for file in (old / "corpora" / package).iterdir():
            shutil.copyfile(file, target / file.name)


def fetch_nltk_data() -> None:
    missing = {name: path for name, path in (RESOURCES | DEMO_CORPORA).items() if not is_installed(path)}
    NLTK_FOLDER.mkdir(exist_ok=True)
    if all(nltk.download(name, str(NLTK_FOLDER), quiet=True) for name in missing):
        return
    advice = (
        f"NLTK's downloader failed. On a machine with network access, run `python -m nltk.downloader -d nltk_data "
        f"{' '.join(missing)}` and copy that folder to {NLTK_FOLDER}."
    )
    with conda_package("nltk_data", advice) as unpacked:
        old = next(unpacked.rglob("taggers/averaged_perceptron_tagger")).parents[1]
        for name, path in missing.items():
            staged = Path(tempfile.mkdtemp(dir=NLTK_FOLDER))
            convert(name, old, staged)
            staged.chmod(0o755)
            (NLTK_FOLDER / path).parent.mkdir(parents=True, exist_ok=True)
            staged.replace(NLTK_FOLDER / path)


def fetch_spacy_model() -> None:
    download = [sys.executable, "-m", "spacy", "download", SPACY_MODEL]
    if find_spec(SPACY_MODEL) or subprocess.run(download, capture_output=True, check=False).returncode == 0:
        return
    advice = f"spaCy's downloader failed. Fetch the wheel of {SPACY_MODEL} elsewhere and install it with .venv/bin/pip."
    with conda_package(f"spacy-model-{SPACY_MODEL}", advice) as unpacked:
        for folder in sorted(unpacked.rglob(f"site-packages/{SPACY_MODEL}*"), reverse=True):
            shutil.move(folder, sysconfig.get_path("purelib"))


if __name__ == "__main__":
    os.umask(0o022)  # NLTK refuses files that others may write
    fetch_nltk_data()
    if "spacy" in sys.argv[1:]:
        fetch_spacy_model()
