"""Ready models for your own data. Their source is the top-level directory `models`.

This file serves a clone and an editable installation. In a wheel, that directory replaces it.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parents[2] / "models")]
