"""The plain particle filter of Holden et al.: move, weigh and resample one cloud, which nothing guides."""

from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.keyframes import Evidence, Keyframe, Window
from crossview_localiser.filtering.track import Model, Track
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.particles import Particles, log_sum
from crossview_localiser.measurement.measurement import Match
from crossview_localiser.motion.steps import Step


@dataclass(frozen=True, eq=False, kw_only=True)
class Bootstrap(Track):
    particles: Particles
    seed: int

    @classmethod
    def of(cls, track: Track, count: int, seed: int) -> "Bootstrap":
        particles = Particles.even(track.pose.sample(count, np.random.default_rng(seed)))
        return cls(track.pose, track.score, track.evidence, track.is_anchored, particles=particles, seed=seed)

    def moved(self, step: Array) -> "Bootstrap":
        return replace(self, pose=self.pose.moved(step), particles=self.particles.moved(step))

    def cloud(self, count: int) -> Array:
        return self.particles.resampled(count, np.random.default_rng(0)).poses

    def _followed(self, keyframe: Keyframe, step: Step, window: Window, model: Model) -> list[Track]:
        rng, count = np.random.default_rng([self.seed, keyframe.number]), len(self.particles.poses)
        cloud, evidence = self.particles.resampled(count, rng).moved(step.sample(count, rng)), self.evidence
        if seen := {n: each for n in keyframe.asked if (each := keyframe.observe(n, keyframe.is_brief))}:
            cameras = se2.compose(cloud.poses, keyframe.view.viewpoint)
            scores = np.array([each.log_likelihood(cameras) for each in seen.values()])
            prior, log_weights = cloud.gaussian, cloud.log_weights + np.logaddexp.reduce(scores) - np.log(len(seen))
            cloud, ratio = Particles.weighed(cloud.poses, log_weights), log_sum(log_weights)
            match = Match(prior, cloud.gaussian, ratio, float(scores.max()), (0.2 * model.radius, 0.015))
            best = list(seen)[int(scores.max(axis=1).argmax())]
            evidence = {**evidence, keyframe.number: Evidence(match, best, ratio > 0)}
        return [replace(self, pose=cloud.estimate(model.radius), particles=cloud, evidence=evidence)]
