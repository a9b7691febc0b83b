"""The system calls that a task may make: what an unprivileged program needs, and nothing else.

Any other call fails with ENOSYS, on which C libraries fall back (from clone3, say, whose flags a filter
cannot read). libseccomp, which crun needs anyway, compiles the list once; crun would at every start.
"""

import ctypes
import errno
import functools
import socket
import tempfile

_ALLOWED = {
    "files": """
        access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2
        fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync flock fstat
        fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link linkat lseek lstat
        mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2
        pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv rename renameat renameat2 rmdir
        sendfile splice stat statfs statx symlink symlinkat sync sync_file_range syncfs tee truncate umask
        unlink unlinkat utime utimensat utimes vmsplice write writev chroot
        fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr
        lsetxattr removexattr setxattr""",
    "waiting": """
        epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex
        futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy
        io_getevents io_pgetevents io_setup io_submit poll ppoll pselect6 select""",
    "memory": """
        brk madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap msync munlock
        munlockall munmap pkey_alloc pkey_free pkey_mprotect""",
    "processes": """
        arch_prctl execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp getpid
        getppid getpriority getrandom getrlimit getrusage getsid gettid ioprio_get ioprio_set
        landlock_add_rule landlock_create_ruleset landlock_restrict_self pidfd_open prctl prlimit64 rseq
        sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam
        sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam
        sched_setscheduler sched_yield seccomp set_robust_list set_tid_address setpgid setpriority setrlimit
        setsid sysinfo uname vfork wait4 waitid""",
    "identity": """
        capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid
        setgroups setregid setresgid setresuid setreuid setuid""",
    "signals": """
        kill pause pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask
        rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd
        signalfd4 tgkill tkill""",
    "time": """
        alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer time
        timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create
        timerfd_gettime timerfd_settime times""",
    "sockets": """
        accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg
        sendmmsg sendmsg sendto setsockopt shutdown socketpair""",
    "ipc": """
        mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd
        semctl semget semop semtimedop shmat shmctl shmdt shmget""",
}
_SOCKET_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, 16)  # the last is netlink
_NAMESPACE_FLAGS = 0x7E020000  # every CLONE_NEW* that clone takes

# From seccomp.h.
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_EQUAL, _MASKED_EQUAL = 4, 7
_OPTIMIZE, _BINARY_TREE = 8, 2


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


@functools.cache
def compiled_filter() -> bytes:
    """The filter as a BPF program for this machine's architecture."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(_ERRNO | errno.ENOSYS)))

    def allow(name: str, *conditions: _Comparison) -> None:
        number = library.seccomp_syscall_resolve_name(name.encode())
        if number < 0:  # not on this architecture, or newer than the library
            return
        array = (_Comparison * len(conditions))(*conditions)
        if library.seccomp_rule_add_array(context, ctypes.c_uint32(_ALLOW), number, len(array), array):
            raise OSError(f"libseccomp refused the rule for {name}")

    try:
        library.seccomp_attr_set(context, _OPTIMIZE, _BINARY_TREE)
        for name in " ".join(_ALLOWED.values()).split():
            allow(name)
        for family in _SOCKET_FAMILIES:
            allow("socket", _Comparison(0, _EQUAL, family, 0))
        allow("clone", _Comparison(0, _MASKED_EQUAL, _NAMESPACE_FLAGS, 0))
        with tempfile.TemporaryFile() as program:
            if library.seccomp_export_bpf(context, program.fileno()):
                raise OSError("libseccomp could not compile the filter")
            program.seek(0)
            return program.read()
    finally:
        library.seccomp_release(context)
