"""The app's entry point. Everything but Python itself is in the folder beside it."""

import os
import sys
import traceback
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # a new file would break the signature
    # Only the standard library stays: what the user installed with `pip --user` would come before ours.
    sys.path[:] = [path for path in sys.path if Path(path).resolve().is_relative_to(Path(sys.base_prefix).resolve())]
    sys.path.append(str(Path(__file__).resolve().with_name("site-packages")))
    # py2app points these at a file that is not there if the builder's Python had no certificates. Ours are certifi's.
    if "openssl.ca" in os.environ.get("SSL_CERT_FILE", ""):
        os.environ["SSL_CERT_FILE"] = import_module("certifi").where()
        os.environ.pop("SSL_CERT_DIR", None)
    try:
        import_module("app.cli.main").main()  # by name, so that py2app does not trace it
    except Exception:
        if not sys.argv[1:]:
            raise
        sys.exit(traceback.format_exc())  # the launcher would show an alert, and a script would wait on it
