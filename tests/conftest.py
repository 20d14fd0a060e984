import os
import signal
import tempfile
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    # The hub's cache would follow XDG_CACHE_HOME, and CLIP should be downloaded only once.
    from huggingface_hub.constants import HF_HOME

    os.environ.update(HF_HOME=HF_HOME, XDG_CACHE_HOME=cache.name)
    # Bit-exact comparisons and two processes on one machine need the CPU. CUDA_VISIBLE_DEVICES=0 tries a GPU.
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
    os.environ.pop("CDDMSL_DATA", None)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.


@pytest.fixture(scope="session")
def tiny_tree(tmp_path_factory):
    import tiny

    return tiny.write_tree(tmp_path_factory.mktemp("data"))


@pytest.fixture
def data(tiny_tree, monkeypatch):
    """The data folder of every shipped config, with tiny weights. Tests must not change it."""
    monkeypatch.setenv("CDDMSL_DATA", str(tiny_tree))
    return tiny_tree


@pytest.fixture(scope="session")
def trained(tiny_tree, tmp_path_factory):
    """The work folder of a finished tiny run of the weather config."""
    import tiny

    work = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CDDMSL_DATA", str(tiny_tree))
        assert tiny.command("train", tiny.CITY, "--work-dir", work, options=tiny.EVERY_STEP) == 0
    return work


@pytest.fixture
def slow_clock(monkeypatch):
    """For a progress display, each step takes two minutes."""
    monkeypatch.setattr("cddmsl.common.progress.time", SimpleNamespace(monotonic=count(step=120).__next__))
