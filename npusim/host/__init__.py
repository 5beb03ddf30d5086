"""The CPU that runs `firmware_model`: its dispatcher, its costs and its view of the chip."""
