"""The model and tokenizer that a fine-tuning job starts from, with the grammar that its settings ask for."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from set_lm.checkpoints.loading import head_class, load_base_config, load_config, load_for_new_task
from set_lm.checkpoints.tag_sets import Tagging
from set_lm.checkpoints.tokenizers import load_set_tokenizer, load_tokenizer, same_ids
from set_lm.errors import UserError, first_difference
from set_lm.model.config import SetConfig
from set_lm.model.encoder import Role
from set_lm.storage.files import digest_of
from set_lm.tasks.task import Task

from .config import FinetuneConfig
from .job_tags import job_tagging
from .labelled_data import LabelledData
from .recipe import adapts_classifier

# The settings that change what an encoder computes from the same weights.
_COMPUTING_SETTINGS = ("hidden_act", "layer_norm_eps", "num_attention_heads", "num_hidden_layers")


def _grammar_settings(config: FinetuneConfig) -> dict[str, str]:
    if config.grammar is None:
        return {}
    if config.grammar == "none":
        return {"grammar": "none", "grammar_table": "none"}
    wanted: dict[str, str] = {"grammar_table": config.grammar, "grammar_fusion": config.fusion, "grammar_at": config.at}
    base = load_config(config.model)
    if base.grammar_table != "none" and any(getattr(base, name) != value for name, value in wanted.items()):
        raise UserError(f"{config.model} has another grammar table already. Leave --grammar out to keep that one.")
    return wanted


def starting_shape(config: FinetuneConfig) -> SetConfig:
    """The base model's config, with the grammar that the job asks for."""
    shape = load_base_config(config.model)
    shape.update(_grammar_settings(config))
    return shape


def starting_tokenizer(config: FinetuneConfig, task: Task, splits: Mapping[str, Any] | None = None) -> Any:
    """A tokenizer that supplies whatever the model and the task need: tags, dependency labels or words.

    The data's `splits` decide the tag set of given tags, and show whether the text is English.
    """
    shape = starting_shape(config)
    if config.max_length > shape.max_position_embeddings:
        raise UserError(f"{config.model} takes {shape.max_position_embeddings} tokens. Pass that as --max_length.")
    if not (shape.uses_grammar or task.needs_words):
        tokenizer = load_tokenizer(config.model, with_tags=False)
    else:
        options: dict[str, Any] = {"dependencies": shape.grammar_table == "dep", "rewrites_quotes": True}
        options |= job_tagging(config, shape, splits or {}).tokenizer_options(Tagging.saved_with(config.model))
        tokenizer = load_set_tokenizer(config.model, need_tag_rows=shape.grammar != "none", **options)
        if tokenizer.spacy_model:
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            tokenizer.annotator.cache_folder = cache / "set-lm" / "spacy"
    tokenizer.model_max_length = config.max_length  # prediction then cuts texts where training did
    return tokenizer


def starting_model(config: FinetuneConfig, data: LabelledData, tokenizer: Any, seed: int) -> Any:
    """The base model's encoder under a new head."""
    settings: dict[str, Any] = {"hidden_dropout_prob": config.dropout, "attention_probs_dropout_prob": config.dropout}
    settings["mask_token_id"] = tokenizer.mask_token_id
    settings |= _grammar_settings(config) | data.task.model_settings | data.model_settings
    if adapts_classifier(config):
        settings["pooling"] = "mean"  # sentence encoders are trained for it, and it suits a frozen BERT better too
    has_new_tags = starting_shape(config).reads_tags and tokenizer.tag_set != Tagging.saved_with(config.model).tag_set
    if has_new_tags:  # the vectors of the model's own tags would stand for the wrong ones
        size = max(tokenizer.tag_set.size, SetConfig.grammar_table_size)
        settings |= {"grammar": "none", "grammar_table": "pos", "grammar_table_size": size}
    torch.manual_seed(seed)
    model, new_weights = load_for_new_task(head_class(data.task.head), config.model, **settings)
    if has_new_tags and load_config(config.model).grammar_table != "none":
        model.bert.grammar_table.weight.detach().zero_()
    # Initialize the head here, from the seed alone. Every variant then gets the same head, and never an earlier task's.
    generator, roles = torch.Generator(), model.parameter_roles()
    for name, parameter in model.named_parameters():
        is_head = roles[name] is Role.HEAD or (roles[name] is Role.POOLER and name in new_weights)
        is_random_table = config.grammar_init == "random" and name in new_weights
        if is_head or is_random_table:
            generator.manual_seed(int(digest_of([seed, name]), 16))
            parameter.detach().normal_(0, model.config.initializer_range * (parameter.dim() > 1), generator=generator)
    return model


def change_since_training(base: str, trained: str) -> str | None:
    """Name a difference between the config or tokenizer of `base` and those of a model that was fine-tuned from it."""
    before, now = (
        {name: getattr(one, name) for name in _COMPUTING_SETTINGS} for one in map(load_config, (trained, base))
    )
    if change := first_difference(before, now):
        return change
    is_same = same_ids(*(load_tokenizer(name, with_tags=False) for name in (trained, base)))
    return None if is_same else "its tokenizer gives other ids than the run was trained on"
