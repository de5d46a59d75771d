"""Loading a model's weights for a job."""

from pathlib import Path
from typing import Any

import torch
import transformers

from set_lm.errors import UserError, damage_reported
from set_lm.model.config import SetConfig
from set_lm.model.encoder import Role
from set_lm.model.heads import TASKS
from set_lm.storage.files import checksum, digest_of, read_record

from .finding import model_folder

# The fields of `SetConfig` that describe a head or its inputs, and not the encoder.
_TASK_SETTINGS = ("classifier_dropout", "classifier_hidden_size", "takes_pairs", "marks_predicate", "text_columns")
_CONFIG_FILES = ("config.json", "tokenizer_config.json", "special_tokens_map.json")
_TOKENIZER_DATA_FILES = ("tokenizer.json", "vocab.txt", "added_tokens.json", "tagger.json")
_NOTES_ON_SAVING = ("_name_or_path", "auto_map", "transformers_version")  # they change with each copy of a model


def load_config(name: str) -> SetConfig:
    folder = model_folder(name)
    if not (folder / "config.json").is_file():  # transformers would go on with the defaults
        raise UserError(f"{name} has weights but no config.json. Copy the model's whole folder.")
    with damage_reported(f"Cannot load {name}"):
        config = SetConfig.from_pretrained(folder)
    vars(config).pop("auto_map", None)  # it names an export's code, which does not come along
    return config


def task_of(config: SetConfig, name: str) -> str:
    """Which of `heads.TASKS` a checkpoint was saved with."""
    task = (config.architectures or [""])[0].removeprefix("Set").removeprefix("Bert")
    if task not in TASKS:
        raise UserError(f"{name} has no head to predict with. Fine-tune it first with `set-lm finetune`.")
    return task


def load_model(head: Any, name: str, **settings: Any) -> tuple[Any, set[str]]:
    """A float32 model with `head`, and the names of the weights that the checkpoint lacks and so are new."""
    config = load_config(name)
    config.update(settings)
    return _load_weights(head, name, config)


def load_for_new_task(head: Any, name: str, **settings: Any) -> tuple[Any, set[str]]:
    """As `load_model`, with only the encoder's settings: labels and all else that an earlier task set are left out."""
    earlier = load_config(name)
    config = SetConfig(**{key: getattr(earlier, key) for key in SetConfig.__annotations__ if key not in _TASK_SETTINGS})
    config.update(settings)
    if config.grammar_table == "none":
        config.update({"grammar_fusion": "add", "grammar_at": "input"})
    return _load_weights(head, name, config)


def _load_weights(head: Any, name: str, config: SetConfig) -> tuple[Any, set[str]]:
    # Its report of new and unused head weights is expected here; missing encoder weights are checked below.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        options = {"dtype": torch.float32, "ignore_mismatched_sizes": True, "output_loading_info": True}
        options["use_kernels"] = False  # or, on a GPU, transformers would fetch kernels from the Hub
        with damage_reported(f"Cannot load {name}"):
            model, report = head.from_pretrained(model_folder(name), config=config, **options)
    finally:
        transformers.logging.set_verbosity(verbosity)
    new = set(report["missing_keys"]) | {key for key, *_ in report["mismatched_keys"]}
    roles = model.parameter_roles()
    _refuse_missing({key for key in new if roles[key] in (Role.EMBEDDING, Role.LAYER)}, name)
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # off the file's memory map, which may be unaligned or get replaced
    return model, new


def lacks_mlm_head(model: Any, new_weights: set[str]) -> bool:
    """The head's decoder is tied to the embeddings, so only its transform tells."""
    transform = set(model.cls.predictions.transform.parameters())
    return any(model.get_parameter(name) in transform for name in new_weights)


def load_trained(head: Any, name: str) -> Any:
    """For use as it is, so no weight may be new."""
    model, new = load_model(head, name)
    _refuse_missing(new, name)
    return model


def _refuse_missing(weights: set[str], name: str) -> None:
    if weights:
        raise UserError(f"Cannot load {name}: its weights lack {min(weights)} in the shape that its config gives.")


def model_fingerprint(name: str) -> str:
    """Equal for models with the same weights, wherever they lie."""
    folder: Path = model_folder(name)
    files = sorted(folder.glob("model*.safetensors")) or [folder / "pytorch_model.bin"]
    return digest_of(list(map(checksum, files)))


def file_fingerprints(name: str) -> dict[str, str]:
    """By file name, for what decides a model's outputs besides its weights: its config and its tokenizer."""
    folder = model_folder(name)
    fingerprints = {file: checksum(folder / file) for file in _TOKENIZER_DATA_FILES if (folder / file).is_file()}
    for file in (file for file in _CONFIG_FILES if (folder / file).is_file()):
        settings = read_record(folder / file)
        fingerprints[file] = digest_of({key: settings[key] for key in settings if key not in _NOTES_ON_SAVING})
    return fingerprints
