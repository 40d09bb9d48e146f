"""The orthophoto and the surface model in an OpenDroneMap project folder."""

from pathlib import Path

from crossview_localiser.errors import CrossviewError

_GUIDE = "see 'Make a map from a drone' in docs/own-site.md"
_PHOTOGRAPHS = (".jpg", ".jpeg", ".dng", ".png", ".tif", ".tiff")


def orthophoto(folder: Path) -> Path:
    if found := _first(folder, "odm_orthophoto/odm_orthophoto.tif", "odm_orthophoto.tif"):
        return found
    if any(folder.glob("odm_*")) or (folder / "opensfm").is_dir():
        raise CrossviewError(
            f"the map {folder} is an OpenDroneMap project with no odm_orthophoto/odm_orthophoto.tif: let it finish"
        )
    files = (path for pattern in ("*", "images/*") for path in folder.glob(pattern))
    if (count := sum(path.suffix.lower() in _PHOTOGRAPHS for path in files)) > 1:
        raise CrossviewError(
            f"the map {folder} is a folder of {count} pictures: name one, or stitch photographs into an orthophoto "
            f"with OpenDroneMap first; {_GUIDE}"
        )
    raise CrossviewError(f"the map {folder} is a folder, and no OpenDroneMap project: name the map's file, or {_GUIDE}")


def surface_model(project: Path) -> Path | None:
    """`None` for a map that is a plain file."""
    return _first(project, "odm_dem/dsm.tif", "odm_dem/dtm.tif")


def _first(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)
