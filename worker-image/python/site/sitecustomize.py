"""Lets harness into every Python process that it, or a test, starts."""

import os

if "HARNESS_WATCH" in os.environ:
    import harness_watch

    harness_watch.start(os.environ["HARNESS_WATCH"])

if "HARNESS_MARK_PROMPTS" in os.environ:
    import builtins

    _input = builtins.input

    def _marked(prompt: object = "") -> str:
        """An expected output may leave the prompts out, so they must be told from the rest."""
        return _input(f"\x02{prompt}\x03")

    builtins.input = _marked
