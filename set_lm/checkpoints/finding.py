"""From what a user calls a model (a run, a folder or a Hub name) to a local folder."""

from contextlib import suppress
from pathlib import Path

from set_lm.errors import UserError, damage_reported
from set_lm.hub import with_retries
from set_lm.model.families import require_supported
from set_lm.progress import say
from set_lm.text.saved_files import TAGGER_FILE, read_settings

FINAL, CONFIG = "final", "config.yaml"  # in a run's folder
GRAPH = "model.onnx"
_USUAL_VOCABULARIES = ("tokenizer.json", "vocab.txt")
# What a RoBERTa or XLM-R checkpoint without a tokenizer.json has in its place.
OLDER_VOCABULARY_FILES = ("vocab.json", "merges.txt", "sentencepiece.bpe.model")
_VOCABULARIES = (*_USUAL_VOCABULARIES, *OLDER_VOCABULARY_FILES)
_SMALL_FILES = (
    *("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *(*_USUAL_VOCABULARIES, TAGGER_FILE),
)
_WEIGHTS = ("model*.safetensors*", "pytorch_model.bin")  # in order of preference


def _holds(folder: Path, patterns: tuple[str, ...]) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in patterns)


def has_usual_vocabulary(folder: Path) -> bool:
    return _holds(folder, _USUAL_VOCABULARIES)


def graph_file(name: str) -> Path | None:
    """The graph of the ONNX export `name`. None for any other model, even one with a graph beside its weights."""
    folder = Path(name).expanduser()
    is_export = (folder / GRAPH).is_file() and not (folder / FINAL).is_dir() and not _holds(folder, _WEIGHTS)
    return folder / GRAPH if is_export else None


def local_model_folder(name: str) -> Path | None:
    """None for a name that may be on the Hub."""
    path = Path(name).expanduser()
    if path.is_file():
        raise UserError(f"{name} is a file. Name the model's folder.")
    if path.exists():
        return next((sub for sub in (path / FINAL, path / "tokenizer") if sub.is_dir()), path)
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or ("/" in name and path.parent.is_dir()):
        raise UserError(f"There is no folder {name}.")
    return None


def model_folder(name: str, with_weights: bool = True) -> Path:
    """The folder that holds a model's weights, or only its tokenizer if not `with_weights`.

    A model that is already in the Hub's cache is used without the network, which compute nodes often lack.
    """
    needed = _WEIGHTS if with_weights else _VOCABULARIES
    path, folder = Path(name).expanduser(), local_model_folder(name) or _from_hub(name, needed)
    if not _holds(folder, needed):
        missing = "model weights" if with_weights else "vocabulary in a tokenizer.json or a vocab.txt"
        hint = " That run has not finished; run its command again." if (path / CONFIG).exists() else ""
        if graph_file(name):
            hint = " It is an ONNX export, which only `predict` and `evaluate` take. Name the run that it came from."
        elif inner := sorted(str(final.parent) for final in path.glob(f"*/{FINAL}")):
            hint = f" Name one of the runs in it: {', '.join(inner)}."
        elif steps := sorted([*path.glob("step-*[0-9]"), *path.glob("*/step-*[0-9]")]):
            hint += f" Its newest checkpoint also works as a model: {steps[-1]}."
        raise UserError(f"{name} holds no {missing}.{hint}")
    return folder


def _from_hub(name: str, needed: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download

    def snapshot(is_cached: bool) -> Path:
        def download(*patterns: str) -> Path:
            return Path(snapshot_download(name, allow_patterns=list(patterns), local_files_only=is_cached))

        folder = download(*_SMALL_FILES)
        if not has_usual_vocabulary(folder):
            download(*OLDER_VOCABULARY_FILES)
        if needed == _WEIGHTS:
            with damage_reported(f"Cannot load {name}"):
                require_supported(read_settings(folder / "config.json"))
            for pattern in _WEIGHTS:
                if _holds(download(pattern), _WEIGHTS):
                    break
        return folder

    def fetch() -> Path:
        with suppress(FileNotFoundError):  # not in the cache, or an interrupted download has left only a part
            folder = snapshot(is_cached=True)
            if all(_holds(folder, files) for files in (needed, _VOCABULARIES, ("config.json",))):
                return folder
        say(f"Fetching {name} from the Hugging Face Hub")
        return snapshot(is_cached=False)

    advice = (
        f"Check the name. For a machine without network access, run `hf download {name}` elsewhere and share "
        "HF_HOME, or pass the model's folder."
    )
    return with_retries(fetch, f"{name} is not a folder, and could not be fetched from the Hugging Face Hub", advice)
