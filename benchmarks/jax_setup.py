"""JAX, tuned for this work: float64, a device per core, and small loops compiled whole."""

import os

DEVICES = 2
os.environ["XLA_FLAGS"] = (
    f"--xla_force_host_platform_device_count={DEVICES} "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
)

import jax  # noqa: E402

jax.config.update("jax_enable_x64", True)
