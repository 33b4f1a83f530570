"""Select the C++ writer that records the events of a simulation job in `hits.root`."""

from typing import Any, Callable

from .headers import declare_header


def select_writer(session: Any, settings: dict[str, Any]) -> tuple[Callable[..., None], list[float]]:
    """Compile the writer that `settings` needs, and create its action sequences.

    Args:
        session: A `geant4.Session` with the detector loaded, before its kernel is configured.
        settings: The `detector` entry of a job, as `sciglass_opt.simulation.chunks.run_chunk` writes it.

    Returns:
        The C++ function that simulates events, and its arguments after the kernel, the seed and the event count.
    """
    import dd4hep
    import ROOT

    kernel = session.geant4.kernel()
    _add_branch_sources(kernel, settings["fields"])
    if settings["record_deposits"]:
        declare_header("ownership.h")
        declare_header("deposits.h")
        kernel.steppingAction()  # Creates the action sequence.
        return ROOT.sciglass_opt.simulate_deposits, []
    if settings["slice_ns"] is not None:
        declare_header("steps.h")
        kernel.trackingAction()  # Creates the action sequence.
        description = kernel.detectorDescription()
        tracker_radius_mm = description.constantAsDouble("tracker_region_rmax") / dd4hep.mm
        tracker_half_length_mm = description.constantAsDouble("tracker_region_zmax") / dd4hep.mm
        return ROOT.sciglass_opt.simulate_steps, [tracker_radius_mm, tracker_half_length_mm, settings["slice_ns"]]
    return ROOT.sciglass_opt.simulate_hits, []


def _add_branch_sources(kernel: Any, fields: list[str]) -> None:
    """Compile and install the actions that record the optional ones of `fields`, as `io.hits` names them."""
    import ROOT

    if {"time_ns", "particle", "contributions", "trajectories"}.isdisjoint(fields):
        return
    declare_header("truth.h")
    ROOT.sciglass_opt.record_truth(kernel.get(), "particle" in fields, "contributions" in fields)
    if "trajectories" in fields:
        declare_header("trajectories.h")
        ROOT.sciglass_opt.record_trajectories(kernel.get())
