"""Run a script as a rank: `python rank.py SCRIPT ...` or `python rank.py -m MODULE ...`.

A rank that ends well waits for the others. Only here can its exit status be seen early enough to
keep one that has failed from waiting.
"""

import faulthandler
import os
import runpy
import sys
from typing import Final

FAILED: Final = "YULOH_RANK_FAILED"


def _main() -> None:
    faulthandler.enable()  # a crash in native code leaves a traceback in the log too
    del sys.argv[0]
    try:
        if sys.argv[0] == "-m":
            del sys.argv[0]
            sys.path.insert(0, os.getcwd())
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            os.environ[FAILED] = "1"
        raise


if __name__ == "__main__":
    _main()
