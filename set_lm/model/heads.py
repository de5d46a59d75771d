"""The task heads, with the interfaces and weight names of their BERT namesakes."""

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
from .dropout import dropout
from .encoder import SetModel, SetPreTrainedModel
from .linear import Linear
from .tokens import IGNORED, Tokens, to_padded, unpad
from .vocabulary_loss import vocabulary_loss

TASKS = ("ForPreTraining", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification")


@dataclass
class PreTrainingOutput(ModelOutput):
    loss: Tensor | None = None
    prediction_logits: Tensor | None = None
    seq_relationship_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


def _mean(losses: Tensor) -> Tensor:
    """Zero, not NaN, for a batch without labels."""
    return losses.sum() / max(len(losses), 1)


class VocabularyHead(nn.Module):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        width = config.hidden_size
        norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.transform = nn.ModuleDict({"dense": Linear(width, width), "LayerNorm": norm})
        self.activation = ACT2FN[config.hidden_act]
        self.decoder = Linear(width, config.vocab_size)
        # BERT's second name for the decoder's bias. transformers ties them; if we did, a missing pair would break.
        self.bias = nn.Parameter(torch.zeros(config.vocab_size)) if config.tie_word_embeddings else None

    def transformed(self, hidden: Tensor) -> Tensor:
        return self.transform["LayerNorm"](self.activation(self.transform["dense"](hidden)))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.decoder(self.transformed(hidden))

    def loss(self, hidden: Tensor, targets: Tensor, smoothing: float = 0.0) -> tuple[Tensor, Tensor]:
        """As `vocabulary_loss` gives it."""
        return vocabulary_loss(self.transformed(hidden), self.decoder.weight, self.decoder.bias, targets, smoothing)


class _SetWithVocabularyHead(SetPreTrainedModel):
    """In training mode with labels, the vocabulary head runs at the labelled positions only and returns no logits."""

    _tied_weights_keys: ClassVar = {
        "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
        "cls.predictions.decoder.bias": "cls.predictions.bias",
    }
    accepts_loss_kwargs = False  # Trainer then scales our mean loss for accumulation

    def __init__(self, config: SetConfig, predicts_next_sentence: bool) -> None:
        super().__init__(config)
        self.bert = SetModel(config, add_pooling_layer=predicts_next_sentence)
        self.cls: Any = nn.ModuleDict({"predictions": VocabularyHead(config)})
        if predicts_next_sentence:
            self.cls["seq_relationship"] = Linear(config.hidden_size, 2)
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
        self, tokens: Tokens, slots: Tensor, shape: torch.Size, labels: Tensor | None, options: dict[str, Any]
    ) -> tuple[Tensor | None, Tensor | None, Tensor, tuple[Tensor, ...] | None]:
        """The MLM loss, the padded logits, each sequence's first vector, and the hidden states."""
        targets = slots.new_full(slots.shape, IGNORED) if labels is None else labels.flatten()[slots]
        labelled = (targets != IGNORED).nonzero()[:, 0]
        is_sparse = self.training and labels is not None
        rows = labelled if is_sparse else torch.arange(slots.shape[0], device=slots.device)
        hidden, states = self.bert.encode_padded(tokens, slots, shape, torch.cat([rows, tokens.firsts]), options)
        hidden, firsts = hidden[: rows.shape[0]], hidden[rows.shape[0] :]
        if is_sparse:
            return self.cls.predictions.loss(hidden, targets[rows])[0] / max(len(rows), 1), None, firsts, states
        logits, loss = self.cls.predictions(hidden), None
        if labels is not None:
            loss = _mean(functional.cross_entropy(logits[labelled], targets[labelled], reduction="none"))
        return loss, to_padded(logits, slots, shape), firsts, states


class SetForPreTraining(_SetWithVocabularyHead):
    def __init__(self, config: SetConfig) -> None:
        super().__init__(config, predicts_next_sentence=True)

    def next_sentence_logits(self, firsts: Tensor) -> Tensor:
        return self.cls.seq_relationship(self.bert.pool(firsts))

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        next_sentence_label: Tensor | None = None,
        **options: Any,
    ) -> PreTrainingOutput:
        tokens, slots = unpad(input_ids, attention_mask, token_type_ids, position_ids, grammar_ids, dependency_ids)
        loss, logits, firsts, states = self._predict_tokens(tokens, slots, input_ids.shape, labels, options)
        next_logits = self.next_sentence_logits(firsts)
        if next_sentence_label is not None:
            next_loss = functional.cross_entropy(next_logits, next_sentence_label.flatten())
            loss = next_loss if loss is None else loss + next_loss
        return PreTrainingOutput(loss, logits, next_logits, states)


class SetForMaskedLM(_SetWithVocabularyHead):
    _keys_to_ignore_on_load_unexpected = ("pooler", "seq_relationship")

    def __init__(self, config: SetConfig) -> None:
        super().__init__(config, predicts_next_sentence=False)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **options: Any,
    ) -> MaskedLMOutput:
        tokens, slots = unpad(input_ids, attention_mask, token_type_ids, position_ids, grammar_ids, dependency_ids)
        loss, logits, _, states = self._predict_tokens(tokens, slots, input_ids.shape, labels, options)
        return MaskedLMOutput(loss, logits, states)


class _SetClassifier(SetPreTrainedModel):
    accepts_loss_kwargs = False

    def _dropped(self, hidden: Tensor) -> Tensor:
        rate = self.config.classifier_dropout
        return dropout(hidden, self.config.hidden_dropout_prob if rate is None else rate, self.training)


class SetForSequenceClassification(_SetClassifier):
    """One label means regression."""

    def __init__(self, config: SetConfig) -> None:
        super().__init__(config)
        self.bert = SetModel(config)
        size = config.classifier_hidden_size
        self.pre_classifier = Linear(config.hidden_size, size) if size else None
        self.classifier = Linear(size or config.hidden_size, config.num_labels)
        self.post_init()

    def classify(self, firsts: Tensor) -> Tensor:
        hidden = self.bert.pool(firsts)
        if self.pre_classifier is not None:
            hidden = functional.gelu(self.pre_classifier(self._dropped(hidden)))
        return self.classifier(self._dropped(hidden))

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """One loss for each example."""
        logits, problem = logits.float(), self.config.problem_type
        if problem == "regression" or (problem is None and self.config.num_labels == 1):
            return functional.mse_loss(logits, labels.view_as(logits).float(), reduction="none").mean(1)
        if problem == "multi_label_classification" or (problem is None and labels.is_floating_point()):
            return functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none").mean(1)
        return functional.cross_entropy(logits, labels.flatten(), reduction="none")

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **options: Any,
    ) -> SequenceClassifierOutput:
        tokens, slots = unpad(input_ids, attention_mask, token_type_ids, position_ids, grammar_ids, dependency_ids)
        firsts, states = self.bert.encode_padded(tokens, slots, input_ids.shape, tokens.firsts, options)
        logits, loss = self.classify(firsts), None
        if labels is not None:
            is_labelled = (labels.reshape(len(logits), -1) != IGNORED).any(1) | labels.is_floating_point()
            loss = _mean(self.losses(logits, labels)[is_labelled])
        return SequenceClassifierOutput(loss, logits, states)


class SetForTokenClassification(_SetClassifier):
    _keys_to_ignore_on_load_unexpected = ("pooler",)

    def __init__(self, config: SetConfig) -> None:
        super().__init__(config)
        self.bert = SetModel(config, add_pooling_layer=False)
        self.classifier = Linear(config.hidden_size, config.num_labels)
        self.post_init()

    def classify(self, hidden: Tensor) -> Tensor:
        return self.classifier(self._dropped(hidden))

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        labels: Tensor | None = None,
        **options: Any,
    ) -> TokenClassifierOutput:
        tokens, slots = unpad(input_ids, attention_mask, token_type_ids, position_ids, grammar_ids, dependency_ids)
        hidden, states = self.bert.encode_padded(tokens, slots, input_ids.shape, None, options)
        logits, loss = self.classify(hidden), None
        if labels is not None:
            targets = labels.flatten()[slots]
            loss = _mean(functional.cross_entropy(logits, targets, reduction="none")[targets != IGNORED])
        return TokenClassifierOutput(loss, to_padded(logits, slots, input_ids.shape), states)
