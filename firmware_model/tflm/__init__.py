"""An interpreter that behaves as TensorFlow Lite Micro does."""
