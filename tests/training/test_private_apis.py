"""The private names of torch that training and the kernels use."""

from pkgutil import resolve_name

import pytest
import torch


@pytest.mark.parametrize(
    "name",
    [
        *(f"torch:_foreach_{operation}" for operation in ("add_", "lerp", "lerp_", "mul_", "sub_")),
        "torch.utils._pytree:tree_flatten",
        "torch.utils._pytree:tree_map_only",
        "torch._dynamo.config:specialize_float",
        "torch.fx.experimental._config:use_duck_shape",
        "torch._inductor:list_options",
    ],
)
def test_torch_still_has(name):
    try:
        resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(f"torch {torch.__version__} no longer has {name}, which set_lm/training uses.")


def test_a_module_still_lists_its_hooks_where_the_kernels_look():
    layer = torch.nn.Linear(1, 1)
    layer.register_forward_hook(print)
    layer.register_forward_pre_hook(print)
    for name in ("_forward_hooks", "_forward_pre_hooks"):
        assert getattr(layer, name, None), f"torch no longer fills Module.{name}; update set_lm/kernels/dispatch.py."


def test_flash_attention_still_takes_our_arguments_in_our_order():
    names = [argument.name for argument in torch.ops.aten._flash_attention_forward.default._schema.arguments]
    expected = ["query", "key", "value", "cum_seq_q", "cum_seq_k", "max_q", "max_k", "dropout_p", "is_causal"]
    assert names[:9] == expected, "Update flash_attention in set_lm/kernels/dispatch.py."
