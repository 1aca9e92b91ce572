"""The app's entry point. Everything but Python itself is in the folder beside it."""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # a new file would break the signature
    sys.path.append(str(Path(__file__).resolve().with_name("site-packages")))
    import_module("app.cli.main").main()  # by name, so that py2app does not trace it
