import numpy as np
from numpy.testing import assert_allclose

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.patch_geometry import UNSEEN, PatchGeometry
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap
from crossview_localiser.measurement.patches import PatchSampler
from support import parts, sketched


def test_the_camera_is_at_the_patchs_lower_left_looking_along_its_diagonal():
    frame, rock = MapFrame(400, 300, 0.05, (2e6, 1e6, 0.4)), np.zeros((300, 400), bool)
    rock[97:104, 197:204] = True
    camera = se2.compose(np.append(frame.to_xy(np.array([200, 100])), 2.0), np.array([-4 * np.sqrt(2), -np.sqrt(2), 0]))
    patch = PatchSampler.of(RockMap.from_mask(rock, frame), PatchGeometry(), 1.0)(camera[None])[0, 0]
    # Ahead and a little to the left is 3 m along the patch and 5 m up it.
    assert_allclose(np.argwhere(patch > 0.5).mean(axis=0), [63.5 - 5 * 6.4, 3 * 6.4 - 0.5], atol=0.5)
    assert patch.min() == UNSEEN


def test_the_shipped_encoder_ranks_the_true_pose_first_in_one_batch(rng):
    masks, chosen, batches = sketched(), parts(measurement="embedding"), []
    (embedding,) = chosen.measurements(masks.site, 0.6)
    network = chosen.encoder.aerial
    chosen.encoder.aerial = lambda patches: batches.append(len(patches)) or network(patches)
    ranks = []
    for tick in range(0, 300, 30):
        view = masks.view(tick)
        poses = np.vstack(
            [se2.compose(masks.scenario.drive.planar[tick], view.viewpoint), masks.site.frame.random_poses(499, rng)]
        )
        scores = embedding.observe(view).log_likelihood(poses)
        ranks.append((scores >= scores[0]).sum())
    assert np.median(ranks) <= 2
    assert batches == [500] * 10
