from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.pipeline.helpers", "tests.deployment.checks")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

_SHARING_A_STACK = ("pipeline", "deployment")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each folder that shares a stack, and each other file, on one worker; the slow first."""
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in _SHARING_A_STACK else f"{folder}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.path.parent.name not in _SHARING_A_STACK)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings (../shared/data) are not here")
    return folder
