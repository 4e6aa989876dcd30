"""Runs a command inside a container, and ends the container when standard input is closed.

Killing Docker's client leaves its container running. But standard input is closed however the job ends.
"""

import os
import select
import subprocess
import sys
import threading


def _exit_on_hangup() -> None:
    watch = select.poll()
    watch.register(0, 0)  # no event but the hang-up, since the input is the command's to read
    watch.poll()
    os._exit(1)


if __name__ == "__main__":
    command = subprocess.Popen(sys.argv[1:])
    threading.Thread(target=_exit_on_hangup, daemon=True).start()
    code = command.wait()
    os._exit(128 - code if code < 0 else code)  # a signal is reported as a shell does
