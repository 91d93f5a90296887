"""The parts of `emit-host`."""
