"""Reads YAML 1.2 as plain JSON data, and remembers the line of everything in it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from evalbatch.errors import SuiteError

MAX_VALUES = 200_000
MAX_CHARACTERS = 16 * 2**20
MAX_DEPTH = 100

Location = tuple[str | int, ...]


@dataclass
class YamlDocument:
    data: Any
    lines: dict[Location, int]

    def line_of(self, location: Location) -> int:
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)


def read_yaml(path: Path) -> YamlDocument:
    yaml = YAML(typ="safe", pure=True)
    try:
        with path.open("rb") as file:
            root = yaml.compose(file)
        converter = _Converter(yaml, path)
        return YamlDocument(None if root is None else converter.convert(root, ()), converter.lines)
    except OSError as error:
        raise SuiteError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except RecursionError:
        raise SuiteError(f"{path} is nested more than {MAX_DEPTH} levels deep.") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        begun = f" ({error.context} that starts on line {error.context_mark.line + 1})" if error.context_mark else ""
        remedy = (
            "Indent with spaces."
            if "'\\t'" in str(error.problem)
            else "Put text that has : , # [ ] { } * or \\ in single quotes."
        )
        raise SuiteError(f"{path}:{mark.line + 1}: not valid YAML: {error.problem}{begun}. {remedy}") from None
    except YAMLError as error:
        raise SuiteError(f"{path} is not YAML in UTF-8: {' '.join(str(error).split())}") from None


class _Converter:
    """Counts what aliases expand to, so that a few lines cannot unfold into gigabytes."""

    def __init__(self, yaml: YAML, path: Path) -> None:
        self.yaml, self.path = yaml, path
        self.lines: dict[Location, int] = {}
        self.values = self.characters = 0
        self.converted: dict[int, tuple[Any, int, int]] = {}

    def fail(self, node: Node, message: str) -> SuiteError:
        return SuiteError(f"{self.path}:{node.start_mark.line + 1}: {message}")

    def convert(self, node: Node, location: Location) -> Any:
        before = self.values, self.characters
        # An alias is counted again, but not converted again.
        data, values, characters = self.converted.get(id(node)) or (
            ...,
            1,
            len(node.value) if isinstance(node.value, str) else 0,
        )
        self.values, self.characters = self.values + values, self.characters + characters
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // 2**20} MiB of text"
            raise self.fail(node, f"too large: with its aliases expanded, the file is past the limit of {limits}")
        if len(location) > MAX_DEPTH:
            raise self.fail(node, f"nested more than {MAX_DEPTH} levels deep, or an alias holds itself")
        self.lines.setdefault(location, node.start_mark.line + 1)
        if data is not ...:
            return data
        if isinstance(node, MappingNode):
            data = self.mapping(node, location)
        elif isinstance(node, SequenceNode):
            data = [self.convert(item, (*location, place)) for place, item in enumerate(node.value)]
        else:
            data = self.scalar(node)
        self.converted[id(node)] = data, self.values - before[0], self.characters - before[1]
        return data

    def mapping(self, node: MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise self.fail(key_node, "a key must be plain text; put a value that starts with { in quotes")
            if key_node.tag.endswith(":merge"):
                for source in value_node.value if isinstance(value_node, SequenceNode) else [value_node]:
                    if not isinstance(source, MappingNode):
                        raise self.fail(key_node, "`<<` takes a mapping, or a list of them")
                    merged = self.convert(source, (*location, key)) | merged
                continue
            if key in own:
                raise self.fail(
                    key_node, f"the key '{key}' is repeated (first on line {self.lines[*location, key]}); keep one"
                )
            self.lines[*location, key] = key_node.start_mark.line + 1
            own[key] = self.convert(value_node, (*location, key))
        return merged | own

    def scalar(self, node: Node) -> Any:
        tag = str(node.tag).removeprefix("tag:yaml.org,2002:")
        # YAML 1.2 has no dates, and no `_` in numbers. An id such as 007 keeps its zeros.
        if (
            tag in ("str", "timestamp", "value", "merge")
            or "_" in node.value
            or (tag == "int" and _zero_padded(node.value))
        ):
            # A suite written as JSON spells an emoji as a surrogate pair.
            return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if tag not in ("int", "float", "bool", "null") or node.value.lower().lstrip("+-") in (".nan", ".inf"):
            raise self.fail(node, f"'{node.value}' is not a JSON value; put it in quotes, with no tag")
        try:
            if (value := self.yaml.constructor.construct_object(node)) in (math.inf, -math.inf):
                raise ValueError
            return value
        except (ValueError, KeyError):
            raise self.fail(node, f"'{node.value[:40]}' cannot be read as {tag}; put it in quotes") from None


def _zero_padded(digits: str) -> bool:
    return len(digits) > 1 and digits[0] == "0" and digits.isdigit()
