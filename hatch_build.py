"""Build hook that installs the top-level directory `models` as `pymc_scoreprior.models`."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ModelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable wheel must hold no copy, which would shadow the source.
        if version == "standard":
            build_data["force_include"]["models"] = "pymc_scoreprior/models"
