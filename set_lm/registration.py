"""Registers our classes with transformers' Auto classes. Import hooks put that off until transformers is in use."""

from functools import cache
from typing import Any

from wrapt import register_post_import_hook


@cache
def register_models() -> None:
    import transformers

    from .model import heads
    from .model.config import SetConfig
    from .model.encoder import SetModel

    transformers.AutoConfig.register(SetConfig.model_type, SetConfig, exist_ok=True)
    transformers.AutoModel.register(SetConfig, SetModel, exist_ok=True)
    for head in heads.HEADS:
        getattr(transformers, f"AutoModel{head}").register(SetConfig, getattr(heads, f"Set{head}"), exist_ok=True)


def _register_stand_in_config(auto: Any) -> None:
    """Every Auto class reads the config first, so reading one of ours is the moment to import the models."""

    class StandIn(auto.PreTrainedConfig):
        model_type = "set"

        @classmethod
        def from_dict(cls, *arguments: Any, **options: Any) -> Any:
            register_models()
            return auto.CONFIG_MAPPING[cls.model_type].from_dict(*arguments, **options)

    auto.AutoConfig.register(StandIn.model_type, StandIn, exist_ok=True)


def _register_tokenizer(auto: Any) -> None:
    from .model.config import SetConfig
    from .text.tokenizer import SetTokenizer

    auto.AutoTokenizer.register(SetConfig, SetTokenizer, exist_ok=True)


def register_when_needed() -> None:
    register_post_import_hook(_register_stand_in_config, "transformers.models.auto.configuration_auto")
    register_post_import_hook(_register_tokenizer, "transformers.models.auto.tokenization_auto")
