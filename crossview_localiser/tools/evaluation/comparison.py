"""Runs side by side, after Figures 7 to 10 of Holden et al."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.tools.evaluation.trajectory_errors import Errors


def encoded(figure: Figure, path: Path) -> bytes:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CrossviewError(f"a plot is written as .png, .svg or .pdf, not as {path.name}")
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=110)
    return content.getvalue()


def plot_runs(runs: Mapping[str, Trajectory], errors: Mapping[str, Errors], truth: Trajectory, path: Path) -> bytes:
    """The spread of distance and heading errors, the tracks, and the error over time, in the format of `path`."""
    labels = [f"{name}\n{error.coverage:.0%} coverage" for name, error in errors.items()]
    with rc_context({"text.parse_math": False}):  # the names are the user's text
        figure = Figure(figsize=(11, 8), layout="constrained")
        (distance, heading), (tracks, over_time) = figure.subplots(2, 2)
        lines = tracks.plot(*truth.positions[:, :2].T, color="black")
        for place, (name, error) in enumerate(errors.items()):
            colour = {"color": f"C{place}"}
            for axes, values in (
                (distance, error.metres),
                (heading, np.degrees([] if error.radians is None else error.radians)),
            ):
                axes.boxplot([values], positions=[place], widths=0.5, medianprops=colour, boxprops=colour)
            lines += tracks.plot(*runs[name].positions[:, :2].T, ".-", **colour)
            over_time.plot(error.stamps - truth.stamps[0], error.metres, ".-", **colour)
        for axes, label in ((distance, "distance error (m)"), (heading, "heading error (°)")):
            axes.set_xticks(range(len(errors)), labels, rotation=15, ha="right")
            axes.set_ylabel(label)
        tracks.set(xlabel="x (m)", ylabel="y (m)", aspect="equal", adjustable="datalim")
        tracks.legend(lines, ["truth", *errors])
        over_time.set(xlabel="seconds", ylabel="distance error (m)")
        return encoded(figure, path)
