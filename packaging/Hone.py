"""The app's entry point. Everything but Python itself is in the folder beside it."""

import os
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # a new file would break the signature
    sys.path.append(str(Path(__file__).resolve().with_name("site-packages")))
    # py2app points these at a file that is not there if the builder's Python had no certificates. Ours are certifi's.
    if "openssl.ca" in os.environ.get("SSL_CERT_FILE", ""):
        os.environ["SSL_CERT_FILE"] = import_module("certifi").where()
        os.environ.pop("SSL_CERT_DIR", None)
    import_module("app.cli.main").main()  # by name, so that py2app does not trace it
