from importlib.util import find_spec

import matplotlib
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
matplotlib.use("Agg")

# nutpie has no wheel for Python 3.15, and the calibration study's rivals need it.
HAS_NUTPIE = find_spec("nutpie") is not None
collect_ignore = [] if HAS_NUTPIE else ["studies/test_calibration.py"]


def pytest_collection_modifyitems(items):
    """Schedule the longest files first, which would otherwise leave one worker idle at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("tests", "inference"))


def pytest_runtest_setup(item):
    """Skip a test with the parameter "nutpie" if nutpie is not installed."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if not HAS_NUTPIE and any(isinstance(x, str) and x == "nutpie" for x in parameters):
        pytest.skip("nutpie is not installed")
