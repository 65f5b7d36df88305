"""PyMC's NUTS in each mode's standardised coordinates, with Metropolis jumps between modes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import RaveledVars
from pymc.model.core import BaseModel
from pymc.step_methods.compound import BlockedStep
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt

from pymc_scoreprior.compat.nuts import build_nuts
from pymc_scoreprior.inference.modes import (
    Mode,
    compute_log_membership,
    compute_mode_probabilities,
    label_connected_modes,
)

# In the adaptation of the mass matrix, a mode's covariance counts as this many draws.
_COVARIANCE_PRIOR_COUNT = 50
# A mode that is not near Normal, such as a funnel, needs smaller steps than PyMC's default.
_NON_NORMAL_TARGET_ACCEPT = 0.9
# The covariance of one Normal mode is known, which leaves only the step size to tune.
_NORMAL_TUNE = 300


def build_kernel(mode: Mode, **options: Any) -> pm.NUTS:
    """Return NUTS on the standardised coordinates of `mode`. `options` go to `pm.NUTS`."""
    objective, size = mode.target.objective, len(mode.mean)
    potential = QuadPotentialDiagAdapt(
        size, np.zeros(size), np.ones(size), _COVARIANCE_PRIOR_COUNT, dtype="float64"
    )
    return build_nuts(
        mode.build_standardised_logp(),
        model=objective.model,
        initial_point=objective.unravel(mode.centre),
        potential=potential,
        **options,
    )


class ModeJumpingNUTS(BlockedStep):
    """NUTS that visits separated modes in proportion to their mass.

    The state is extended by a label `k`, with a density proportional to mode `k`'s target times
    its membership probability. A jump changes the label and keeps the standardised position, and
    a trajectory uses the label's own kernel. Both are Metropolis-corrected, so the draws are exact
    however rough the modes are.

    With `draws_start`, each chain ignores its initial point and starts at a draw of the modes.
    """

    name = "nuts"
    stats_dtypes_shapes = pm.NUTS.stats_dtypes_shapes | {"mode": (np.int64, [])}
    _progressbar_config = staticmethod(pm.NUTS._progressbar_config)
    _make_progressbar_update_functions = staticmethod(pm.NUTS._make_progressbar_update_functions)

    def __init__(
        self,
        vars: list,
        *,
        modes: Sequence[Mode],
        model: BaseModel,
        draws_start: bool = True,
        **options: Any,
    ) -> None:
        self.vars, self.rng = vars, np.random.default_rng()
        self.tune = True
        self._modes, self._draws_start = modes, draws_start
        self._labels = label_connected_modes(modes)
        self._probabilities = compute_mode_probabilities(modes)
        # The square root proposes minor modes more often, which gives their kernels time to tune.
        self._proposal = np.sqrt(self._probabilities) / np.sqrt(self._probabilities).sum()
        if len(modes) > 1 or not modes[0].is_near_normal:
            options.setdefault("target_accept", _NON_NORMAL_TARGET_ACCEPT)
        else:
            self.default_tune_steps = _NORMAL_TUNE
        self._kernels = [build_kernel(mode, **options) for mode in modes]
        self._initial_states = [kernel.sampling_state for kernel in self._kernels]
        self._start: np.ndarray | None = None

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Reset every kernel, so that a chain depends on `rng` alone."""
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        for kernel, state in zip(self._kernels, self._initial_states, strict=True):
            kernel.sampling_state = state
            kernel.setup_chain(self.rng.spawn(1)[0], tune, draws)
        if self._draws_start:
            mode = self._modes[self.rng.choice(len(self._modes), p=self._probabilities)]
            self._start = self.rng.choice(mode.draws)

    def _is_accepted(self, log_ratio: float) -> bool:
        return log_ratio > -self.rng.exponential()

    def _compute_joint_logp(self, x: np.ndarray) -> np.ndarray:
        """Return the log density of `x` together with each label."""
        targets = {mode.target for mode in self._modes}
        logp = {target: target(x)[0] for target in targets}
        mode_logp = [logp[mode.target] + mode.log_offset for mode in self._modes]
        return mode_logp + compute_log_membership(self._modes, x)

    def _jump(self, x: np.ndarray) -> tuple[np.ndarray, int]:
        """Draw the label given `x`, and propose the corresponding point of another mode."""
        joint_logp = self._compute_joint_logp(x)
        source = int(np.argmax(joint_logp + self.rng.gumbel(size=len(joint_logp))))
        destination = int(self.rng.choice(len(joint_logp), p=self._proposal))
        if source == destination:
            return x, source
        proposed = self._modes[destination].unstandardise_point(
            self._modes[source].standardise_point(x)
        )
        log_ratio = self._compute_joint_logp(proposed)[destination] - joint_logp[source]
        log_ratio += self._modes[destination].compute_log_jacobian(proposed)
        log_ratio -= self._modes[source].compute_log_jacobian(x)
        log_ratio += np.log(self._proposal[source] / self._proposal[destination])
        return (proposed, destination) if self._is_accepted(log_ratio) else (x, source)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        # The point is read by name, since a copy of the model may order its variables differently.
        objective = self._modes[0].target.objective
        x = objective.ravel(point) if self._start is None else self._start
        self._start = None
        has_several_modes = len(self._modes) > 1
        with np.errstate(all="ignore"):
            x, index = self._jump(x) if has_several_modes else (x, 0)
            mode, kernel = self._modes[index], self._kernels[index]
            kernel.tune = self.tune
            z, (stats,) = kernel.astep(RaveledVars(mode.standardise_point(x), objective.layout))
            end = mode.unstandardise_point(z.data)
            if has_several_modes:
                before, after = compute_log_membership(self._modes, np.array([x, end]))[index]
                end = end if self._is_accepted(after - before) else x
            stats["model_logp"] = mode.target(end)[0]
        stats["divergences"] = sum(each.divergences for each in self._kernels)
        stats["mode"] = self._labels[index]
        return point | objective.unravel(end), [stats]
