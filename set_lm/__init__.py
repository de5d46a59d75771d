"""Grammar-aware encoders. Public names load on first use, so the command line starts at once."""

from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook

from .registration import register_models, register_when_needed

_HOMES = {
    "SetTokenizer": "text.tokenizer",
    "SetConfig": "model.config",
    "SetModel": "model.encoder",
    "SetForPreTraining": "model.heads",
    "SetForMaskedLM": "model.heads",
    "SetForSequenceClassification": "model.heads",
    "SetForTokenClassification": "model.heads",
}
__all__ = list(_HOMES)


def _limit_hub_timeout(constants: Any) -> None:
    """A huge HF_HUB_ETAG_TIMEOUT is a way to say "never", but above 24 days httpcore2 fails every connection."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)


register_when_needed()
register_post_import_hook(_limit_hub_timeout, "huggingface_hub.constants")
register_post_import_hook(lambda _: import_module(f"{__name__}.text.numba_cache"), "numba")
register_post_import_hook(lambda _: import_module(f"{__name__}.kernels.dispatch"), f"{__name__}.model.ops")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name].startswith("model"):
        register_models()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
