import pytest

from tests.bundles.support import BAD, GOOD, bundled
from tests.support import Desk


@pytest.fixture(scope="package", autouse=True)
def _registry(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CASEREPLAY_BUNDLES", str(tmp_path_factory.mktemp("registry")))
        for key in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
            patch.delenv(key, raising=False)
        yield


@pytest.fixture(scope="package")
def refund(tmp_path_factory, _registry):
    """The file of an agent that pays a second refund, with C1, which must be paid, as a regression."""
    return bundled(Desk(tmp_path_factory.mktemp("refund") / "study").agent(BAD), regressions=["C1"]).file


@pytest.fixture
def fixed(tmp_path):
    return Desk(tmp_path / "fixed").agent(GOOD)
