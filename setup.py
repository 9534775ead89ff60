"""For tools that look for this file. The configuration is in pyproject.toml."""

from setuptools import setup

setup()
