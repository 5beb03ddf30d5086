"""The readers of file formats that models, inputs and studies share."""
