"""`mlx_lm.server`, with the same BLAS and precision as Hone."""

import sys

from common import at_its_best, job, mx
from mlx_lm import server

load = server.load


def load_at_its_best(*given, **named):
    model, *rest = load(*given, **named)
    mx.eval(at_its_best(model).parameters())
    return model, *rest


server.load = load_at_its_best
sys.argv = ["mlx_lm.server", "--model", job["folder"], "--port", str(job["port"]), "--log-level", "ERROR"]
server.main()
