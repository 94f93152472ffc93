"""Times Runnel beside its peers, and writes docs/performance.md. Run it with `make bench`."""

import os

# These are read when the peers are imported.
os.environ.pop("JAX_PLATFORMS", None)
os.environ["JAX_DEFAULT_DEVICE"] = "cpu"
os.environ["PYKEOPS_VERBOSE"] = os.environ["KEOPS_VERBOSE"] = "0"
# Peers get the BLAS kernels that they would pick for themselves.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
