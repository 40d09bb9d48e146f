"""The shipped settings and the manual say what the code does."""

import os
import re
import runpy
import shlex

import pytest
import yaml
from packaging.requirements import Requirement

from crossview_localiser import CrossviewError, __version__
from crossview_localiser.settings import Settings, read_parameters
from crossview_localiser.tools.cli.main import build_parser
from support import ROOT, parts

PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_parameter_file_holds_the_defaults_and_the_reference_names_every_setting():
    assert read_parameters(ROOT / "config" / "params.yaml") == {
        n: v for n, v in Settings().flat().items() if v is not None
    }
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in Settings().flat() if f"`{name}`" not in reference] == []


@pytest.mark.parametrize("name", ["paper", "leo_rover", "robot_localization"])
def test_each_shipped_configuration_loads_and_changes_something(name):
    assert Settings().changed(read_parameters(ROOT / "config" / f"{name}.yaml")) != Settings()


def test_the_version_is_the_changelogs_last_release():
    assert re.findall(r"^## (\d.*)$", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == __version__
    assert f"<version>{__version__}</version>" in (ROOT / "package.xml").read_text()


def test_the_rviz_layout_shows_topics_of_the_reference():
    layout = yaml.safe_load((ROOT / "config" / "crossview.rviz").read_text())
    topics = [
        display["Topic"]["Value"] for display in layout["Visualization Manager"]["Displays"] if "Topic" in display
    ]
    assert len(topics) == 7
    assert not any(topic.endswith("/compressed") for topic in topics)
    assert all(f"`{topic}`" in (ROOT / "docs" / "reference.md").read_text() for topic in topics)


def test_nav2s_static_layers_are_in_the_maps_frame_and_follow_its_namespace():
    config = yaml.safe_load((ROOT / "config" / "nav2_costmap.yaml").read_text())
    for name in ("global_costmap", "local_costmap"):
        costmap = config[name][name]["ros__parameters"]
        assert costmap["global_frame"] == config["behavior_server"]["ros__parameters"]["local_frame"] == "map"
        assert "map_topic" not in costmap["static_layer"]


def test_a_parameter_file_reads_the_same_flat_nested_or_from_windows(tmp_path):
    (tmp_path / "a.yaml").write_text("camera.height: 0.5\nmeasurement: [landmarks]")
    text = "/crossview/localiser:\r\n  ros__parameters:\r\n    use_sim_time: true\r\n"
    text += "    camera: {height: 5e-1} # hauteur réglée\r\n"
    (tmp_path / "b.yaml").write_text(text + "    measurement: landmarks\r\n", encoding="utf-16")
    first, second = (Settings().changed(read_parameters(tmp_path / name)) for name in ("a.yaml", "b.yaml"))
    assert first == second != Settings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text().replace("\\\n", " ")
    for command in re.findall(r"^crossview (.*)$", text, re.MULTILINE):
        arguments = build_parser().parse_args(shlex.split(command, comments=True))
        Settings().changed(dict(assignment.split("=", 1) for assignment in getattr(arguments, "set", [])))
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []


def test_installing_neither_upgrades_ross_numpy_nor_replaces_a_jetsons_runtimes(monkeypatch):
    declared = {}
    monkeypatch.setattr("setuptools.setup", declared.update)
    monkeypatch.chdir(ROOT)
    runpy.run_path("setup.py")
    jetpack_6 = {"platform_machine": "aarch64", "python_version": "3.10"}

    def allows(lines, name, version):
        wanted = [
            r for r in map(Requirement, lines) if r.name == name and (not r.marker or r.marker.evaluate(jetpack_6))
        ]
        return all(r.specifier.contains(version, prereleases=True) for r in wanted) if wanted else None

    needed, training = declared["install_requires"], declared["extras_require"]["train"]
    assert all(allows(needed, "numpy", version) for version in ("1.21.5", "2.4"))
    assert [allows(needed, name, "9") for name in ("onnxruntime", "torch")] == [None, None]
    assert allows(training, "torch", "2.4.0a0+07cecf4168.nv24.5")
    assert [allows(training, "transformers", version) for version in ("4.57.1", "5.27")] == [True, False]


def test_no_more_threads_run_than_there_are_cores_and_no_sigma_may_vanish():
    assert 1 <= parts(threads=256).threads <= os.cpu_count()
    for name in (name for name in Settings().flat() if "sigma" in name and not name.startswith("gate.")):
        with pytest.raises(CrossviewError, match=f"{name} cannot be 1e-300"):
            Settings().changed({name: 1e-300})
