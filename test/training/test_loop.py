import itertools
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from crossview_localiser.inference.model_folder import SHIPPED, ModelFolder
from crossview_localiser.tools.training.loop import Schedule, fit
from crossview_localiser.tools.training.losses import triplet_loss


def test_the_triplet_loss_is_the_papers_over_every_triplet():
    torch.manual_seed(0)
    ground, aerial = torch.nn.functional.normalize(torch.randn(2, 5, 8), dim=2)
    terms = [
        math.log1p(math.exp(20 * ((a[i] - b[i]).square().sum() - (a[i] - b[j]).square().sum())))
        for a, b in ((ground, aerial), (aerial, ground))
        for i, j in itertools.permutations(range(5), 2)
    ]
    assert len(terms) == 2 * 5 * 4
    assert triplet_loss(ground, aerial).item() == pytest.approx(np.mean(terms), rel=1e-4)


def line_fit(out, rho=0.0, killed_after=None):
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)

    def batches(_):
        yield from itertools.islice(itertools.repeat([np.float32([[1], [2]]), np.float32([[3], [5]])]), killed_after)
        raise KeyboardInterrupt

    schedule = Schedule(60, 0.3, sharpness_radius=rho, checkpoint_seconds=0)
    return fit(model, lambda x, y: (model(x).float() - y).square().mean(), batches, schedule, out), model


@pytest.mark.parametrize("rho", [0.0, 0.05])
def test_a_killed_run_resumes_as_if_it_had_not_been(rho, tmp_path):
    whole, model = line_fit(tmp_path / "whole", rho)
    with pytest.raises(KeyboardInterrupt):
        line_fit(tmp_path / "killed", rho, killed_after=25)
    rest, resumed = line_fit(tmp_path / "killed", rho)
    assert whole[-1] < 0.02 * whole[0]
    assert rest == pytest.approx(whole[25:])
    assert resumed.weight.item() == pytest.approx(model.weight.item())
    assert list((tmp_path / "killed" / "tensorboard").glob("events.*"))


def test_asam_takes_its_gradient_from_a_worse_point(tmp_path):
    assert line_fit(tmp_path / "plain")[0][5:] != line_fit(tmp_path / "asam", 0.5)[0][5:]


def test_torchrun_trains_one_model_with_two_processes(tmp_path):
    torchrun = [
        Path(sys.executable).with_name("torchrun"),
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29613",
    ]
    training = ["-m", "crossview_localiser", "train", "encoder", "--steps=40", "--batch=16", f"--out={tmp_path}"]
    output = subprocess.run([*torchrun, *training], capture_output=True, text=True, timeout=300, check=True).stdout
    losses = [
        [float(word) for word in line.split() if word[0].isdigit()]
        for line in output.splitlines()
        if line.startswith("loss")
    ]
    assert len(losses) == 2
    assert losses[0] != losses[1]  # each has batches of its own
    assert all(last < first for first, last in losses)
    assert ModelFolder.open(tmp_path).card.input == "mask"


def test_a_shipped_model_is_never_trained_over(crossview):
    assert "holds a model already" in crossview.refused("train", "encoder", "--out", SHIPPED / "encoder")
