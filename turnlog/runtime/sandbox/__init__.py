"""Python, confined by bubblewrap.

`mounts` says what can be seen, `process` runs the sandbox from outside, and `guest` runs inside it.
"""

from turnlog.runtime.sandbox.process import sandbox_problem

__all__ = ["sandbox_problem"]
