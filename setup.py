import re
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NAME = "crossview_localiser"
# JetPack 6.0's GPU build is 2.4.0a0, and pip would replace it to meet ">=2.4".
TORCH = ["torch>=2.4.0a0", "torchvision", "timm>=1.0", "safetensors"]
JETPACK_6 = 'platform_machine == "aarch64" and python_version == "3.10"'
FOUNDATION = [*TORCH, "transformers>=4.56", f"transformers<5; {JETPACK_6}"]  # later ones ask for a newer torch
TRAIN = [*FOUNDATION, "onnx", "tensorboard"]

setup(
    name=NAME,
    version=re.findall(r'__version__ = "(.*)"', Path(NAME, "__init__.py").read_text())[0],
    description="Localises a planetary rover in an aerial map from one camera",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    # crossview_localiser/models is a link to models/, so that every kind of install finds the weights.
    package_data={NAME: ["py.typed", "tools/evaluation/report.html", "tools/evaluation/report.js", "models/*/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.py")),
        (f"share/{NAME}/config", glob("config/*.*")),
    ],
    install_requires=[
        "affine",
        "attrs>=23.2",  # affine 3 needs it and does not say so, and apt's may be older
        "beautifulsoup4>=4.10",
        "jinja2",
        "lz4",
        "matplotlib>=3.8.4",  # the first that runs on NumPy 1 and 2; an older one from apt crashes if pip brings 2
        "mcap>=1.2",
        "numba>=0.57,!=0.58.0",  # that release claims to run on NumPy 1.21, and does not
        "numpy>=1.21",
        # On Arm it would replace a Jetson's own GPU build, which has another name; see the `cpu` extra.
        'onnxruntime>=1.16; platform_machine != "aarch64"',
        "opencv-contrib-python-headless>=4.8",
        "pillow>=10.1",
        "plotly>=5.24",
        "pydantic>=2.7",
        "pyyaml",
        "rasterio>=1.3.9",  # the GDAL of older wheels darkens a picture with alpha as it resamples it
        "rosbags>=0.11.9",  # 0.11.0 stops at any type in a bag that it cannot parse
        "rosbags-image>=0.10.3",
        "scipy>=1.9",  # from which its parts load when they are first used
        "tqdm",
        "zstandard",
    ],
    extras_require={
        "cpu": ["onnxruntime>=1.16"],
        "torch": TORCH,
        "foundation": FOUNDATION,
        "train": TRAIN,
        "test": ["pytest", "hypothesis", "playwright"],
    },
    entry_points={
        "console_scripts": [
            f"crossview = {NAME}.tools.cli.main:main",
            f"segmentation_node = {NAME}.ros.main:segmentation",
            f"map_node = {NAME}.ros.main:rock_map",
            f"localiser_node = {NAME}.ros.main:localiser",
        ]
    },
    zip_safe=False,
)
