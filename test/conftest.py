import json
import os
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import settings

from crossview_localiser.tools.cli.main import main
from support import yard
from support.survey import write_project

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Ours is a fresh one; downloaded models stay where they are."""
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("HF_HOME", os.path.join(shared, "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    """A rendered drive on disk, as `crossview simulate` writes one."""
    folder = tmp_path_factory.mktemp("drive")
    yard().write(folder)
    return folder


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """The same site as OpenDroneMap would leave it, in UTM."""
    return write_project(tmp_path_factory.mktemp("flight"), yard())


@pytest.fixture(scope="session")
def two_cameras(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_cameras")
    replace(yard(), more_cameras=1).write(folder)
    return folder


@dataclass
class Command:
    capsys: pytest.CaptureFixture

    def __call__(self, *arguments):
        self.capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        out, err = self.capsys.readouterr()
        assert status == 0, err
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refused(self, *arguments):
        """The one line with which the command fails."""
        self.capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 2
        lines = self.capsys.readouterr().err.splitlines()
        assert len(lines) == 1, lines
        return lines[0]


@pytest.fixture
def crossview(capsys):
    return Command(capsys)
