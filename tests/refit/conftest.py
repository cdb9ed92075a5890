import pytest

from tests.refit.deployment import Deployment


@pytest.fixture
def deployment(tmp_path, monkeypatch):
    return Deployment(tmp_path, monkeypatch)
