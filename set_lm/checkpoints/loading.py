"""Loading a model's weights for a job."""

from pathlib import Path
from typing import Any

import torch
import transformers

from set_lm.errors import UserError, damage_reported
from set_lm.model import heads
from set_lm.model.config import SetConfig
from set_lm.model.encoder import Role
from set_lm.storage.files import checksum, digest_of, read_record

from .finding import OLDER_VOCABULARY_FILES, graph_file, has_usual_vocabulary, model_folder

# The fields of `SetConfig` that describe a head or its inputs, and not the encoder.
_TASK_SETTINGS = (
    *("classifier_dropout", "classifier_hidden_size", "pooling", "label_thresholds"),
    *("takes_pairs", "marks_predicate", "text_columns"),
)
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


def load_base_config(name: str) -> SetConfig:
    """The config of a model that is to be trained further."""
    config = load_config(name)
    if getattr(config, "has_pooling_layer", False):
        raise UserError(
            f"{name} is a stock-BERT export whose last layer gives every token the mean of the text, so it cannot be "
            "trained further. Use its run, or a --format set export."
        )
    return config


def head_class(head: str) -> Any:
    """The model class for one of `heads.HEADS`."""
    return getattr(heads, f"Set{head}")


def load_model(head: Any, name: str, **settings: Any) -> tuple[Any, set[str]]:
    """A float32 model with `head`, and the names of the weights that the checkpoint lacks and so are new."""
    config = load_config(name)
    config.update(settings)
    return _load_weights(head, name, config)


def load_for_new_task(head: Any, name: str, **settings: Any) -> tuple[Any, set[str]]:
    """Like `load_model`, but keep only the encoder's settings, and drop the labels and others of an earlier task."""
    earlier = load_base_config(name)
    config = SetConfig(**{key: getattr(earlier, key) for key in SetConfig.__annotations__ if key not in _TASK_SETTINGS})
    # A new task gets the pooler of the stock class that `export --format bert` would write for this encoder.
    config.update({"takes_pairs": False, "pooler_act": "gelu" if config.embedding_size else "tanh"} | settings)
    if config.grammar_table == "none":
        config.update({"grammar_fusion": "add", "grammar_at": "input"})
    return _load_weights(head, name, config)


def _load_weights(head: Any, name: str, config: SetConfig) -> tuple[Any, set[str]]:
    # Silence transformers' report of new and unused weights. A new head is expected, and the encoder is checked below.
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
        parameter.data = parameter.data.clone()  # the file's memory map may be unaligned, or the file be replaced
    return model, new


def lacks_mlm_head(model: Any, new_weights: set[str]) -> bool:
    """Whether the checkpoint had no masked-word head. The decoder is tied to the embeddings, so check the transform."""
    transform = set(model.cls.predictions.transform.parameters())
    return any(model.get_parameter(name) in transform for name in new_weights)


def load_trained(head: Any, name: str) -> Any:
    """Load a model to use as it is, and refuse a checkpoint that lacks any of its weights."""
    model, new = load_model(head, name)
    _refuse_missing(new, name)
    return model


def _refuse_missing(weights: set[str], name: str) -> None:
    if weights:
        raise UserError(f"Cannot load {name}: its weights lack {min(weights)} in the shape that its config gives.")


def model_fingerprint(name: str) -> str:
    """A hash of the weight files, which does not depend on where they are stored."""
    if graph := graph_file(name):
        return digest_of([checksum(graph)])
    folder: Path = model_folder(name)
    files = sorted(folder.glob("model*.safetensors")) or [folder / "pytorch_model.bin"]
    return digest_of(list(map(checksum, files)))


def file_fingerprints(name: str) -> dict[str, str]:
    """A fingerprint for each file besides the weights that decides a model's outputs: its config and its tokenizer."""
    folder = model_folder(name, with_weights=not graph_file(name))
    data_files = [*_TOKENIZER_DATA_FILES, *([] if has_usual_vocabulary(folder) else OLDER_VOCABULARY_FILES)]
    fingerprints = {file: checksum(folder / file) for file in data_files if (folder / file).is_file()}
    for file in (file for file in _CONFIG_FILES if (folder / file).is_file()):
        settings = read_record(folder / file)
        fingerprints[file] = digest_of({key: settings[key] for key in settings if key not in _NOTES_ON_SAVING})
    return fingerprints
