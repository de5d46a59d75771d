"""Which reader serves each command of `set-lm finetune` and `set-lm compare`."""

from collections.abc import Callable
from typing import Any

from .config import BioConfig, ClassifyConfig, Comparison, FinetuneConfig, GlueConfig
from .folds import with_folds
from .labelled_data import LabelledData
from .span_data import read_span_data
from .text_data import read_class_data, read_glue_data

_READERS: dict[type, Callable[[Any], LabelledData]] = {
    BioConfig: read_span_data,
    ClassifyConfig: read_class_data,
    GlueConfig: read_glue_data,
}


def read_data(config: FinetuneConfig) -> LabelledData:
    data = next(read for kind, read in _READERS.items() if isinstance(config, kind))(config)
    # Each fold would need a transfer set of its own, and would change the size of a subset.
    takes_no_folds = config.teacher or (isinstance(config, Comparison) and config.train_sizes)
    if isinstance(config, ClassifyConfig) and data.has_cut_dev_set and not takes_no_folds:
        return with_folds(data, config)
    return data
