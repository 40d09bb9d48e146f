"""A check of each frame between updates, since wheels spin in sand, odometry freezes and rovers are carried off.

A frame that agrees with its prediction changes nothing, so a fast camera does not make the filter surer.
"""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering import weighing
from crossview_localiser.filtering.hypotheses import CONFIRMED, MISFIT
from crossview_localiser.filtering.particles import Particles
from crossview_localiser.filtering.steps import GaussianStep, Step
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.view import View

_COUNTS = (36, 48)  # particles, the fewest and the most
_SLIP = 0.2, 0.08  # camera heights and radians by which a motion may be wholly wrong
_CLEAR = 3.0  # the log odds by which a correction must beat chance, and a slip the prediction too
_ASTRAY = 0.25  # of the precision: a prediction this far off is corrected, however unsure it admitted to being


class Lookout:
    def __init__(self, measurement: Measurement, camera_height: float, seed: int) -> None:
        self._measurement, self._rng = measurement, np.random.default_rng(seed)
        self._floor = Gaussian.around(np.zeros(3), *measurement.floor).covariance
        self._slip = Gaussian.around(np.zeros(3), _SLIP[0] * camera_height, _SLIP[1]).covariance

    def objection(self, view: View, key: Gaussian, step: Step) -> Step | None:
        """The step with which a view should count, if it disagrees with `key` moved by `step`."""
        if (evidence := self._observe(view)) is None:
            return None
        motion = step.motion
        predicted = key.moved(motion.mean, motion.covariance + self._floor)
        seen, fit = self._weigh(predicted, evidence)
        slip = Gaussian(motion.mean, motion.covariance + self._slip)
        if self._weigh(key.moved(slip.mean, slip.covariance), evidence)[1] > max(fit, 0.0) + _CLEAR:
            return GaussianStep(slip, measured=False)
        astray = np.hypot(*(seen - predicted.mean)[:2]) > _ASTRAY * self._measurement.precision
        return step if fit < MISFIT or (astray and fit > _CLEAR) else None

    def confirms(self, view: View, key: Gaussian, step: Step) -> bool:
        """Whether this view alone would make `key`, moved by `step`, believed."""
        if (evidence := self._observe(view)) is None:
            return False
        seen, fit = self._weigh(key.moved(step.motion.mean, step.motion.covariance + self._floor), evidence)
        return fit + evidence.review(seen).penalty > CONFIRMED

    def _observe(self, view: View) -> weighing.Evidence | None:
        observation = self._measurement.observe(view)
        return weighing.Evidence([observation], view.viewpoint) if observation else None

    def _weigh(self, prior: Gaussian, evidence: weighing.Evidence) -> tuple[Array, float]:
        """Where the view puts the rover, and how much likelier than chance it is."""
        drawn = Particles.even(prior.sample(_COUNTS[1], self._rng))
        posterior, fit = weighing.update(drawn, evidence, _COUNTS, self._rng)
        return posterior.gaussian.mean, fit
