"""The seccomp filter, which closes what namespaces leave open. It is built with libseccomp."""

import ctypes
import errno
import mmap
import os
import select
import socket
import stat
from ctypes import byref, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import NamedTuple

_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_REFUSE, _LACK, _IGNORE = _FAIL | errno.EPERM, _FAIL | errno.ENOSYS, _FAIL
_MASKED_EQUAL, _CONTINUE, _SET_DUMPABLE = 7, 1, 4
_SHARED_ANONYMOUS = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS

# Older releases of libseccomp lack these names. The numbers are the same on every architecture.
_NUMBERS = {"openat2": 437, "memfd_secret": 447, "fchmodat2": 452, "setxattrat": 463}


class _Rule(NamedTuple):
    action: int
    calls: str
    only_if: tuple[int, int] | None = None
    """An argument's position, and bits that are all set in it."""


_RULES = [
    # RLIMIT_NPROC does not bind root, so the warden is asked about each new process and thread.
    _Rule(_ASK, "clone clone3 fork vfork"),
    # A socket file in the workspace answers even on a read-only mount.
    _Rule(_REFUSE, "socket connect"),
    _Rule(_REFUSE, "socketpair", (1, socket.SOCK_DGRAM)),
    # Memory that would be in no process's account.
    _Rule(_LACK, "memfd_create memfd_secret shmget msgget semget mq_open"),
    _Rule(_REFUSE, "mmap mmap2", (3, _SHARED_ANONYMOUS)),
    # The host's keyring and kernel log, ways around this filter, and ways to slow the warden.
    _Rule(_LACK, "keyctl add_key request_key syslog io_uring_setup"),
    _Rule(_REFUSE, "ptrace bpf perf_event_open userfaultfd"),
    _Rule(_REFUSE, "setpriority sched_setscheduler sched_setattr"),
]

# Even without capabilities, root owns the host's /dev/null and could make a set-id program.
_ROOT_RULES = [
    _Rule(_IGNORE, "chmod fchmod fchmodat fchmodat2"),
    _Rule(_FAIL | errno.ENOTSUP, "setxattr lsetxattr fsetxattr setxattrat"),
    _Rule(_LACK, "openat2"),
    *(
        _Rule(_REFUSE, calls, (position, bit))
        for calls, position in (("creat mknod", 1), ("open mknodat", 2), ("openat", 3))
        for bit in (stat.S_ISUID, stat.S_ISGID)
    ),
]


class _Comparison(ctypes.Structure):
    _fields_ = (("position", c_uint32), ("op", c_uint32), ("mask", c_uint64), ("value", c_uint64))


class _Answer(ctypes.Structure):
    _fields_ = (("id", c_uint64), ("value", c_int64), ("error", c_int32), ("flags", c_uint32))


def confine(*, as_root: bool) -> int:
    """Filter this process and all that it starts. Returns the descriptor for a `Gate`."""
    library = _libseccomp()
    library.seccomp_init.restype = c_void_p
    rules = c_void_p(library.seccomp_init(_ALLOW))
    for action, calls, only_if in _RULES + (_ROOT_RULES if as_root else []):
        test = only_if and byref(_Comparison(only_if[0], _MASKED_EQUAL, only_if[1], only_if[1]))
        for call in calls.split():
            number = _NUMBERS.get(call) or library.seccomp_syscall_resolve_name(call.encode())
            _check(library.seccomp_rule_add_array(rules, action, number, bool(test), test))
    _check(library.seccomp_load(rules))
    return _check(library.seccomp_notify_fd(rules))


def set_traceable(traceable: bool) -> None:
    """Whether other processes may open this one's memory and descriptors."""
    _check(ctypes.CDLL(None).prctl(_SET_DUMPABLE, c_uint64(traceable), 0, 0, 0))


class Gate:
    """Where requests for a new process or thread wait for an answer."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting = select.poll()
        self._waiting.register(descriptor, select.POLLIN)

    def fileno(self) -> int:
        return self._descriptor

    def answer(self, *, allow: bool) -> bool:
        """Answer one request. False if whoever made it has gone."""
        if not any(events & select.POLLIN for _, events in self._waiting.poll(0)):
            return False
        library, request, reply = _libseccomp(), c_void_p(), c_void_p()
        _check(library.seccomp_notify_alloc(byref(request), byref(reply)))
        try:
            if library.seccomp_notify_receive(self._descriptor, request):
                return False
            answer = ctypes.cast(reply, ctypes.POINTER(_Answer)).contents
            answer.id = ctypes.cast(request, ctypes.POINTER(c_uint64))[0]
            answer.error, answer.flags = (0, _CONTINUE) if allow else (-errno.EAGAIN, 0)
            return not library.seccomp_notify_respond(self._descriptor, reply)
        finally:
            library.seccomp_notify_free(request, reply)


@cache
def _libseccomp() -> ctypes.CDLL:
    return ctypes.CDLL("libseccomp.so.2")


def _check(result: int) -> int:
    if result < 0:
        raise OSError(f"cannot filter system calls: {os.strerror(-result)}")
    return result
