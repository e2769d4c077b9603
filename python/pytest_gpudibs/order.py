"""What the two interpreters tell each other."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pytest

from gpudibs import Gpu


class Order(NamedTuple):
    arguments: list[str]
    plugins: list[str]
    path: str
    names: list[str]
    basetemp: str | None
    gpus: list[Gpu]


def names_of(item: pytest.Item) -> list[str]:
    """Within its file. Unlike its node id, these do not depend on the arguments or on xdist."""
    chain = item.listchain()
    files = [i for i, node in enumerate(chain) if isinstance(node, pytest.File)]
    return [node.name for node in chain[max(files, default=-1) + 1 :]]


def portable(value: Any) -> Any:
    """The same, with the repr() of whatever would not survive a pickle."""
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        if isinstance(value, dict):
            return {key: portable(part) for key, part in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(portable, value))
        return repr(value)
    return value


def send(file: IO[bytes], kind: str, content: object) -> None:
    file.write(pickle.dumps((kind, portable(content))))
    file.flush()


def receive(file: IO[bytes]) -> Iterator[tuple[str, Any]]:
    """Up to one that a crash has cut short."""
    file.seek(0)
    while True:
        try:
            yield pickle.load(file)
        except (EOFError, pickle.UnpicklingError):
            return
