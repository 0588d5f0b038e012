"""What the pages of `report` and `compare` share. A page is one file that loads nothing else."""

import base64
import html
from typing import Any

# Should any text ever get past `as_text`, the browser still runs no script and fetches nothing.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def whole_page(title: str, style: str, body: str) -> str:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{as_text(title)}</title>
<style>{style}</style>
</head>
<body>
<h1>{as_text(title)}</h1>
{body}
</body>
</html>
"""


def as_text(value: Any) -> str:
    """All that comes from a user or a file passes through here, so that none becomes markup."""
    return html.escape(f"{value:.4g}" if isinstance(value, float) else str(value))


def inline_image(
    kind: str, contents: bytes, title: str, size: tuple[int, int] | None = None
) -> str:
    """With a `size`, the browser decodes it only when it is scrolled to."""
    lazy = f' width="{size[0]}" height="{size[1]}" loading="lazy"' if size else ""
    data = base64.b64encode(contents).decode()
    return f'<img alt="{as_text(title)}"{lazy} src="data:image/{kind};base64,{data}">'
