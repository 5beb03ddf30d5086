"""Hardware facts as tables: the NPU configurations and their command sets."""
