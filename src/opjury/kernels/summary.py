"""What a check that has found no defect did, and what it left out."""

from collections import Counter
from dataclasses import dataclass, field

from opjury.calls.text import printable


@dataclass
class CheckSummary:
    reference: str = ""
    judged: int = 0
    """The inputs on which the kernel was right."""
    shapes: int = 0
    longest: int = 0
    dtypes: list[str] = field(default_factory=list)
    gradients: int = 0
    """The inputs on which its gradients were right too."""
    refused: Counter[str] = field(default_factory=Counter)
    """The kernel's exceptions, by their text."""
    excused: Counter[str] = field(default_factory=Counter)
    """The inputs on which a difference was allowed for, by the name of the convention."""
    skipped: Counter[str] = field(default_factory=Counter)
    """What else was not judged, by the reason."""

    def __str__(self) -> str:
        lines = [
            f"opjury: right on {self.judged} inputs, and in its gradients on {self.gradients}, by {self.reference}. "
            f"They have {self.shapes} shapes, axes up to {self.longest:,} long, and {', '.join(self.dtypes)}."
        ]
        for title, counts in {"refused": self.refused, "excused": self.excused, "not judged": self.skipped}.items():
            lines += [f"  {title} ({count}): {reason}" for reason, count in counts.most_common(5)]
            if others := sum(count for _, count in counts.most_common()[5:]):
                lines.append(f"  {title} ({others}): others")
        return printable("\n".join(lines))
