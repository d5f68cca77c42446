"""Macaque V4 responses to natural images (Cowley et al. 2023)."""

from pathlib import PurePosixPath
from zipfile import ZipFile

import numpy as np

from benchmark_core import Dataset, InputError, Session
from v1bench_datasets.images import decode_all
from v1bench_datasets.published import files

MONKEYS = {"190923": "WE", "201025": "PE", "210225": "PE", "210325": "PE", "210621": "RA"}


def _dates(session: int | str | None) -> list[str]:
    asked = list(MONKEYS) if session is None else [s.strip() for s in str(session).split("+")]
    for date in asked:
        if date not in MONKEYS:
            raise InputError(
                f"cowley2023 has no session {date!r}. "
                f"Choose from {', '.join(MONKEYS)}, and join several with +."
            )
    return sorted(set(asked))


def load(session: int | str | None = None) -> Dataset:
    """All five sessions, or those whose dates `session` joins with +."""
    dates = _dates(session)
    paths = files("cowley2023", lambda path: any(date in path for date in dates))
    sources: dict[str, bytes] = {}
    sessions = []
    for date in dates:
        with ZipFile(paths[f"images_{date}.zip"]) as archive:
            # The numbers are zero-padded, so name order is response order.
            members = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
            jpegs = {f"{date}/{PurePosixPath(name).stem}": archive.read(name) for name in members}
        sources |= jpegs
        # (unit, image[, repeat]): single trials were published for one session only.
        path = paths.get(f"responses_raw_{date}.npy") or paths[f"responses_{date}.npy"]
        responses = np.load(path, allow_pickle=False).T
        sessions.append(
            Session(responses, subject=MONKEYS[date], name=date, area="V4", stimuli=list(jpegs))
        )
    return Dataset(
        decode_all(sources),
        sessions,
        ids=list(sources),
        group="none",
        aligned=True,
        name="cowley2023",
    )
