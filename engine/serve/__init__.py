"""HTTP: one module for each wire format, over one internal stream, and the control API."""
