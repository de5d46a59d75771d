"""The NVIDIA cards of this machine, and the build of torch that suits them.

This file imports only the standard library, because `scripts/setup` runs it before anything is installed.
"""

import os
import subprocess
from typing import NamedTuple

# Each CUDA build of torch, best first: the oldest driver that runs it, and the compute capabilities that it has
# kernels for.
_BUILDS = {"cu132": (580, 7.5, 12.9), "cu126": (525, 5.0, 9.0), "cu129": (570, 7.5, 12.9)}


class Card(NamedTuple):
    name: str
    driver: str
    capability: float | None  # drivers before 510 do not report it

    def __str__(self) -> str:
        return f"{self.name} (driver {self.driver})"


class DriverError(Exception):
    """There is a card, but its driver does not answer."""


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    except OSError:
        return []
    except subprocess.TimeoutExpired as error:
        raise DriverError("nvidia-smi gave no answer for a minute") from error
    if "version mismatch" in result.stdout:  # the driver was upgraded, and the machine was not restarted
        raise DriverError(f"nvidia-smi says: {result.stdout.splitlines()[0]}")
    return [] if result.returncode else [line.split(", ") for line in result.stdout.splitlines() if ", " in line]


def installed_cards() -> list[Card]:
    cards = [
        Card(name, driver, float(capability))
        for name, driver, capability in _query("name,driver_version,compute_cap")
        if capability[0].isdigit()
    ]
    return cards or [Card(name, driver, None) for name, driver in _query("name,driver_version")]


def cards_are_hidden() -> bool:
    """Whether CUDA_VISIBLE_DEVICES is set to something that names no card, such as nothing or -1."""
    return not os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip().startswith((*"0123456789", "GPU-", "MIG-"))


def suitable_builds(cards: list[Card]) -> list[str]:
    """The CUDA builds of torch that run on all of `cards`, best first."""
    return [
        build
        for build, (oldest_driver, lowest, highest) in _BUILDS.items()
        if all(
            int(card.driver.split(".")[0]) >= oldest_driver and lowest <= (card.capability or lowest) <= highest
            for card in cards
        )
    ]
