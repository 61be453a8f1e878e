"""What weft.explain returns. The library words it, so that C++ and the command say the same."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Finding:
    """One cause on one line. docs/explain.md describes the fields."""

    cause: str
    file: str
    line: int
    text: str
    arguments: list[str]
    ms: float
    why: str
    advice: str
    test: dict[str, Any] | None


class Report:
    """Prints as text, and shows as HTML in a notebook."""

    def __init__(self, forms: dict[str, str]) -> None:
        self._forms = forms
        fields = json.loads(forms[".json"])
        self.ms: float = fields["ms"]
        self.floor_ms: float | None = fields["floor_ms"]
        self.jax_ms: float | None = fields["jax"] and fields["jax"]["ms"]
        self.agrees: bool | None = fields["jax"] and fields["jax"]["agrees"]
        self.findings = [Finding(**each) for each in fields["findings"]]

    def __repr__(self) -> str:
        return self._forms[".txt"].rstrip()

    def _repr_html_(self) -> str:
        return self._forms["element"]

    def to_json(self) -> str:
        return self._forms[".json"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a page, JSON or text, as the name ends in .html, .json or .txt."""
        form = self._forms.get(Path(path).suffix.lower())
        if form is None:
            raise ValueError(
                f"cannot save a report as {path}: end the name in .html, .json or .txt"
            )
        Path(path).write_text(form, encoding="utf-8")
