"""What mpiexec runs in place of a rank. It hands its connection to the launcher, and waits.

The launcher then starts the real rank as its own child, with its own command, folder and log, and
sees exactly how it ends. Only the standard library is at hand here.
"""

import json
import os
import socket


def _main() -> None:
    wanted = ("PMI_", "MPI_", "MPIR_")
    settings = {name: value for name, value in os.environ.items() if name.startswith(wanted)}
    with socket.socket(socket.AF_UNIX) as launcher:
        launcher.connect(os.environ["YULOH_SEATS"])
        socket.send_fds(launcher, [json.dumps(settings).encode()], [int(settings["PMI_FD"])])
        launcher.recv(1)


if __name__ == "__main__":
    _main()
