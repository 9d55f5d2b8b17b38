"""Starting several processes on loopback."""

import os
import subprocess
import sys

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]


def on_loopback():
    return os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})


def launched(*program, processes=2):
    command = [*TORCHRUN, f"--nproc-per-node={processes}", "--standalone", *program]
    done = subprocess.run(command, capture_output=True, text=True, env=on_loopback(), timeout=900)
    assert done.returncode == 0, done.stderr
    return done
