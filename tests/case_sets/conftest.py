import pytest

from tests.case_sets.invented import Shop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_PROTECT_KEY", "k" * 32)
    return Shop(tmp_path / "shop")
