"""A test marked `simulated_gpu` runs in another process, since a simulation changes torch or Triton for good."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from tests import made_up_language
from tests.gpu.simulation import workers

_PROCESSES = {}  # by the kind of simulation; each serves all of its tests


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """In the place of the usual one, because these tests must also run where NLTK's data is missing."""
    return made_up_language.write_corpus(tmp_path_factory.mktemp("language"), vocabulary_size=1000, documents=100)


@pytest.fixture(scope="session")
def full_size_corpus(tmp_path_factory):
    return made_up_language.write_corpus(tmp_path_factory.mktemp("language"))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if (mark := pyfuncitem.get_closest_marker("simulated_gpu")) is None:
        return None
    kind = mark.args[0] if mark.args else "card"
    if kind not in _PROCESSES:
        _PROCESSES[kind] = ProcessPoolExecutor(1, get_context("spawn"), workers.start, (kind,))
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    _PROCESSES[kind].submit(workers.run_test, pyfuncitem.obj, arguments, dict(os.environ)).result()
    return True


def pytest_sessionfinish():
    while _PROCESSES:
        _PROCESSES.popitem()[1].shutdown(cancel_futures=True)
