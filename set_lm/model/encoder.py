"""The one encoder: BERT with a grammar embedding, computed on real tokens only."""

from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import can_return_tuple

from .config import SetConfig
from .dropout import dropout
from .layers import Layer
from .linear import Linear
from .tokens import Tokens, to_padded, unpad


class Role(Enum):
    """The part of a model that a parameter belongs to."""

    EMBEDDING = auto()
    LAYER = auto()  # of the transformer
    POOLER = auto()
    GRAMMAR = auto()  # a grammar table and its projection, which fine-tuning adds
    HEAD = auto()


class GrammarTable(nn.Embedding):
    """A table of its own for tags or dependency labels."""


class GrammarProjection(Linear):
    """Maps a vector and its tag's, side by side, back to the model's width."""


class SetPreTrainedModel(PreTrainedModel):
    config_class = SetConfig
    base_model_prefix = "bert"
    _keys_to_ignore_on_load_unexpected: tuple[str, ...] = (r"embeddings\.position_ids",)

    def parameter_roles(self) -> dict[str, Role]:
        """What each parameter is for, by its name. A parameter that is tied to another has both names here."""
        encoder = self.base_model
        parts = {
            Role.EMBEDDING: [encoder.embeddings],
            Role.LAYER: [encoder.encoder],
            Role.POOLER: [encoder.pooler],
            Role.GRAMMAR: [encoder.grammar_table, encoder.grammar_projection],
        }
        roles = {
            parameter: role
            for role, modules in parts.items()
            for module in filter(None, modules)
            for parameter in module.parameters()
        }
        return {name: roles.get(one, Role.HEAD) for name, one in self.named_parameters(remove_duplicate=False)}

    def _init_weights(self, module: nn.Module) -> None:
        """New grammar weights start so that the model computes exactly what it did without them."""
        if isinstance(module, GrammarTable) and self.config.grammar_fusion == "add":
            initialization.zeros_(module.weight)
        elif isinstance(module, GrammarProjection):
            # Its tag half is the zero here, and the table is random: were both zero, neither would get a gradient.
            initialization.eye_(module.weight)
            initialization.zeros_(module.bias)
        else:
            super()._init_weights(module)


class Embeddings(nn.Module):
    def __init__(self, config: SetConfig) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(config.vocab_size, config.hidden_size, config.pad_token_id)
        self.position_embeddings = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_type_embeddings = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)


class SetModel(SetPreTrainedModel):
    def __init__(self, config: SetConfig, add_pooling_layer: bool = True) -> None:
        config.check()
        super().__init__(config)
        width, has_table = config.hidden_size, config.grammar_table != "none"
        self.embeddings = Embeddings(config)
        self.encoder: Any = nn.ModuleDict(
            {"layer": nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))}
        )
        self.pooler = nn.ModuleDict({"dense": Linear(width, width)}) if add_pooling_layer else None
        self.grammar_table = GrammarTable(config.grammar_table_size, width) if has_table else None
        is_projected = has_table and config.grammar_fusion == "concat"
        self.grammar_projection = GrammarProjection(2 * width, width) if is_projected else None
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings.word_embeddings

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.embeddings.word_embeddings = value

    def encode(self, tokens: Tokens, wanted: Tensor | None = None, states: list[Tensor] | None = None) -> Tensor:
        """The final (tokens, width) vectors, or just the rows `wanted`. `states` collects the input of each layer."""
        config, embeddings = self.config, self.embeddings
        if tokens.max_seqlen > config.max_position_embeddings:
            limit = config.max_position_embeddings
            raise ValueError(f"The input has {tokens.max_seqlen} tokens and the model takes {limit}; truncate it.")
        if config.grammar == "none":
            hidden = embeddings.word_embeddings(tokens.ids)
        else:  # one lookup, so that backward fills one gradient of the whole matrix and not two
            hidden = embeddings.word_embeddings(torch.stack([tokens.ids, self._tags(tokens, "pos")])).sum(0)
        hidden = self._fuse("input", hidden, tokens, None) + embeddings.token_type_embeddings(tokens.segments)
        hidden = embeddings.LayerNorm(hidden + embeddings.position_embeddings(tokens.positions))
        hidden = dropout(hidden, config.hidden_dropout_prob, self.training)
        for number, layer in enumerate(self.encoder["layer"], start=1):
            if states is not None:
                states.append(hidden)
            hidden = layer(hidden, tokens, wanted if number == config.num_hidden_layers else None)
        return self._fuse("output", hidden, tokens, wanted)

    def pool(self, firsts: Tensor) -> Tensor:
        assert self.pooler is not None
        return self.pooler["dense"](firsts).tanh()

    def _tags(self, tokens: Tokens, kind: str) -> Tensor:
        tags, name = (tokens.grammar, "grammar_ids") if kind == "pos" else (tokens.dependencies, "dependency_ids")
        if tags is None:
            raise ValueError(f"This model needs {name}. Tokenize with its SetTokenizer and pass the whole output.")
        # A masked word's tag gives the word away, so it is hidden whoever did the masking.
        return tags.masked_fill(tokens.ids == self.config.mask_token_id, self.config.mask_grammar_id)

    def _fuse(self, place: str, hidden: Tensor, tokens: Tokens, wanted: Tensor | None) -> Tensor:
        if self.grammar_table is None or self.config.grammar_at != place:
            return hidden
        tags = self._tags(tokens, self.config.grammar_table)
        features = self.grammar_table(tags if wanted is None else tags[wanted])
        if self.grammar_projection is None:
            return hidden + features
        return self.grammar_projection(torch.cat([hidden, features], dim=1))

    def encode_padded(
        self, tokens: Tokens, slots: Tensor, shape: torch.Size, wanted: Tensor | None, options: dict[str, Any]
    ) -> tuple[Tensor, tuple[Tensor, ...] | None]:
        """`encode` for the `forward` methods: also every layer's padded output, if `options` or the config asks."""
        for name in ("inputs_embeds", "output_attentions", "encoder_hidden_states"):
            if options.get(name) is not None and options[name] is not False:
                raise ValueError(f"SET models do not support {name}.")
        if not options.get("output_hidden_states", self.config.output_hidden_states):
            return self.encode(tokens, wanted), None
        states: list[Tensor] = []
        hidden = self.encode(tokens, None, states)
        padded = tuple(to_padded(state, slots, shape) for state in (*states, hidden))
        return hidden if wanted is None else hidden[wanted], padded

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        grammar_ids: Tensor | None = None,
        dependency_ids: Tensor | None = None,
        **options: Any,
    ) -> BaseModelOutputWithPooling:
        tokens, slots = unpad(input_ids, attention_mask, token_type_ids, position_ids, grammar_ids, dependency_ids)
        hidden, states = self.encode_padded(tokens, slots, input_ids.shape, None, options)
        return BaseModelOutputWithPooling(
            last_hidden_state=to_padded(hidden, slots, input_ids.shape),
            pooler_output=None if self.pooler is None else self.pool(hidden[tokens.firsts]),
            hidden_states=states,
        )
