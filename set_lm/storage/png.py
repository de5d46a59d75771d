"""A matplotlib figure as the bytes of a PNG file."""

import io
import warnings
from typing import Any


def png_bytes(figure: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a user's label may be in any script
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
