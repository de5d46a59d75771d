"""`set-lm finetune classify` and `set-lm finetune bio`: fine-tuning on the user's own data."""

from pathlib import Path
from typing import Any

from set_lm.training.runtime import Runtime

from .config import BioConfig, ClassifyConfig
from .readers import read_data
from .sweep import sweep


def finetune(config: ClassifyConfig | BioConfig) -> dict[str, dict[str, Any]]:
    """Returns the contents of `metrics.json`, under the name of the data."""
    runtime, name = Runtime(config.train), Path(config.data).name
    return {name: sweep(runtime.on_main(lambda: read_data(config)), config, runtime, name)}
