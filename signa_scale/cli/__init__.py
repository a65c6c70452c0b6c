"""The command line: parse, call the API, print."""

import atexit
import errno
import signal
import sys
import time
import warnings

from signa_scale.errors import Interrupted, SignaError, printable_lines
from signa_scale.runtime.interrupts import interruptible

# Most errors strike every rank. Once the first has reported and left, torchrun ends the others, so
# they speak only of errors that were theirs alone.
FIRST_RANK_HEAD_START = 5.0


def _describe(error: Exception) -> str:
    if isinstance(error, Interrupted):
        return str(error)
    if isinstance(error, MemoryError):
        return "Error: Out of memory."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"Error: {error.strerror}. Nothing incomplete was kept: free some space and retry."
    if isinstance(error, OSError) and error.filename:
        return f"Error: {error.filename}: {error.strerror}."
    return f"Error: {error}"


def main() -> None:
    # Importing PyG causes this warning, and our users can do nothing about it.
    warnings.filterwarnings("ignore", "`torch.jit.script` is")
    try:
        with interruptible():
            # Loading the commands takes long enough for a Ctrl-C to arrive.
            from signa_scale.cli.app import run_command

            run_command()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except (SignaError, OSError, MemoryError) as error:
        from signa_scale.progress import is_first_rank

        if not is_first_rank():
            time.sleep(FIRST_RANK_HEAD_START)
        print(printable_lines(_describe(error)), file=sys.stderr)
        sys.exit(128 + error.signal_number if isinstance(error, Interrupted) else 1)
    finally:
        # The work is over, and a Ctrl-C in the libraries' exit hooks would print a traceback.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
