"""What the script `pgn-hf` runs. It stands outside the package, whose import takes seconds."""

import signal
import sys
from importlib.util import find_spec, module_from_spec


def main() -> int:
    # Some libraries swallow a KeyboardInterrupt while they are imported, and others abort. So Ctrl-C simply ends the
    # process until the command has something to clean up. A shell starts background jobs with Ctrl-C ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    # The package without running its __init__.py: the command reads its flags first, and registers the models after.
    spec = find_spec("pgn_hf")
    assert spec is not None
    sys.modules.setdefault("pgn_hf", module_from_spec(spec))
    from pgn_hf import cli

    return cli.main()
