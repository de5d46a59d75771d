"""The processes in which simulated tests run. Each starts before it has imported torch or Triton."""

import os

from .launch import simulate


def _interpret_triton():
    """Triton's interpreter holds bfloat16 as 16-bit integers, so it must be taught to round and multiply them."""
    os.environ["TRITON_INTERPRET"] = "1"
    import torch
    from triton import language
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    cast, dot = InterpreterBuilder.cast_impl, InterpreterBuilder.create_dot

    def rounding_cast(builder, source, dtype):
        if dtype.scalar != language.bfloat16:
            return cast(builder, source, dtype)
        return TensorHandle(torch.tensor(source.data).bfloat16().view(torch.uint16).numpy(), dtype.scalar)

    def widening_dot(builder, left, right, *others):
        return dot(builder, *(cast(builder, part, language.float32) for part in (left, right)), *others)

    InterpreterBuilder.cast_impl, InterpreterBuilder.create_dot = rounding_cast, widening_dot


def start(kind):
    {"card": simulate, "interpreter": _interpret_triton, "compiler": lambda: None}[kind]()


def run_test(test, arguments, environment):
    import torch

    os.environ.update(environment)
    torch.manual_seed(0)
    test(**arguments)
