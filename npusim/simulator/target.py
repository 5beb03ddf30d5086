"""What the user pointed at, with their overrides, as a scenario."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from npusim.config.base import Settings, suggest, validate
from npusim.config.platform_files import preset_names
from npusim.config.scenario import Scenario
from npusim.config.tables import Table, merged, read_toml, with_key
from npusim.errors import BadInput
from npusim.files import protect

NETWORK_NAME = "the network"  # of a target that is no file
_ARRAY_KEYS = ("weights", "bias", "constant")
_TABLES = ("platform", "cores", "shared_memories", "limits")
_CHIP_KEYS = ("cores", "shared_memories", "masters")
_FILES = ("model", "tensors", "input", "expected")


@dataclass(frozen=True)
class Target:
    """A scenario before validation, so that any key can still be changed."""

    table: Table
    name: str  # for messages
    base_dir: Path = Path()  # that the scenario's own paths are relative to

    @classmethod
    def of(cls, source: "str | PathLike[str] | Settings | Target") -> "Target":
        if isinstance(source, Target):
            return source
        if isinstance(source, Settings):
            return cls({"jobs": [{"network": source}]}, NETWORK_NAME)
        if not isinstance(source, str | PathLike):
            raise BadInput(f"the target is {type(source).__name__}; give a path or a Network")
        path = Path(source)
        if path.suffix.lower() != ".toml":
            return cls({"jobs": [{"model": str(path)}]}, str(path))
        table = read_toml(path)
        cores = table.get("cores")
        for own in table.get("platform"), *(cores.values() if isinstance(cores, dict) else ()):
            match own:
                case dict({"preset": str(preset)}) if preset.lower() not in preset_names():
                    own["preset"] = str(path.parent / preset)
        return cls(table, str(path), path.parent)

    def on(
        self,
        platform: "str | PathLike[str] | None",
        npu: str | None,
        memory_mode: str | None,
        settings: Mapping[str, Any] | None,
    ) -> "Target":
        """With the options that every command has. None changes nothing."""
        return self.with_settings(common_settings(platform, npu, memory_mode, settings))

    def with_settings(self, settings: Mapping[str, Any]) -> "Target":
        """Paths in `settings` are relative to the working directory, as a user types them."""
        table = self.table
        for key, value in settings.items():
            if value is None:
                continue
            self.check_key(key)
            last = key.rpartition(".")[2]
            if key == "platform.vela_options" and isinstance(cores := table.get("cores"), dict):
                table = merged(table, {"cores": {name: {last: value} for name in cores}})
                continue
            # Inside a network, `input` is a shape or a layer's name.
            if key.startswith("jobs.") and last in (_ARRAY_KEYS if ".network." in key else _FILES):
                value = self._from_here(value)
            if isinstance(value, Mapping) and key.partition(".")[0] in _TABLES:
                table = merged(table, with_key({}, key, value))  # it lists changes, not the whole
            else:
                table = with_key(table, key, str(value) if isinstance(value, PathLike) else value)
        return replace(self, table=table)

    def check_key(self, key: str) -> None:
        """A slip in a core's name would otherwise make a new core, which runs nothing."""
        match key.split("."), self.table.get("cores"):
            case ["cores", core, _, *_], dict(cores) if core not in cores:
                raise BadInput(f"{key}: there is no core '{core}'; {suggest(core, list(cores))}")

    def on_own_core(self, job: int) -> "Target":
        """With that job's core and placement as the only platform. The caller chooses the jobs."""
        scenario = self.scenario()
        own = scenario.core_tables[scenario.job_cores[job]]
        table = {key: value for key, value in self.table.items() if key not in _CHIP_KEYS}
        return replace(self, table=table | {"platform": {**own, **scenario.jobs[job].placement}})

    def _from_here(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._from_here(each) for each in value]
        if not isinstance(value, str | PathLike) or self.base_dir == Path():
            return str(value) if isinstance(value, PathLike) else value
        is_only_there = _exists(self.base_dir / value) and not _exists(Path(value))
        return str(value) if is_only_there or _is_generator(value) else str(Path(value).absolute())

    def sources(self, own: Sequence[str], given: Any) -> tuple[Sequence[Any], Path]:
        """What the caller gave, or else the job's own, with the folder that paths start from."""
        if given is None:
            return own, self.base_dir
        return (given if isinstance(given, list | tuple) else [given]), Path()

    def scenario(self) -> Scenario:
        return validate(Scenario, self.table, self.name)

    def check_paths(self, scenario: Scenario, *others: Path | None) -> None:
        """Report every missing file at once. The others are the user's, even if left unread."""
        paths = [*self._paths(scenario), *filter(None, others)]
        for path in paths:
            protect(path)
        missing = dict.fromkeys(f"{path!s:.300}" for path in paths if not _exists(path))
        if missing:
            raise BadInput(f"no such file{'s' * (len(missing) > 1)}: {', '.join(missing)}")

    def _paths(self, scenario: Scenario) -> Iterator[Path]:
        presets = (str(table.get("preset")) for table in scenario.core_tables.values())
        yield from (Path(preset) for preset in presets if preset.lower().endswith(".toml"))
        for job in scenario.jobs:
            inputs = [source for source in job.input if not _is_generator(source)]
            names = [*filter(None, [job.model, job.tensors]), *inputs, *job.expected]
            names += _array_files(job.network)
            yield from (self.base_dir / name for name in names)


def common_settings(
    platform: "str | PathLike[str] | None",
    npu: str | None,
    memory_mode: str | None,
    settings: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """Turn the options that every command has into scenario keys, and leave out each None."""
    named = {"platform.preset": platform, "platform.npu": npu, "platform.memory_mode": memory_mode}
    return {
        key: value for key, value in (named | dict(settings or {})).items() if value is not None
    }


def _array_files(network: Any) -> Iterator[str]:
    """The files that a described network names. It may not have been validated yet."""
    pending = [network]
    while pending:
        if isinstance(table := pending.pop(), Mapping | Settings):
            keys = dict(table)
            values = map(keys.get, _ARRAY_KEYS)
            yield from (value.replace("\\", "/") for value in values if isinstance(value, str))
            if isinstance(layers := keys.get("layers"), list):
                pending += reversed(layers)


def _is_generator(source: Any) -> bool:
    from npusim.inputs import is_generator

    return is_generator(source)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # such as a name that is too long
        return False
