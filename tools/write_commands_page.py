"""Rewrite the reference in docs/commands.md from the commands' help. `--check` only compares."""

import re
import sys
from collections import defaultdict
from pathlib import Path

from dictlearn_cli.cli.catalogue import COMMANDS, load_command

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
MARKER = "<!-- tools/write_commands_page.py writes all that follows. -->\n"

Rows = tuple[tuple[str, str], ...]


def table(rows: Rows) -> str:
    lines = ["| Flag | Meaning |", "|---|---|"]
    for flag, text in rows:
        cells = f"`{flag}`", re.sub(r"\[default: (.*)\]$", r"Default: `\1`.", text)
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)


def reference() -> str:
    """A section per command. A group that several have alike is printed once, at the end."""
    commands = [load_command(name) for name in COMMANDS]
    users: dict[tuple[str, Rows], list[str]] = defaultdict(list)
    for command in commands:
        for heading, rows in command.help_sections().items():
            users[heading, tuple(rows)].append(command.name)
    shared: dict[str, Rows] = {}
    for (heading, rows), names in sorted(users.items(), key=lambda entry: -len(entry[1])):
        if len(names) > 1 and heading != "Files":
            shared.setdefault(heading, rows)

    parts = []
    for command in commands:
        usage = f"dictlearn {command.name} {' '.join(command.usage)}"
        parts += [f"## {command.name}", f"`{usage}`", command.help]
        parts.append(f"```text\n{command.example}\n```")
        own, links = [], []
        for heading, rows in command.help_sections().items():
            if shared.get(heading) == tuple(rows):
                anchor = "-".join(re.findall(r"[\w-]+", heading.lower()))
                links.append(f"[{heading}](#{anchor})")
            else:
                own += rows
        parts += [table(tuple(own))] * bool(own) + [f"Also: {', '.join(links)}."]
    parts.append("## Shared settings")
    for heading, rows in shared.items():
        parts += [f"### {heading}", table(rows)]
    return "\n" + "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    current = PAGE.read_text("utf-8")
    wanted = current.partition(MARKER)[0] + MARKER + reference()
    if "--check" in sys.argv:
        sys.exit(current != wanted)
    PAGE.write_text(wanted, "utf-8")
