"""Fenced, parallel second opinions for coding pipelines."""

__version__ = "0.2.0"
