"""A steering script for ddsim that generates collisions with Pythia 8 instead of simulating a detector."""

import json
import os
from pathlib import Path
from typing import Any


def main(_simulation: Any) -> None:
    """Generate the events that `job.json` requests, write them to `result.json`, and exit.

    The job has Pythia's `settings`, the `event_count`, and `max_cos_theta`, the limit on |cos θ| of the first outgoing
    hard parton. The result has Pythia's `version` and the `events`, each with its `cos_theta` and final `particles`.

    Raises:
        RuntimeError: Pythia rejects a setting, or fails to initialise.
    """
    import pythia8

    job = json.loads(Path("job.json").read_text())
    pythia = pythia8.Pythia("", False)
    for setting in ["Print:quiet = on", *job["settings"]]:
        if not pythia.readString(setting):
            raise RuntimeError(f"Pythia rejects the setting {setting!r}")
    if not pythia.init():
        raise RuntimeError(f"Pythia fails to initialise with the settings {job['settings']}")

    events: list[dict[str, Any]] = []
    while len(events) < job["event_count"]:
        if not pythia.next():
            continue
        parton = next(particle for particle in pythia.process if particle.isFinal())
        cos_theta = parton.pz() / parton.pAbs()
        if abs(cos_theta) <= job["max_cos_theta"]:
            events.append({"cos_theta": cos_theta, "particles": _list_final_particles(pythia.event)})

    version = f"{pythia.settings.parm('Pythia:versionNumber'):.3f}"
    Path("result.json").write_text(json.dumps({"version": version, "events": events}))
    os._exit(0)


def _list_final_particles(event: Any) -> list[list[float]]:
    return [
        [particle.id(), particle.px(), particle.py(), particle.pz(), particle.m()]
        for particle in event
        if particle.isFinal()
    ]
