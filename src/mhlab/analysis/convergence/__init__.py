"""Whether chains have converged. Start reading at `verdict`."""
