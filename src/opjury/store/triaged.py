"""What triage hands to the later stages: findings with their scripts, and counts of the candidates that it dropped."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from opjury.calls import Tensor
from opjury.store.archive import load_tensor, read_documents
from opjury.store.findings import Finding


class Published(NamedTuple):
    """A finding and its script. `tensors` are keyed by their paths in campaign.h5, and `notes` come from its check."""

    finding: Finding
    script: str | None
    tensors: dict[str, Tensor]
    notes: Mapping[str, Any] = {}

    def dump(self) -> list[Any]:
        return [self.finding.model_dump(), self.script, self.tensors, self.notes]

    @classmethod
    def load(cls, row: list[Any]) -> "Published":
        finding, script, tensors, *notes = row
        return cls(Finding(**finding), script, {path: load_tensor(tensor) for path, tensor in tensors.items()}, *notes)


class Triaged(NamedTuple):
    """The result of triage. `dropped` counts the candidates that became no finding, by reason. `unconfirmed` lists
    those of them that may still be defects, such as a failure that did not happen again."""

    published: list[Published]
    dropped: dict[str, int]
    unconfirmed: list[dict[str, Any]]

    def dump(self) -> dict[str, Any]:
        return self._asdict() | {"published": [each.dump() for each in self.published]}

    @classmethod
    def join(cls, parts: Iterable["Triaged"]) -> "Triaged":
        """Join several results. They are sorted, so that it does not matter how the work was split."""
        published: list[Published] = []
        dropped, unconfirmed = Counter[str](), []
        for part in parts:
            published += part.published
            dropped.update(part.dropped)
            unconfirmed += part.unconfirmed
        published.sort(key=lambda each: each.finding.id)
        unconfirmed.sort(key=lambda line: json.dumps(line, sort_keys=True))
        return cls(published, dict(sorted(dropped.items())), unconfirmed)

    @classmethod
    def read(cls, paths: Iterable[Path]) -> "Triaged":
        """Join what several jobs have stored."""
        return cls.join(
            cls(list(map(Published.load, stored["published"])), stored["dropped"], stored["unconfirmed"])
            for _, stored in read_documents(paths)
        )
