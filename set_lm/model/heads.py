"""The task heads. Each has the interface and the weight names of the matching BERT class in transformers."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization
from transformers.activations import ACT2FN
from transformers.modeling_outputs import MaskedLMOutput, SequenceClassifierOutput, TokenClassifierOutput
from transformers.utils import ModelOutput, can_return_tuple

from .config import SetConfig
from .encoder import SetModel, SetPreTrainedModel
from .ops import ops
from .tokens import IGNORED, Tokens, unpad

HEADS = ("ForPreTraining", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification")


@dataclass
class PreTrainingOutput(ModelOutput):
    loss: Tensor | None = None
    prediction_logits: Tensor | None = None
    seq_relationship_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


def _mean(losses: Tensor) -> Tensor:
    """The mean, which is zero rather than NaN for a batch without labels."""
    return losses.sum() / max(len(losses), 1)


@torch.compiler.disable  # Inductor fails on a size that is the sum of two others (pytorch#183696)
def _with_cls_indices(rows: Tensor, tokens: Tokens) -> Tensor:
    return torch.cat([rows, tokens.cls_indices])


class VocabularyHead(nn.Module):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        width = config.embedding_width
        norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.transform = nn.ModuleDict({"dense": nn.Linear(config.hidden_size, width), "LayerNorm": norm})
        self.activation = ACT2FN[config.vocabulary_head_act or config.hidden_act]
        self.decoder = nn.Linear(width, config.vocab_size)
        # BERT's checkpoints have the decoder's bias under this name too. We leave the tying to transformers, since it
        # cannot initialize an already tied pair that a checkpoint lacks.
        self.bias = nn.Parameter(torch.zeros(config.vocab_size)) if config.tie_word_embeddings else None

    def transformed(self, hidden: Tensor) -> Tensor:
        """The vectors that the decoder turns into logits."""
        return self.transform["LayerNorm"](self.activation(ops.linear(hidden, self.transform["dense"])))

    def forward(self, hidden: Tensor) -> Tensor:
        return ops.linear(self.transformed(hidden), self.decoder)

    def loss(self, hidden: Tensor, targets: Tensor, smoothing: float = 0.0) -> tuple[Tensor, Tensor]:
        """The summed cross-entropy twice: with label smoothing to train on, and without it to log."""
        return ops.vocabulary_loss(self.transformed(hidden), self.decoder.weight, self.decoder.bias, targets, smoothing)


class _SetWithVocabularyHead(SetPreTrainedModel):
    """In training mode with labels, the vocabulary head runs at the labelled positions only and returns no logits."""

    _tied_weights_keys: ClassVar = {
        "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
        "cls.predictions.decoder.bias": "cls.predictions.bias",
    }
    accepts_loss_kwargs = False  # our loss is a mean, so Trainer must divide it when it accumulates gradients
    stock_auto_class = "AutoModelForMaskedLM"

    def __init__(self, config: SetConfig, predicts_next_sentence: bool) -> None:
        super().__init__(config)
        self.bert = SetModel(config, add_pooling_layer=predicts_next_sentence)
        self.cls: Any = nn.ModuleDict({"predictions": VocabularyHead(config)})
        if predicts_next_sentence:
            self.cls["seq_relationship"] = nn.Linear(config.hidden_size, 2)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, VocabularyHead) and module.bias is not None:
            initialization.zeros_(module.bias)

    def get_output_embeddings(self) -> nn.Module:
        return self.cls.predictions.decoder

    def set_output_embeddings(self, decoder: nn.Linear) -> None:
        self.cls.predictions.decoder = decoder
        if self.config.tie_word_embeddings:
            self.cls.predictions.bias = decoder.bias

    def _predict_tokens(
        self, tokens: Tokens, labels: Tensor | None, options: dict[str, Any]
    ) -> tuple[Tensor | None, Tensor | None, Tensor, dict[str, Any]]:
        """The MLM loss, the padded logits, the hidden states of [CLS], and the layers' outputs if asked for."""
        targets = torch.full_like(tokens.ids, IGNORED) if labels is None else tokens.layout().remove(labels)
        labelled = (targets != IGNORED).nonzero()[:, 0]
        skips_logits = self.training and labels is not None
        rows = labelled if skips_logits else torch.arange(targets.shape[0], device=targets.device)
        hidden, extras = self.bert.encode_for_output(tokens, _with_cls_indices(rows, tokens), options)
        hidden, cls_states = hidden[: rows.shape[0]], hidden[rows.shape[0] :]
        if skips_logits:
            return self.cls.predictions.loss(hidden, targets[rows])[0] / max(len(rows), 1), None, cls_states, extras
        logits, loss = self.cls.predictions(hidden), None
        if labels is not None:
            loss = _mean(functional.cross_entropy(logits[labelled], targets[labelled], reduction="none"))
        return loss, tokens.layout().add(logits), cls_states, extras


class SetForPreTraining(_SetWithVocabularyHead):
    def __init__(self, config: SetConfig) -> None:
        super().__init__(config, predicts_next_sentence=True)

    def next_sentence_logits(self, cls_states: Tensor) -> Tensor:
        return self.cls.seq_relationship(self.bert.pool(cls_states))

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        next_sentence_label: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **options: Any,
    ) -> PreTrainingOutput:
        tags = (grammar_ids, dependency_ids)
        tokens = unpad(input_ids, attention_mask, token_type_ids, position_ids, *tags, inputs_embeds)
        loss, logits, cls_states, extras = self._predict_tokens(tokens, labels, options)
        next_logits = self.next_sentence_logits(cls_states)
        if next_sentence_label is not None:
            next_loss = functional.cross_entropy(next_logits, next_sentence_label.flatten())
            loss = next_loss if loss is None else loss + next_loss
        return PreTrainingOutput(loss, logits, next_logits, **extras)


class SetForMaskedLM(_SetWithVocabularyHead):
    _keys_to_ignore_on_load_unexpected = ("pooler", "seq_relationship")

    def __init__(self, config: SetConfig) -> None:
        super().__init__(config, predicts_next_sentence=False)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **options: Any,
    ) -> MaskedLMOutput:
        tags = (grammar_ids, dependency_ids)
        tokens = unpad(input_ids, attention_mask, token_type_ids, position_ids, *tags, inputs_embeds)
        loss, logits, _, extras = self._predict_tokens(tokens, labels, options)
        return MaskedLMOutput(loss, logits, **extras)


class _SetClassifier(SetPreTrainedModel):
    accepts_loss_kwargs = False

    def _dropped(self, hidden: Tensor) -> Tensor:
        rate = self.config.classifier_dropout
        rate = self.config.hidden_dropout_prob if rate is None else rate
        return ops.dropout(hidden, rate if self.training else 0.0)


class SetForSequenceClassification(_SetClassifier):
    """With `num_labels=1` it is a regression, as in BERT."""

    stock_auto_class = "AutoModelForSequenceClassification"

    def __init__(self, config: SetConfig) -> None:
        super().__init__(config)
        self.bert = SetModel(config, add_pooling_layer=config.pooling == "cls")
        size = config.classifier_hidden_size
        self.pre_classifier = nn.Linear(config.hidden_size, size) if size else None
        self.classifier = nn.Linear(size or config.hidden_size, config.num_labels)
        self.post_init()

    def _pooled_rows(self, tokens: Tokens) -> Tensor | None:
        """The indices of the tokens whose last hidden states are pooled, or `None` for all of them."""
        return tokens.cls_indices if self.config.pooling == "cls" else None

    def _features(self, hidden: Tensor, tokens: Tokens) -> Tensor:
        if self.config.pooling == "cls":
            pooled = self.bert.pool(hidden)
        else:
            means = tokens.means(hidden).float()  # in float16 the epsilon would be zero
            pooled = functional.layer_norm(means, (self.config.hidden_size,), eps=1e-12).to(hidden.dtype)
        return pooled if self.pre_classifier is None else functional.gelu(self.pre_classifier(self._dropped(pooled)))

    def features(self, tokens: Tokens) -> Tensor:
        """The vector that `classifier` reads for each sequence, before its dropout."""
        return self._features(self.bert.encode(tokens, self._pooled_rows(tokens)), tokens)

    def logits(self, tokens: Tokens) -> Tensor:
        return self.classifier(self._dropped(self.features(tokens)))

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """One loss for each example."""
        logits, problem = logits.float(), self.config.problem_type
        if problem == "regression" or (problem is None and self.config.num_labels == 1):
            return functional.mse_loss(logits, labels.view_as(logits).float(), reduction="none").mean(1)
        if problem == "multi_label_classification" or (problem is None and labels.is_floating_point()):
            return functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none").mean(1)
        targets = labels if labels.is_floating_point() else labels.flatten()  # a teacher's probabilities, or classes
        return functional.cross_entropy(logits, targets, reduction="none")

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **options: Any,
    ) -> SequenceClassifierOutput:
        tags = (grammar_ids, dependency_ids)
        tokens = unpad(input_ids, attention_mask, token_type_ids, position_ids, *tags, inputs_embeds)
        hidden, extras = self.bert.encode_for_output(tokens, self._pooled_rows(tokens), options)
        logits, loss = self.classifier(self._dropped(self._features(hidden, tokens))), None
        if labels is not None:
            is_labelled = (labels.reshape(len(logits), -1) != IGNORED).any(1) | labels.is_floating_point()
            loss = _mean(self.losses(logits, labels)[is_labelled])
        return SequenceClassifierOutput(loss, logits, **extras)


class SetForTokenClassification(_SetClassifier):
    _keys_to_ignore_on_load_unexpected = ("pooler",)
    stock_auto_class = "AutoModelForTokenClassification"

    def __init__(self, config: SetConfig) -> None:
        super().__init__(config)
        self.bert = SetModel(config, add_pooling_layer=False)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    def classify(self, hidden: Tensor) -> Tensor:
        return self.classifier(self._dropped(hidden))

    def logits(self, tokens: Tokens, rows: Tensor | None = None) -> Tensor:
        """A row for each token, or for those with the indices `rows`."""
        return self.classify(self.bert.encode(tokens, rows))

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """One loss for each row."""
        return functional.cross_entropy(logits, labels, reduction="none")

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **options: Any,
    ) -> TokenClassifierOutput:
        tags = (grammar_ids, dependency_ids)
        tokens = unpad(input_ids, attention_mask, token_type_ids, position_ids, *tags, inputs_embeds)
        hidden, extras = self.bert.encode_for_output(tokens, None, options)
        logits, loss = self.classify(hidden), None
        if labels is not None:
            targets = tokens.layout().remove(labels)
            loss = _mean(self.losses(logits, targets)[targets != IGNORED])
        return TokenClassifierOutput(loss, tokens.layout().add(logits), **extras)
