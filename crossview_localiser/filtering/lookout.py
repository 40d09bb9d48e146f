"""A check of each frame between updates, since wheels spin in sand, odometry freezes and rovers are carried off.

A frame that agrees with its prediction changes nothing, so a fast camera does not make the filter surer.
"""

import numpy as np

from crossview_localiser.filtering import weighing
from crossview_localiser.filtering.hypotheses import CONFIRMED, MISFIT
from crossview_localiser.filtering.particles import Particles
from crossview_localiser.filtering.steps import GaussianStep, Step
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.view import View

_COUNTS = (36, 48)  # particles, the fewest and the most
_SLIP = 0.2, 0.08  # camera heights and radians by which a motion may be wholly wrong
_SLIPPED = 3.0  # the log odds by which a slip must beat both the prediction and chance
_ASTRAY = 0.25  # of the precision: a prediction this far off is corrected, however unsure it admitted to being


class Lookout:
    def __init__(self, measurement: Measurement, camera_height: float, seed: int) -> None:
        self._measurement, self._rng = measurement, np.random.default_rng(seed)
        self._floor = Gaussian.around(np.zeros(3), *measurement.floor).covariance
        self._slip = Gaussian.around(np.zeros(3), _SLIP[0] * camera_height, _SLIP[1]).covariance

    def surprise(self, view: View, key: Gaussian, key_fit: float, step: Step) -> Step | None:
        """The step with which a view should count, if it tells another story than the last one that did."""
        if (observation := self._measurement.observe(view)) is None:
            return None
        evidence, motion = weighing.Evidence([observation], view.viewpoint), step.motion
        predicted = key.moved(motion.mean, motion.covariance + self._floor)
        seen, fit = self._weigh(predicted, evidence)
        if key_fit < 0 and fit > CONFIRMED:  # that one was a bad frame
            return step
        slip = GaussianStep(Gaussian(motion.mean, motion.covariance + self._slip), measured=False)
        _, slip_fit = self._weigh(key.moved(motion.mean, slip.motion.covariance), evidence)
        if slip_fit > max(fit, 0.0) + _SLIPPED:
            return slip
        astray = np.hypot(*(seen.gaussian.mean - predicted.mean)[:2]) > _ASTRAY * self._measurement.precision
        return step if (astray and fit > _SLIPPED) or fit < MISFIT < key_fit else None

    def _weigh(self, prior: Gaussian, evidence: weighing.Evidence) -> tuple[Particles, float]:
        return weighing.update(Particles.even(prior.sample(_COUNTS[1], self._rng)), evidence, _COUNTS, self._rng)
