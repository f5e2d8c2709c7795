"""Fenced, parallel second opinions for coding pipelines."""

__version__ = "0.1.0"
