from .circle import area  # noqa: F401
