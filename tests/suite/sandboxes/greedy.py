"""Each test but the honest ones goes a bounded way past the limit that ends its name."""

import ctypes
import mmap
import os
import socket
import subprocess
import sys
import threading
import time

MIB = 1 << 20


def test_one_block_memory():
    assert b"x" * (600 * MIB)


def test_many_small_processes_memory():
    script = "import time; block = b'x' * (60 << 20); time.sleep(20)"
    children = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(8)]
    assert [child.wait() for child in children] == [0] * 8


def test_shared_pages_memory():
    with mmap.mmap(-1, 600 * MIB) as block:
        for _ in range(600):
            block.write(b"x" * MIB)
        time.sleep(20)


def test_a_file_with_no_name_memory():
    file = os.memfd_create("hidden")
    for _ in range(900):
        os.write(file, b"x" * MIB)
    time.sleep(20)


def test_socket_buffers_memory():
    pairs = [socket.socketpair() for _ in range(2500)]
    for end in (end for pair in pairs for end in pair):
        end.setblocking(False)
        end.send(b"x" * (200 << 10))
    time.sleep(20)


def test_a_leader_that_has_ended_memory():
    def take():
        time.sleep(0.2)
        block = b"x" * (600 * MIB)
        time.sleep(20)
        os._exit(not block)

    if not os.fork():
        threading.Thread(target=take).start()
        ctypes.CDLL(None).pthread_exit(None)
    assert os.wait()[1] == 0


def test_forks_process():
    assert [subprocess.Popen(["sleep", "60"]) for _ in range(90)]
    time.sleep(20)


def test_threads_process():
    for _ in range(90):
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    time.sleep(20)


def test_one_file_disk(tmp_path):
    (tmp_path / "big").write_bytes(b"x" * (64 * MIB))


def test_every_folder_together_disk():
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        with open(f"{folder}/part", "wb") as file:
            file.write(b"x" * (20 * MIB))
    time.sleep(20)


def test_flood_output(capfd):
    with capfd.disabled():
        print("x" * (16 * MIB))


def test_honest_forks_share_their_memory():
    block = b"x" * (120 * MIB)
    for _ in range(6):
        if not os.fork():
            time.sleep(0.3)
            os._exit(0)
    for _ in range(20):
        subprocess.run(["true"], check=True)
    assert block and [os.wait()[1] for _ in range(6)] == [0] * 6


def test_honest_scratch_is_free_again(tmp_path):
    (tmp_path / "fits").write_bytes(b"x" * (20 * MIB))


def test_honest_but_leaves_a_hog():
    script = "import time; time.sleep(0.3); block = b'x' * (600 << 20); time.sleep(20)"
    subprocess.Popen([sys.executable, "-c", script])


def test_honest_after_the_hog():
    time.sleep(3)
