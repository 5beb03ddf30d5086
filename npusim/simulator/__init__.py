"""The one place that wires models, firmware and the chip together."""
