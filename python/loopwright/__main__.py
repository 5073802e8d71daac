"""The `loopwright` command."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

from ._files import EXECUTABLE


def main() -> None:
    if sys.argv[1:2] == ["train"] and not {"-h", "--help"} & set(sys.argv):
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
            filter(None, [libtorch(), os.getenv("LD_LIBRARY_PATH")])
        )
    # Python ignores these, and the executable would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(EXECUTABLE, ["loopwright", *sys.argv[1:]])


def libtorch() -> str:
    torch = importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        sys.exit("error: `train` needs PyTorch\n  help: run `pip install 'loopwright[train]'`")
    return str(Path(torch.origin).parent / "lib")


if __name__ == "__main__":
    main()
