"""What a rule's shell starts: `stage.py MODULE ARGUMENT...`. It hands the job to `forking.py`, if that is running.

It imports next to nothing, since its point is to start quickly.
"""

import json
import os
import socket
import sys

ADDRESS = "OPJURY_JOB_SERVER"


def main() -> None:
    module, *arguments = sys.argv[1:]
    with socket.socket(socket.AF_UNIX) as connection:
        if ADDRESS not in os.environ or connection.connect_ex(os.environ[ADDRESS]):
            os.execv(sys.executable, [sys.executable, "-m", f"opjury.cli.{module}", *arguments])
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps([module, arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        status = connection.recv(1)
    sys.exit(status[0] if status else "Error: the job's process was killed, perhaps for want of memory.")


if __name__ == "__main__":
    main()
