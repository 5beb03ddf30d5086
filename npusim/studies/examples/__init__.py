"""Make the files of `npusim examples`. Only the scenarios are stored; the rest come from them."""

from pathlib import Path

from npusim.config.limits import Limits
from npusim.network import build_tflite
from npusim.simulator.simulator import Simulator
from npusim.simulator.target import Target
from npusim.studies.examples.shapes import shapes_model, shapes_pictures
from npusim.studies.inspection import inspect_target

BOARD, INPUT = "himax-we2", "random:1"
CONTENTS = {
    "keywords.tflite": "a keyword spotter; its weights are seeded, not trained",
    "keywords.log": f"a simulated log of it on a {BOARD}, with the input {INPUT}",
    "stale.log": "a simulated log of a board whose NPU never got that input",
    "shapes.tflite": "a small classifier, trained on drawings of four shapes",
    "shapes/": "other such drawings, with a folder for each class",
    "scenarios/": "networks, schedules, sweeps and whole chips, as TOML",
}
_LOG_HEADING = "npusim simulated this log. No board printed it.\r\n"


def example_files() -> dict[str, bytes]:
    """Return each file's bytes by its name. They are the same at every call."""
    scenarios = _scenarios_folder()
    keywords = scenarios / "keyword_spotting.toml"
    board = Simulator(keywords, platform=BOARD, npu="ethos-u55-64")
    files = {
        "keywords.tflite": inspect_target(Target.of(keywords), {}, disassemble=False).binary,
        "keywords.log": (_LOG_HEADING + board.run([INPUT]).uart).encode(),
        "stale.log": (_LOG_HEADING + board.run(["zeros"]).uart).encode(),
        "shapes.tflite": build_tflite(shapes_model(), Path(), Limits()),
    }
    files |= {f"shapes/{name}": picture for name, picture in shapes_pictures()}
    for path in sorted(scenarios.glob("*.toml")):
        files[f"scenarios/{path.name}"] = path.read_bytes()
    return files


def _scenarios_folder() -> Path:
    """A wheel has the scenarios inside the package, and a clone has them beside it."""
    package = Path(__file__).parents[2]
    return (
        package / "scenarios" if (package / "scenarios").is_dir() else package.parent / "scenarios"
    )
