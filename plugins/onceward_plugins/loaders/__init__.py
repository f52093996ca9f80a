"""Loaders for text, Markdown, HTML, PDF, DOCX, CSV and JSON Lines."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from onceward.hooks import hookimpl

if TYPE_CHECKING:
    from onceward.documents import Loader


@hookimpl
def onceward_loaders() -> Mapping[str, Loader]:
    from onceward_plugins.loaders import formatted, plain, records

    return {
        ".txt": plain.load_text,
        ".rst": plain.load_text,
        ".md": plain.load_markdown,
        ".markdown": plain.load_markdown,
        ".html": formatted.load_html,
        ".htm": formatted.load_html,
        ".pdf": formatted.load_pdf,
        ".docx": formatted.load_docx,
        ".csv": records.load_csv,
        ".tsv": records.load_csv,
        ".jsonl": records.load_json_lines,
        ".ndjson": records.load_json_lines,
    }
