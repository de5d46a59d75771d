"""The private names of transformers that the model relies on. Exports carry these uses, and cannot be updated."""

import pytest
import transformers

from set_lm import SetConfig, SetForMaskedLM, SetForPreTraining, SetModel
from tests.model.test_model import SHAPE


@pytest.mark.parametrize(
    "name", ["_init_weights", "_tied_weights_keys", "_keys_to_ignore_on_load_unexpected", "_supports_sdpa"]
)
def test_transformers_still_has_what_we_override(name):
    assert hasattr(transformers.PreTrainedModel, name), f"transformers no longer has PreTrainedModel.{name}."


def test_init_weights_is_called_for_weights_that_a_checkpoint_lacks(tmp_path):
    SetModel(SetConfig(**SHAPE)).save_pretrained(tmp_path)
    table = SetModel.from_pretrained(tmp_path, grammar_table="pos").grammar_table
    assert not table.weight.any(), "transformers no longer starts missing weights with our _init_weights."


def test_the_lists_of_keys_still_tie_and_ignore_weights(tmp_path):
    SetForPreTraining(SetConfig(**SHAPE)).save_pretrained(tmp_path)
    model, report = SetForMaskedLM.from_pretrained(tmp_path, output_loading_info=True)
    is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    assert is_tied, "transformers no longer ties the weights in _tied_weights_keys."
    assert not report["unexpected_keys"], "transformers no longer reads _keys_to_ignore_on_load_unexpected."
