"""Reading YAML settings as people type them.

Every value stays the text that was typed and goes to the same parser as a flag (YAML would make
`1e-3` a string and `010` eight), and each key keeps its line number.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import yaml

from dictlearn_cli.settings.errors import SettingsError

# Round limits, far above any real settings file, so that a wrong file is refused at once.
MAX_CONFIG_BYTES = 64 * 1024
MAX_LIST_LENGTH = 16
MAX_LINES = 4096  # after aliases are expanded
EMPTY = "tag:yaml.org,2002:null"
# Tabs that cannot be indentation: those after a word, and those before a comment or a line end.
INNER_TABS = re.compile(r"(?<=\S)[ \t]*\t|^[ \t]+(?=#|\r?$)", re.MULTILINE)


@dataclass(frozen=True)
class ConfigLine:
    """One `key: value`. Keys are in lower case with `-` for `_`, like flags."""

    key: str
    value: Any  # text, a list of texts or None, once `parse_config` has checked it
    place: str  # file and line, for messages
    section: str | None = None


def parse_config(content: bytes, name: str) -> list[ConfigLine]:
    """The lines of a YAML file: those at the top level, and those one level down."""
    if len(content) > MAX_CONFIG_BYTES:
        raise SettingsError(
            f"{name}: larger than the limit of {MAX_CONFIG_BYTES // 1024} KiB for settings; "
            "is it the right file?"
        )
    lines = []
    for top in _load(content, name).values():
        if isinstance(top.value, dict):
            lines += [_unless_nested(replace(line, section=top.key)) for line in top.value.values()]
        else:
            lines.append(_unless_nested(top))
        if len(lines) > MAX_LINES:
            raise SettingsError(f"{top.place}: aliases repeat more settings than the limit allows")
    return lines


class _Constructor(yaml.constructor.BaseConstructor):
    """PyYAML's own silently keeps the last of two equal keys, and forgets their lines."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def place(self, node: yaml.Node) -> str:
        return f"{self.name}, line {node.start_mark.line + 1}"

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        lines: dict[str, ConfigLine] = {}
        for typed, value in node.value:
            place = self.place(typed)
            if not isinstance(typed, yaml.ScalarNode):
                raise SettingsError(f"{place}: a key must be the name of a setting")
            key = "-".join(typed.value.lower().replace("_", " ").split()).lstrip("-")
            if key in lines:
                raise SettingsError(f"{place}: {key} is given twice; keep one")
            found = None if value.tag == EMPTY else self.construct_object(value)
            lines[key] = ConfigLine(key, found, place)
        merged = lines.pop("<<", ConfigLine("<<", {}, ""))
        if not isinstance(merged.value, dict):
            raise SettingsError(f"{merged.place}: << takes one anchor of a section")
        return merged.value | lines


def _load(content: bytes, name: str) -> dict[str, ConfigLine]:
    constructor = _Constructor(name)
    try:
        # PyYAML decodes by the byte order mark, but refuses some blanks that look like spaces.
        text = content.decode(yaml.reader.Reader(content).encoding or "utf-8")
        text = INNER_TABS.sub(" ", text.replace("\N{NO-BREAK SPACE}", " "))
        nodes = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.tag != EMPTY]
        if len(nodes) > 1:
            raise SettingsError(f"{constructor.place(nodes[1])}: a second document; remove the ---")
        if nodes and not isinstance(nodes[0], yaml.MappingNode):
            raise SettingsError(
                f"{constructor.place(nodes[0])}: expected key: value, with a space after the colon"
            )
        return constructor.construct_document(nodes[0]) if nodes else {}
    except (RecursionError, yaml.constructor.ConstructorError):
        raise SettingsError(f"{name}: nested past the limit of one level") from None
    except (yaml.reader.ReaderError, UnicodeError):
        raise SettingsError(f"{name}: not plain text; save the settings as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        advice = "use spaces, not tabs" if "'\\t'" in str(error.problem) else "write key: value"
        if "escape" in str(error.problem):
            advice = "put text with a backslash in single quotes"
        raise SettingsError(f"{name}, line {line}: {error.problem}; {advice}") from None
    except SettingsError:
        raise
    except (ValueError, OverflowError):
        raise SettingsError(f"{name}: a backslash in double quotes; use single ones") from None


def _unless_nested(line: ConfigLine) -> ConfigLine:
    items = line.value if isinstance(line.value, list) else [line.value]
    if len(items) > MAX_LIST_LENGTH or any(isinstance(item, list | dict) for item in items):
        raise SettingsError(
            f"{line.place}: {line.key} is past the limit of one value, or a list of "
            f"{MAX_LIST_LENGTH} plain values; remove the nesting"
        )
    return line
