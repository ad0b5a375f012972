"""Which steps of a job file are done, kept in a small file beside it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riemdask.errors import InputError
from riemdask.storage.atomic import write_bytes
from riemdask.storage.locations import exists
from riemdask.storage.stamps import stamp


@dataclass(frozen=True)
class Step:
    name: str
    key: str
    """Changes with all that decides the outputs."""
    outputs: dict[str, str]
    """By their key in the job file."""
    work: Callable[[], str]

    def stamps(self) -> dict[str, str | None]:
        return {key: stamp([path]) if exists(path) else None for key, path in self.outputs.items()}


class Progress:
    """Each step's key when it was last begun; once it ended, also the stamps of its outputs."""

    def __init__(self, job: Path) -> None:
        self.path = job.with_name(f".{job.name}.done")
        try:
            self.steps = json.loads(self.path.read_text()) if self.path.exists() else {}
        except ValueError:
            raise InputError(
                f"{self.path} is damaged. Delete it, and all steps run again."
            ) from None

    def is_done(self, step: Step) -> bool:
        return bool(step.outputs) and self.steps.get(step.name) == [step.key, step.stamps()]

    def was_cut_short(self, step: Step) -> bool:
        """Then it had leave to write its outputs, and any that are there are its own."""
        return bool(self.steps.get(step.name) == [step.key])

    @contextmanager
    def doing(self, step: Step) -> Iterator[None]:
        self._save(step.name, step.key)
        yield
        self._save(step.name, step.key, step.stamps())

    def _save(self, name: str, *state: Any) -> None:
        self.steps[name] = list(state)
        write_bytes(self.path, json.dumps(self.steps, indent=1).encode(), overwrite=True)
