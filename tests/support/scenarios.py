"""Small described networks, and scenario files that hold them."""

import json


def conv(name, filters=16, **keys):
    return {"type": "conv", "name": name, "filters": filters, "kernel": 3, **keys}


def network(*layers):
    return {"input": [16, 16, 8], "layers": list(layers)}


SMALL = network(conv("first"), conv("second"))
LARGE = network(conv("first", 64), conv("second", 64))
# The Ethos-U55 takes a stride of 4 only without padding.
HOSTED = network(conv("first"), conv("second", kernel=7, stride=4))


def write_scenario(path, *jobs, **keys):
    table = {**keys, "jobs": list(jobs)}
    path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in table.items()))
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)
