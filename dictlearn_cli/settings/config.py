"""Reading YAML settings as people type them.

The file is only composed into nodes, never constructed. So every value stays the text that was
typed and goes to the same parser as a flag (YAML would make `1e-3` a string and `010` eight),
each key keeps its line number, and aliases are never expanded.
"""

import re
from dataclasses import dataclass

import yaml

from dictlearn_cli.settings.errors import SettingsError

MAX_CONFIG_BYTES = 64 * 1024
MAX_LIST_LENGTH = 16
# Tabs that cannot be indentation: those after a word, and those before a comment or a line end.
INNER_TABS = re.compile(r"(?<=\S)[ \t]*\t|^[ \t]+(?=#|\r?$)", re.MULTILINE)

Value = str | list[str] | None


@dataclass(frozen=True)
class Entry:
    """One `key: value`. Keys are in lower case with `-` for `_`, like flags."""

    section: str | None
    key: str
    value: Value
    place: str  # file and line, for messages


def parse_config(content: bytes, name: str) -> list[Entry]:
    """The entries of a YAML file: those at the top level, and those one level down."""
    if len(content) > MAX_CONFIG_BYTES:
        raise SettingsError(
            f"{name}: larger than the limit of {MAX_CONFIG_BYTES // 1024} KiB for settings; "
            "is it the right file?"
        )
    documents = [node for node in _compose(content, name) if not _is_empty(node)]
    if len(documents) > 1:
        raise SettingsError(f"{_place(name, documents[1])}: a second document; remove the ---")
    entries = []
    for key, node, place in _pairs(documents[0], name) if documents else []:
        if isinstance(node, yaml.MappingNode):
            entries += [
                Entry(key, inner, _value(value, inner, at), at)
                for inner, value, at in _pairs(node, name)
            ]
        else:
            entries.append(Entry(None, key, _value(node, key, place), place))
        if len(entries) > MAX_CONFIG_BYTES // 16:
            raise SettingsError(f"{place}: aliases repeat more settings than the limit allows")
    return entries


def _compose(content: bytes, name: str) -> list[yaml.Node]:
    try:
        # PyYAML decodes by the byte order mark, but refuses some blanks that look like spaces.
        text = content.decode(yaml.reader.Reader(content).encoding or "utf-8")
        text = INNER_TABS.sub(" ", text.replace("\N{NO-BREAK SPACE}", " "))
        return list(yaml.compose_all(text, Loader=yaml.SafeLoader))
    except (yaml.reader.ReaderError, UnicodeError):
        raise SettingsError(f"{name}: not plain text; save the settings as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        advice = "use spaces, not tabs" if "'\\t'" in str(error.problem) else "write key: value"
        if "escape" in str(error.problem):
            advice = "put text with a backslash in single quotes"
        raise SettingsError(f"{name}, line {line}: {error.problem}; {advice}") from None
    except (ValueError, OverflowError):
        raise SettingsError(f"{name}: a backslash in double quotes; use single ones") from None
    except RecursionError:
        raise SettingsError(f"{name}: nested past the limit of one level") from None


def _pairs(mapping: yaml.Node, name: str) -> list[tuple[str, yaml.Node, str]]:
    """Key, value and place of each line of a mapping, with what `<<: *anchor` brings in."""
    if not isinstance(mapping, yaml.MappingNode):
        raise SettingsError(
            f"{_place(name, mapping)}: expected key: value, with a space after the colon"
        )
    own = _unique(mapping, name)
    if "<<" in own:
        merged, place = own.pop("<<")
        if not isinstance(merged, yaml.MappingNode):
            raise SettingsError(f"{place}: << takes one anchor of a section")
        own = _unique(merged, name) | own
    return [(key, node, place) for key, (node, place) in own.items()]


def _unique(mapping: yaml.MappingNode, name: str) -> dict[str, tuple[yaml.Node, str]]:
    found: dict[str, tuple[yaml.Node, str]] = {}
    for key_node, node in mapping.value:
        place = _place(name, key_node)
        if not isinstance(key_node, yaml.ScalarNode):
            raise SettingsError(f"{place}: a key must be the name of a setting")
        key = "-".join(key_node.value.lower().replace("_", " ").split()).lstrip("-")
        if key in found:
            raise SettingsError(f"{place}: {key} is given twice; keep one")
        found[key] = node, place
    return found


def _value(node: yaml.Node, key: str, place: str) -> Value:
    if isinstance(node, yaml.ScalarNode):
        return None if _is_empty(node) else node.value
    items = node.value
    if len(items) > MAX_LIST_LENGTH or not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise SettingsError(
            f"{place}: {key} is past the limit of one value, or a list of {MAX_LIST_LENGTH} "
            "plain values; remove the nesting"
        )
    return [item.value for item in items]


def _is_empty(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag == "tag:yaml.org,2002:null"


def _place(name: str, node: yaml.Node) -> str:
    return f"{name}, line {node.start_mark.line + 1}"
