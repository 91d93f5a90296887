import pytest

from tilewright import tuning


@pytest.fixture
def database(tmp_path):
    return tuning.Database(tmp_path / "tuning.db")
