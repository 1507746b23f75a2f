"""Python, confined by bubblewrap.

`mounts` says what can be seen, `shelf` puts a session's files in one folder, and `process` runs
the sandbox from outside. `guest` is what runs inside it.
"""

from turnlog.runtime.sandbox.process import sandbox_problem

__all__ = ["sandbox_problem"]
