"""List the packages. pyproject.toml cannot both find them and add `scenarios/` to them."""

from setuptools import find_namespace_packages, setup

found = find_namespace_packages(include=["npusim*", "firmware_model*"], exclude=["*.__pycache__"])
setup(packages=[*found, "npusim.scenarios"], package_dir={"npusim.scenarios": "scenarios"})
