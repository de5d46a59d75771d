"""Each architecture of BERT's family computes on our encoder what its stock class does."""

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import set_lm
from set_lm.checkpoints.loading import lacks_mlm_head, load_config, load_model, load_trained
from set_lm.errors import UserError
from set_lm.model.family_weights import our_name
from set_lm.tasks.registry import saved_head

SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
ROBERTA = SHAPE | {"type_vocab_size": 1, "max_position_embeddings": 22, "layer_norm_eps": 1e-5}
FAMILIES = {
    "DistilBERT": ("DistilBert", {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48}),
    "RoBERTa": ("Roberta", ROBERTA),
    "XLM-R, untied": ("XLMRoberta", ROBERTA | {"tie_word_embeddings": False}),
    "CamemBERT, with ReLU": ("Camembert", ROBERTA | {"hidden_act": "relu"}),
    "ELECTRA": ("Electra", SHAPE | {"embedding_size": 32}),
    "ELECTRA, narrow embeddings": ("Electra", SHAPE | {"embedding_size": 16}),
}
MASK = torch.arange(20) < torch.tensor([20, 3, 11])[:, None]
IDS = torch.randint(5, 200, MASK.shape, generator=torch.Generator().manual_seed(0)).where(MASK, 1)


def save_stock(family, head, folder, **changes):
    prefix, settings = FAMILIES[family]
    torch.manual_seed(0)
    config = getattr(transformers, f"{prefix}Config")(**{"vocab_size": 200, "num_labels": 3} | settings | changes)
    stock = getattr(transformers, prefix + head)(config).eval()
    for name, parameter in stock.named_parameters():
        torch.nn.init.normal_(parameter, mean=name.lower().endswith("norm.weight"), std=0.2)
    stock.save_pretrained(folder)
    return stock


@pytest.mark.parametrize("head", ["Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification"])
@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_and_gradients_are_the_stock_ones_also_after_saving(family, head, tmp_path):
    stock, our_class = save_stock(family, head, tmp_path / "stock"), getattr(set_lm, f"Set{head}")
    ours, report = our_class.from_pretrained(tmp_path / "stock", output_loading_info=True)
    assert not report["unexpected_keys"] and all(key.startswith("pooler") for key in report["missing_keys"])
    real = ... if head == "ForSequenceClassification" else MASK
    expected, found = (model(IDS, attention_mask=MASK)[0][real] for model in (stock, ours))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    (found.sin().mean() + expected.sin().mean()).backward()
    for name, parameter in stock.named_parameters():
        if "word_embeddings" in name or ".layer." in name:  # the first has the tied decoder's gradient too
            torch.testing.assert_close(ours.get_parameter(our_name(name)).grad, parameter.grad, atol=1e-5, rtol=0)
    ours.save_pretrained(tmp_path / "ours")
    assert torch.equal(our_class.from_pretrained(tmp_path / "ours")(IDS, MASK)[0][real], found)


@pytest.mark.parametrize("family", ["DistilBERT", "RoBERTa"])
def test_a_model_without_token_types_gets_a_second_one_that_changes_nothing_but_can_learn(family, tmp_path):
    save_stock(family, "ForTokenClassification", tmp_path)
    model = load_trained(set_lm.SetForTokenClassification, str(tmp_path))
    marked = model(IDS, MASK, token_type_ids=IDS % 2).logits
    assert torch.equal(marked, model(IDS, MASK).logits)
    marked.sum().backward()
    assert not torch.equal(*model.bert.embeddings.token_type_embeddings.weight.grad)


@pytest.mark.parametrize("at", ["input", "output"])
def test_a_grammar_table_fits_narrow_embeddings(at, tmp_path):
    stock = save_stock("ELECTRA, narrow embeddings", "ForMaskedLM", tmp_path)
    model = set_lm.SetForMaskedLM.from_pretrained(tmp_path, grammar_table="pos", grammar_fusion="concat", grammar_at=at)
    found = model(IDS, MASK, grammar_ids=IDS % 90).logits
    torch.testing.assert_close(found[MASK], stock(IDS, MASK).logits[MASK], atol=1e-5, rtol=0)


def test_a_discriminator_has_no_head_of_ours(tmp_path):
    save_stock("ELECTRA, narrow embeddings", "ForPreTraining", tmp_path)
    assert lacks_mlm_head(*load_model(set_lm.SetForPreTraining, str(tmp_path)))
    with pytest.raises(UserError, match="no head to predict with"):
        saved_head(load_config(str(tmp_path)), "it")


@pytest.mark.parametrize("lost", ["position_embeddings", "layer.1.output.dense", "out_proj"])
def test_a_weight_that_the_checkpoint_lacks_is_not_made_up(lost, tmp_path):
    save_stock("RoBERTa", "ForSequenceClassification", tmp_path)
    weights = {name: one.clone() for name, one in load_file(tmp_path / "model.safetensors").items() if lost not in name}
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="its weights lack"):
        load_trained(set_lm.SetForSequenceClassification, str(tmp_path))
