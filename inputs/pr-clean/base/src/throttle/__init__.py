"""Limits how often something may happen."""

from .bucket import Bucket

__all__ = ["Bucket"]
