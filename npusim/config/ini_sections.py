"""Read the sections of an ini, with what they inherit, as Vela's compiler does."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from npusim.config.base import suggest
from npusim.errors import BadInput
from npusim.files import decode_text, read_bytes

BUDGET = "arena_cache_size"  # Vela reads this one key as its summary does
_LARGEST_INI_BYTES = 1 << 20
_DEEPEST_INHERITANCE = 32


class Section(NamedTuple):
    """A section of an ini, with all that it inherits. Its keys are in lower case."""

    where: str
    values: Mapping[str, str]
    # Vela's compiler starts afresh at an `inherit` line, and so loses the keys above it.
    # Its summary does not. Each such key is given here with its value and its section.
    lost: Mapping[str, tuple[str, str]]

    @property
    def as_written(self) -> "Section":
        restored = {key: value for key, (value, _) in self.lost.items()}
        return self._replace(values={**self.values, **restored})

    def remarks(self, file: str) -> Iterator[str]:
        for section in dict.fromkeys(section for _, section in self.lost.values()):
            keys = ", ".join(key for key, (_, its) in self.lost.items() if its == section)
            yield (
                f"{file}: [{section}] sets {keys:.200} above its inherit line, so Vela's compiler "
                "ignores that, and the model is compiled likewise; put the inherit line first"
            )

    def check_not_lost(self, prefixes: Sequence[str]) -> None:
        """Refuse the section if `inherit` loses the only key with a prefix that Vela needs."""
        for prefix in map(str.lower, prefixes):
            lost = next((key for key in self.lost if key.startswith(prefix)), None)
            if lost and not any(key.startswith(prefix) for key in self.values):
                raise BadInput(
                    f"{self.where}: Vela stops without {lost:.40}, which it ignores above the "
                    f"inherit line of [{self.lost[lost][1]}]; put that line first"
                )

    def number(self, key: str, default: float) -> float:
        text = self.values.get(key.lower())
        try:
            value = default if text is None else float(text)
        except ValueError:
            value = -1
        if not isfinite(value) or value < 0:
            raise BadInput(
                f"{self.where}: {key} is '{text:.40}'; write a number such as 32, 0.125 or 500e6"
            )
        return value

    def check_spelling(self, used: Sequence[str], known: Sequence[str] = ()) -> None:
        """Vela passes over a misspelt key, and its default makes a memory as fast as can be."""
        missing = {key.lower(): key for key in used if key.lower() not in self.values}
        for key in sorted(self.values.keys() - {each.lower() for each in (*used, *known)}):
            if nearest := get_close_matches(key[:80], missing, n=1, cutoff=0.8):
                meant = missing[nearest[0]]
                raise BadInput(f"{self.where}: Vela ignores '{key:.40}'; did you mean '{meant}'?")

    def choice(self, key: str, names: tuple[str, ...]) -> str:
        """Return the name that a key chooses. The first of `names` is Vela's default."""
        text = self.values.get(key, names[0])
        name = next((each for each in names if each.lower() == text.lower()), None)
        if name is None:
            raise BadInput(f"{self.where}: {key} is '{text:.40}'; choose from {', '.join(names)}")
        return name


def read_sections(path: Path) -> dict[str, dict[str, str]]:
    import configparser

    text = decode_text(read_bytes(path, _LARGEST_INI_BYTES), path)
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        # No value runs over two lines, so an indent means nothing.
        parser.read_file((line.strip() for line in text.splitlines()), path.name)
    except configparser.Error as error:
        raise BadInput(f"{path}: not a Vela ini: {' '.join(str(error).split()):.200}") from None
    return {
        name.strip(): {key: value.strip("\"'") for key, value in parser[name].items()}
        for name in parser.sections()
    }


def section_names(sections: Mapping[str, object], prefix: str) -> list[str]:
    return [name[len(prefix) :] for name in sections if name.lower().startswith(prefix.lower())]


def choose_section(path: Path, sections: Mapping[str, object], prefix: str, wanted: str) -> str:
    names = section_names(sections, prefix)
    if not names:
        raise BadInput(f"{path}: has no [{prefix}NAME] section")
    if not wanted and len(names) > 1:
        raise BadInput(f"{path}: name a system, as in {path.name}:NAME; it has {', '.join(names)}")
    bare = wanted.lower().removeprefix(prefix.lower())
    matches = [name for name in names if not wanted or name.lower() == bare]
    if not matches:
        raise BadInput(f"{path}: has no [{prefix}{wanted}]; choose from {', '.join(names)}")
    return wanted if wanted in matches else matches[0]


def section_of(path: Path, sections: Mapping[str, Mapping[str, str]], name: str) -> Section:
    where, order = f"{path}: [{name}]", list(sections)
    spellings = {each.lower(): each for each in order} | {each: each for each in order}
    chain: list[str] = []
    while name:
        if not (found := spellings.get(name) or spellings.get(name.lower())):
            raise BadInput(f"{where}: inherits '{name}'; {suggest(name, order)}")
        if found in chain or len(chain) == _DEEPEST_INHERITANCE:
            raise BadInput(f"{where}: sections inherit from each other without end")
        chain.append(found)
        name = sections[found].get("inherit", "")
    for child, parent in pairwise(chain):
        if order.index(parent) > order.index(child):
            raise BadInput(
                f"{path}: [{child}] inherits [{parent}], and Vela's compiler knows only the "
                f"sections above; move [{parent}] above [{child}]"
            )
    values: dict[str, str] = {}
    lost: dict[str, tuple[str, str]] = {}
    for section in reversed(chain):
        is_above = "inherit" in sections[section]
        for key, value in sections[section].items():
            is_above &= key != "inherit"
            lost.pop(key, None)
            if not is_above or key == BUDGET:
                values[key] = value
            elif value != values.get(key):
                lost[key] = value, section
    return Section(where, values, lost)
