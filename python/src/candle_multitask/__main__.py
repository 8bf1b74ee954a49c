"""The `multitask` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python would only note a Ctrl-C, and raise it once the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    has_succeeded = _native.run_command(["multitask", *sys.argv[1:]])
    return 0 if has_succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
