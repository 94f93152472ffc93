"""Runnel is the default platform, with four devices, and JAX's CPU back end is the oracle."""

import os

os.environ["JAX_PLATFORMS"] = "runnel,cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
os.environ.pop("RUNNEL_FLAGS", None)
