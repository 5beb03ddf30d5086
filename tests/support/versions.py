from importlib.metadata import version

import pytest

# LiteRT 2.1 still has two of TFLite Micro's faults, so it cannot show what the right values are.
needs_mended_litert = pytest.mark.skipif(
    version("ai-edge-litert").startswith("2.1."), reason="this LiteRT has the same fault"
)
