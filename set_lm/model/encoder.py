"""SET's encoder: BERT, with the embedding of each token's part-of-speech tag added to its input.

The paper is Ameri et al., "Impact of Grammar on Language Model Comprehension". Padding is removed first, so the hidden
states here have the shape (tokens, width).
"""

from enum import Enum, auto
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel, initialization
from transformers.activations import ACT2FN
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import can_return_tuple

from .config import SetConfig
from .families import FAMILY_KINDS
from .family_weights import read_family_weights
from .layers import Layer
from .ops import ops
from .tokens import Tokens, unpad

_HUB_OPTIONS = ("cache_dir", "force_download", "proxies", "local_files_only", "token", "revision", "subfolder")
_FILE_OPTIONS = ("use_safetensors", "variant", "weights_only", "ignore_mismatched_sizes", "dtype")


class Role(Enum):
    """What a parameter is for. Training chooses its optimizer and its learning rate by this."""

    EMBEDDING = auto()
    LAYER = auto()  # the transformer layers
    POOLER = auto()
    GRAMMAR = auto()  # a grammar table and its projection, which fine-tuning adds
    HEAD = auto()


class LayerOutputs(NamedTuple):
    """Lists that collect each layer's hidden states and attention weights. `None` means that nobody asked for them."""

    hidden_states: list[Tensor] | None = None
    attentions: list[Tensor] | None = None


class SetPreTrainedModel(PreTrainedModel):
    config_class = SetConfig
    base_model_prefix = "bert"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _keys_to_ignore_on_load_unexpected: tuple[str, ...] = (r"embeddings\.position_ids",)
    stock_auto_class = "AutoModel"  # it reads the same head from a checkpoint of BERT's family

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *arguments: Any, **options: Any) -> Any:
        """As in transformers. A DistilBERT, RoBERTa or ELECTRA checkpoint is converted while it is loaded."""
        name = pretrained_model_name_or_path
        hub_options = {key: options[key] for key in _HUB_OPTIONS if key in options}
        if (
            name is None
            or PreTrainedConfig.get_config_dict(name, **hub_options)[0].get("model_type") not in FAMILY_KINDS
        ):
            return super().from_pretrained(name, *arguments, **options)
        file_options = {key: options[key] for key in _FILE_OPTIONS if key in options}
        weights = read_family_weights(getattr(transformers, cls.stock_auto_class), name, **hub_options, **file_options)
        if not isinstance(config := options.pop("config", None), PreTrainedConfig):
            config, options = SetConfig.from_pretrained(config or name, return_unused_kwargs=True, **options)
        return super().from_pretrained(None, *arguments, config=config, state_dict=weights, **options)

    def parameter_roles(self) -> dict[str, Role]:
        """What each parameter is for, by its name. A parameter that is tied to another has both names here."""
        encoder = self.base_model
        modules_by_role = {
            Role.EMBEDDING: [encoder.embeddings, encoder.embeddings_project],
            Role.LAYER: [encoder.encoder],
            Role.POOLER: [encoder.pooler],
            Role.GRAMMAR: [encoder.grammar_table, encoder.grammar_projection],
        }
        roles = {
            parameter: role
            for role, modules in modules_by_role.items()
            for module in filter(None, modules)
            for parameter in module.parameters()
        }
        return {name: roles.get(one, Role.HEAD) for name, one in self.named_parameters(remove_duplicate=False)}

    def _init_weights(self, module: Any) -> None:
        """New grammar weights start so that the model computes exactly what it did without them."""
        if module is self.base_model.grammar_table and self.config.grammar_fusion == "add":
            initialization.zeros_(module.weight)
        elif module is self.base_model.grammar_projection:
            # The projection starts as [identity, 0], so the tags have no effect yet. The table must then be random, or
            # neither would get a gradient.
            initialization.eye_(module.weight)
            initialization.zeros_(module.bias)
        else:
            super()._init_weights(module)


class Embeddings(nn.Module):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        width = config.embedding_width
        self.word_embeddings = nn.Embedding(config.vocab_size, width, config.pad_token_id)
        self.position_embeddings = nn.Embedding(config.max_position_embeddings, width)
        self.token_type_embeddings = nn.Embedding(config.type_vocab_size, width)
        self.LayerNorm = nn.LayerNorm(width, config.layer_norm_eps)


class SetModel(SetPreTrainedModel):
    def __init__(self, config: SetConfig, add_pooling_layer: bool = True) -> None:
        config.check()
        super().__init__(config)
        width, has_table = config.hidden_size, config.grammar_table != "none"
        self.embeddings = Embeddings(config)
        self.embeddings_project = nn.Linear(config.embedding_size, width) if config.embedding_size else None
        self.encoder: Any = nn.ModuleDict(
            {"layer": nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))}
        )
        self.pooler = nn.ModuleDict({"dense": nn.Linear(width, width)}) if add_pooling_layer else None
        self.pooler_activation = ACT2FN[config.pooler_act]
        table_width = config.embedding_width if config.grammar_at == "input" else width
        self.grammar_table = nn.Embedding(config.grammar_table_size, table_width) if has_table else None
        is_projected = has_table and config.grammar_fusion == "concat"
        self.grammar_projection = nn.Linear(2 * table_width, table_width) if is_projected else None
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings.word_embeddings

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.embeddings.word_embeddings = value

    def embed(self, tokens: Tokens) -> Tensor:
        """The sum of each token's word, grammar, segment and position embeddings."""
        config, tables = self.config, self.embeddings
        # SET keeps the tags' vectors in unused rows of the word embeddings.
        tags = None if config.grammar == "none" else self._tags(tokens, "pos")
        if tokens.embeddings is not None:
            hidden = tokens.embeddings if tags is None else tokens.embeddings + tables.word_embeddings(tags)
        elif tags is None:
            hidden = tables.word_embeddings(tokens.ids)
        else:  # each lookup makes the backward pass allocate a gradient of the whole matrix, so we use only one
            hidden = tables.word_embeddings(torch.stack([tokens.ids, tags])).sum(0)
        hidden = self._with_grammar_table("input", hidden, tokens, None) + tables.token_type_embeddings(tokens.segments)
        hidden = tables.LayerNorm(hidden + tables.position_embeddings(tokens.positions))
        hidden = ops.dropout(hidden, config.hidden_dropout_prob if self.training else 0.0)
        return hidden if self.embeddings_project is None else ops.linear(hidden, self.embeddings_project)

    def encode(self, tokens: Tokens, rows: Tensor | None = None, outputs: LayerOutputs = LayerOutputs()) -> Tensor:  # noqa: B008
        """The last hidden state of each token, or of those with the indices `rows`, which saves the last layer work."""
        if tokens.max_seqlen > (limit := self.config.max_position_embeddings):
            raise ValueError(f"The input has {tokens.max_seqlen} tokens and the model takes {limit}; truncate it.")
        hidden, layers = self.embed(tokens), self.encoder["layer"]
        for number, layer in enumerate(layers, start=1):
            if outputs.hidden_states is not None:
                outputs.hidden_states.append(hidden)
            hidden, weights = layer(
                hidden, tokens, rows if number == len(layers) else None, outputs.attentions is not None
            )
            if outputs.attentions is not None:
                outputs.attentions.append(weights)
        return self._with_grammar_table("output", hidden, tokens, rows)

    def pool(self, cls_states: Tensor) -> Tensor:
        """BERT's pooler, applied to the hidden state of each sequence's [CLS] token."""
        assert self.pooler is not None
        return self.pooler_activation(self.pooler["dense"](cls_states))

    def _tags(self, tokens: Tokens, kind: str) -> Tensor:
        tags, name = (tokens.grammar, "grammar_ids") if kind == "pos" else (tokens.dependencies, "dependency_ids")
        if tags is None:
            raise ValueError(f"This model needs {name}. Tokenize with its SetTokenizer and pass the whole output.")
        if self.config.mask_token_id is None:
            return tags
        # A masked word's tag would give the word away, so the model hides it even if the caller has not.
        return tags.masked_fill(tokens.ids == self.config.mask_token_id, self.config.mask_grammar_id)

    def _with_grammar_table(self, place: str, hidden: Tensor, tokens: Tokens, rows: Tensor | None) -> Tensor:
        """Add or concatenate each token's row of the grammar table, if the model has one at this `place`."""
        if self.grammar_table is None or self.config.grammar_at != place:
            return hidden
        tags = self._tags(tokens, self.config.grammar_table)
        features = self.grammar_table(tags if rows is None else tags[rows])
        if self.grammar_projection is None:
            return hidden + features
        return ops.linear(torch.cat([hidden, features], dim=1), self.grammar_projection)

    def encode_for_output(
        self, tokens: Tokens, rows: Tensor | None, options: dict[str, Any]
    ) -> tuple[Tensor, dict[str, tuple[Tensor, ...]]]:
        """The result of `encode`, plus `hidden_states` and `attentions` if `options` or the config ask for them."""
        if options.get("encoder_hidden_states") is not None:
            raise ValueError("SET models have no cross-attention, so they take no encoder_hidden_states.")
        names = ("output_hidden_states", "output_attentions")
        asked = (getattr(self.config, name) if options.get(name) is None else options[name] for name in names)
        states, attentions = outputs = LayerOutputs(*([] if is_asked else None for is_asked in asked))
        hidden = self.encode(tokens, rows if states is None else None, outputs)
        extras = {} if attentions is None else {"attentions": tuple(attentions)}
        if states is None:
            return hidden, extras
        extras["hidden_states"] = tuple(map(tokens.layout().add, [*states, hidden]))
        return hidden if rows is None else hidden[rows], extras

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **options: Any,
    ) -> BaseModelOutputWithPooling:
        tags = (grammar_ids, dependency_ids)
        tokens = unpad(input_ids, attention_mask, token_type_ids, position_ids, *tags, inputs_embeds)
        hidden, extras = self.encode_for_output(tokens, None, options)
        pooled = None if self.pooler is None else self.pool(hidden[tokens.cls_indices])
        return BaseModelOutputWithPooling(tokens.layout().add(hidden), pooled, **extras)
