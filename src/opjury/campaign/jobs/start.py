"""What a rule's shell starts: `start.py JOB OUTPUT INPUT...`. It hands the job to the server in `forking.py`, or runs
the job itself if no server answers. It imports next to nothing, so that it starts quickly."""

import json
import os
import socket
import sys
from contextlib import suppress

ADDRESS = "OPJURY_JOB_SERVER"
_PATIENCE_SECONDS = 20


def _is_answered(connection: socket.socket, address: str) -> bool:
    connection.settimeout(_PATIENCE_SECONDS)
    try:
        connection.connect(address)
        return bool(connection.recv(1))
    except TimeoutError:  # the server is frozen, so keep the next job from waiting for it too
        with suppress(FileNotFoundError):
            os.unlink(address)
        return False
    except OSError:
        return False
    finally:
        connection.settimeout(None)


def main() -> None:
    arguments = sys.argv[1:]
    with socket.socket(socket.AF_UNIX) as connection:
        if ADDRESS not in os.environ or not _is_answered(connection, os.environ[ADDRESS]):
            os.execv(sys.executable, [sys.executable, "-m", "opjury.campaign.jobs.main", *arguments])
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        status = connection.recv(1)
    sys.exit(status[0] if status else "Error: the job's process was killed, perhaps for want of memory.")


if __name__ == "__main__":
    main()
