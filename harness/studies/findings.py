"""What a study returns, and how it is stored."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.core.results import Table
from harness.formats.files import save_tables, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2a6fb0", "#d9730d", "#b8bec6"


@dataclass(frozen=True)
class Findings:
    tables: Sequence[Table]
    long_tables: Sequence[Table] = ()  # stored but not printed, such as a feature matrix
    figures: Mapping[str, "Figure"] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_tables(folder, self.tables, self.long_tables)
        for name, figure in self.figures.items():
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=150)
            write_file(folder / f"{name}.png", image.getvalue())
