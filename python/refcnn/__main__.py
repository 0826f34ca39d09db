"""The command line, which the package carries as a program of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).with_name("refcnn")
    if sys.platform == "win32":
        sys.exit(subprocess.call([program.with_suffix(".exe"), *sys.argv[1:]]))
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["refcnn", *sys.argv[1:]])


if __name__ == "__main__":
    main()
