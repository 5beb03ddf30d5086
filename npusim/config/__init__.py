"""What users write: scenarios, platforms and layers, as pydantic models."""
