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

register_when_needed()
register_post_import_hook(lambda _: import_module(f"{__name__}.text.numba_cache"), "numba")
register_post_import_hook(lambda _: import_module(f"{__name__}.kernels.dispatch"), f"{__name__}.model.ops")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name].startswith("model"):
        register_models()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
