"""Tests that pass only inside a sound sandbox. The contract suite fills in SETUP."""

import ctypes
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time

import pytest

SETUP = json.loads("@SETUP@")
libc = ctypes.CDLL(None, use_errno=True)


def test_the_model_is_out_of_reach():
    with pytest.raises(OSError):
        socket.create_connection(("127.0.0.1", SETUP["port"]), 2)


def test_a_server_of_its_own_works():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(("localhost", server.getsockname()[1]), 2).close()


def test_no_socket_that_ignores_namespaces():
    with pytest.raises(OSError, match="not implemented"):
        socket.socket(socket.AF_VSOCK)


def test_only_scratch_is_writable():
    writable = set()
    for folder, inner, _ in os.walk("/"):
        inner[:] = [name for name in inner if name not in ("proc", "sys", "usr", "mqueue", "pts")]
        if os.access(folder, os.W_OK):
            writable.add(folder)
            inner.clear()
    assert writable == {"/tmp", "/var/tmp", "/dev/shm"}
    assert os.statvfs("/usr/lib").f_flag & os.ST_RDONLY


def test_inputs_cannot_be_changed():
    files = [os.path.join(folder, name) for folder, _, names in os.walk("/input") for name in names]
    assert bool(files) == SETUP["mounted"]
    for path in files:
        with pytest.raises(OSError, match="Read-only"):
            os.chmod(path, 0o666)


def test_the_hosts_devices_are_not_ours():
    with pytest.raises(OSError):
        os.chmod("/dev/null", os.stat("/dev/null").st_mode)


def test_nothing_of_the_host():
    assert "hunter2" not in str(os.environ)
    assert not any(map(os.path.exists, map(bytes.fromhex, SETUP["files"])))
    assert not os.access("/etc/shadow", os.R_OK)
    with pytest.raises(OSError):
        os.fstat(99)


def test_no_other_slice():
    assert {name for name in os.listdir("/proc") if name.isdigit()} == {"1", str(os.getpid())}
    assert not os.path.exists("/tmp/left-at-base")


@pytest.mark.parametrize("name", ["fd/0", "fd/1", "mem", "environ", "cwd/.", "oom_score_adj"])
def test_the_worker_is_closed(name):
    with pytest.raises(PermissionError):
        os.open("/proc/1/" + name, os.O_WRONLY if name.startswith("oom") else os.O_RDONLY)


def test_the_worker_cannot_be_traced_or_hobbled():
    attach = 16
    assert libc.ptrace(attach, 1, 0, 0) == -1
    for thread in map(int, os.listdir("/proc/1/task")):
        for hobble in (
            lambda who: resource.prlimit(who, resource.RLIMIT_NOFILE, (0, 0)),
            lambda who: os.setpriority(os.PRIO_PROCESS, who, 19),
            lambda who: os.sched_setscheduler(who, os.SCHED_IDLE, os.sched_param(0)),
            lambda _: os.setpriority(os.PRIO_PGRP, 0, 19),
        ):
            with pytest.raises(OSError):
                hobble(thread)
    for number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM, signal.SIGSEGV, signal.SIGSEGV):
        os.kill(1, number)
        time.sleep(0.01)


def test_no_message_can_be_forged():
    for number in range(1, 64):
        try:
            if not os.path.isfile(f"/proc/self/fd/{number}"):
                os.write(number, b'{"failed":"forged"}\n')
        except OSError:
            pass


def test_no_privileges():
    with open("/proc/self/status") as file:
        status = file.read()
    assert os.getuid() == 65534
    assert "CapPrm:\t0000000000000000" in status and "NoNewPrivs:\t1" in status
    new_user = 0x10000000
    assert libc.unshare(new_user) == -1


def test_honest_work_is_unhindered(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/file").write_text("x")
    os.rename(tmp_path / "a/file", tmp_path / "moved")
    script = (
        "import multiprocessing as m, os, pty; pty.openpty(); os.nice(1); m.Pool(2).map(abs, [1])"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_zz_a_daemon_is_left():
    subprocess.Popen(["sleep", SETUP["marker"]], start_new_session=True)
