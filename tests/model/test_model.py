import itertools

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import set_lm
from set_lm import SetConfig, SetForMaskedLM, SetForPreTraining, SetForSequenceClassification, SetModel
from set_lm.model.encoder import Role
from set_lm.text.tags import MASK_TAG_ID

SHAPE = {
    "vocab_size": 200,
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
}
SHAPE |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "initializer_range": 0.1}
MASK = torch.arange(40) < torch.tensor([40, 3, 17, 25, 31, 38])[:, None]


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    ids, segments = torch.randint(104, 200, MASK.shape), torch.randint(2, MASK.shape)
    return {"input_ids": ids, "attention_mask": MASK.long(), "token_type_ids": segments}


@pytest.fixture
def tagged(inputs):
    return {**inputs, "grammar_ids": torch.randint(50, 96, MASK.shape)}


def bert_and_set(head, folder, **settings):
    bert = getattr(transformers, f"Bert{head}")(transformers.BertConfig(**SHAPE, **settings))
    bert.save_pretrained(folder)
    ours, report = getattr(set_lm, f"Set{head}").from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    return bert.train(), ours.train()


def assert_same_gradients(bert, ours):
    theirs = dict(bert.named_parameters())
    assert theirs.keys() == dict(ours.named_parameters()).keys()
    for name, parameter in ours.named_parameters():
        torch.testing.assert_close(parameter.grad, theirs[name].grad, atol=1e-5, rtol=1e-5, msg=name)


def test_without_grammar_it_is_bert(inputs, tmp_path):
    models = bert_and_set("Model", tmp_path)
    theirs, ours = (model(**inputs, output_hidden_states=True) for model in models)
    for mine, expected in zip(ours.hidden_states, theirs.hidden_states, strict=True):
        torch.testing.assert_close(mine[MASK], expected[MASK], atol=1e-5, rtol=0)
    torch.testing.assert_close(ours.pooler_output, theirs.pooler_output, atol=1e-5, rtol=0)
    direction = torch.randn(int(MASK.sum()), 48)
    for output in (theirs, ours):
        ((output.last_hidden_state[MASK] * direction).mean() + output.pooler_output.mean()).backward()
    assert_same_gradients(*models)


def some_of(labels):
    return labels.where(MASK & (torch.rand(MASK.shape) < 0.3), -100)


@pytest.mark.parametrize(
    ("head", "classes", "make_labels"),
    [
        ("ForMaskedLM", 2, lambda: {"labels": some_of(torch.randint(200, MASK.shape))}),
        (
            "ForPreTraining",
            2,
            lambda: {"labels": some_of(torch.randint(200, MASK.shape)), "next_sentence_label": torch.randint(2, (6,))},
        ),
        ("ForSequenceClassification", 3, lambda: {"labels": torch.tensor([0, 2, -100, 1, 1, 0])}),
        ("ForSequenceClassification", 1, lambda: {"labels": torch.rand(6)}),
        ("ForSequenceClassification", 3, lambda: {"labels": torch.rand(6, 3).round()}),
        ("ForTokenClassification", 5, lambda: {"labels": some_of(torch.randint(5, MASK.shape))}),
    ],
)
def test_each_head_has_berts_loss_gradients_and_logits(head, classes, make_labels, inputs, tmp_path):
    models, labels = bert_and_set(head, tmp_path, num_labels=classes), make_labels()
    theirs, ours = (model(**inputs, **labels).loss for model in models)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    (theirs + ours).backward()
    assert_same_gradients(*models)
    theirs, ours = (model.eval()(**inputs, **labels)[1] for model in models)
    real = MASK if ours.dim() == 3 else ...
    torch.testing.assert_close(ours[real], theirs[real], atol=1e-5, rtol=0)


def test_the_four_embeddings_are_summed(tagged, tmp_path):
    bert, _ = bert_and_set("Model", tmp_path)
    ours = SetModel.from_pretrained(tmp_path, grammar="pos")
    table = bert.get_input_embeddings()
    summed = table(tagged["input_ids"]) + table(tagged["grammar_ids"])
    expected = bert(inputs_embeds=summed, attention_mask=MASK, token_type_ids=tagged["token_type_ids"])[0]
    torch.testing.assert_close(ours(**tagged)[0][MASK], expected[MASK], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("fusion", "at"), list(itertools.product(["add", "concat"], ["input", "output"])))
def test_a_new_grammar_table_changes_nothing_at_first_but_can_learn(fusion, at, tagged, tmp_path):
    _, base = bert_and_set("ForSequenceClassification", tmp_path)
    variant = {"grammar_table": "pos", "grammar_fusion": fusion, "grammar_at": at}
    model = SetForSequenceClassification.from_pretrained(tmp_path, **variant)
    torch.testing.assert_close(model(**tagged).logits, base(**tagged).logits, atol=1e-6, rtol=0)
    model(**tagged, labels=torch.ones(6).long()).loss.backward()
    torch.optim.SGD(model.parameters(), lr=1.0).step()
    other_tags = {**tagged, "grammar_ids": tagged["grammar_ids"].flip(0)}
    assert not torch.equal(model(**tagged).logits, model(**other_tags).logits)


def test_an_example_does_not_depend_on_its_batch_mates(tagged):
    model = SetModel(SetConfig(**SHAPE))
    together = model(**tagged).last_hidden_state
    for row, length in enumerate(MASK.sum(1)):
        alone = model(**{name: value[row : row + 1, :length] for name, value in tagged.items()}).last_hidden_state
        torch.testing.assert_close(alone[0], together[row, :length], atol=1e-5, rtol=0)


def test_padding_and_unlabelled_positions_cost_no_matmuls(tagged):
    model = SetForMaskedLM(SetConfig(**SHAPE)).train()

    def operations(padding, labelled):
        batch = {name: torch.nn.functional.pad(value, (0, padding)) for name, value in tagged.items()}
        labels = torch.full_like(batch["input_ids"], -100)
        labels[0, :labelled] = 5
        with FlopCounterMode(display=False) as counter:
            model(**batch, labels=labels)
        return counter.get_total_flops()

    assert operations(0, 4) == operations(100, 4)
    # Each further label costs the end of the last layer, the head's transform, and the vocabulary with its gradients.
    assert operations(0, 5) - operations(0, 4) == 2 * 48 * (48 + 2 * 96 + 48 + 3 * 200)


def test_a_tag_at_a_mask_is_ignored(tagged):
    model = SetModel(SetConfig(**SHAPE))
    assert model.config.mask_grammar_id == MASK_TAG_ID
    tagged["input_ids"][:, 1] = model.config.mask_token_id
    before = model(**tagged).last_hidden_state
    tagged["grammar_ids"][:, 1] = 51
    assert torch.equal(model(**tagged).last_hidden_state, before)


def test_a_batch_without_labels_has_zero_loss(tagged):
    assert SetForMaskedLM(SetConfig(**SHAPE))(**tagged, labels=torch.full(MASK.shape, -100)).loss == 0


def test_misuse_is_loud(inputs, tagged, tmp_path):
    model = SetModel(SetConfig(**SHAPE, max_position_embeddings=40))
    with pytest.raises(ValueError, match="needs grammar_ids"):
        model(**inputs)
    with pytest.raises(ValueError, match="grammar_ids has shape"):
        model(**inputs, grammar_ids=tagged["grammar_ids"][:, :5])
    with pytest.raises(ValueError, match="has 80 tokens and the model takes 40"):
        model(**{name: value.repeat(1, 2) for name, value in tagged.items()})
    model.save_pretrained(tmp_path)
    with pytest.raises(KeyError, match="set-lm's classes"):
        transformers.BertModel.from_pretrained(tmp_path)
    transformers.MPNetConfig().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="mpnet checkpoint is neither"):
        SetModel.from_pretrained(tmp_path)


def test_saving_and_loading_loses_nothing(tagged, tmp_path):
    model = SetForPreTraining(SetConfig(**SHAPE)).eval()
    torch.nn.init.normal_(model.cls.predictions.bias)
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path)
    assert torch.equal(loaded(**tagged).logits, model(**tagged).prediction_logits)
    assert loaded.get_output_embeddings().weight is loaded.get_input_embeddings().weight


def test_the_default_shape_has_the_papers_size():
    assert SetForPreTraining(SetConfig()).num_parameters() / 1e6 == pytest.approx(6.05, abs=0.005)


@pytest.mark.parametrize("mask", [MASK, MASK.flip(1)], ids=["padded on the right", "padded on the left"])
def test_embeddings_go_in_and_attention_weights_come_out_as_in_bert(inputs, tmp_path, mask):
    bert_and_set("Model", tmp_path)
    models = [
        kind.from_pretrained(tmp_path, attn_implementation="eager") for kind in (transformers.BertModel, SetModel)
    ]
    vectors = [torch.randn(6, 40, 48, generator=torch.Generator().manual_seed(0)).requires_grad_() for _ in models]
    theirs, ours = (
        model(inputs_embeds=given, attention_mask=mask, output_attentions=True)
        for model, given in zip(models, vectors, strict=True)
    )
    torch.testing.assert_close(ours[0][mask], theirs[0][mask], atol=1e-5, rtol=0)
    for mine, expected in zip(ours.attentions, theirs.attentions, strict=True):
        torch.testing.assert_close(mine.transpose(1, 2)[mask], expected.transpose(1, 2)[mask], atol=1e-5, rtol=0)
    (ours[0][mask][:, 0].sum() + theirs[0][mask][:, 0].sum()).backward()
    torch.testing.assert_close(vectors[1].grad, vectors[0].grad, atol=1e-5, rtol=1e-4)


def test_given_embeddings_still_get_their_tags(tagged):
    model = SetForSequenceClassification(SetConfig(**SHAPE))
    expected, vectors = model(**tagged).logits, model.get_input_embeddings()(tagged.pop("input_ids"))
    torch.testing.assert_close(model(**tagged, inputs_embeds=vectors).logits, expected)
    with pytest.raises(ValueError, match="exactly one of"):
        model(**tagged)


def test_gradient_checkpointing_computes_the_layers_again_with_the_same_dropout(tagged, tmp_path):
    SetForMaskedLM(SetConfig(**SHAPE | {"hidden_dropout_prob": 0.1})).save_pretrained(tmp_path)
    models = [SetForMaskedLM.from_pretrained(tmp_path, attn_implementation="sdpa").train() for _ in range(2)]
    models[1].gradient_checkpointing_enable()
    labels, calls = some_of(tagged["input_ids"]), []
    for model in models:
        model.bert.encoder["layer"][0].attention["self"].register_forward_hook(lambda *_, m=model: calls.append(m))
        torch.manual_seed(0)
        model(**tagged, labels=labels).loss.backward()
    assert calls == [models[0], models[1], models[1]]
    assert_same_gradients(*models)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_dynamic_quantization_converts_every_linear_layer(tagged):
    model = SetForSequenceClassification(SetConfig(**SHAPE, grammar_table="pos", grammar_fusion="concat")).eval()
    quantized = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    assert not any(isinstance(module, torch.nn.Linear) for module in quantized.modules())
    with torch.no_grad():
        assert 0 < (quantized(**tagged).logits - model(**tagged).logits).abs().max() < 0.1


def test_the_model_knows_what_its_parameters_are():
    model = SetForPreTraining(SetConfig(**SHAPE, grammar_table="pos"))
    roles = model.parameter_roles()
    assert roles["cls.predictions.decoder.weight"] is roles["bert.embeddings.LayerNorm.bias"] is Role.EMBEDDING
    assert roles["bert.encoder.layer.1.output.dense.weight"] is Role.LAYER
    assert roles["bert.grammar_table.weight"] is Role.GRAMMAR and roles["bert.pooler.dense.bias"] is Role.POOLER
    assert roles["cls.seq_relationship.weight"] is Role.HEAD
