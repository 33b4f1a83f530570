"""Tell the user which settings of the steering file, the script that configures ddsim, do not apply in a campaign."""

from collections.abc import Sequence

from sciglass_opt.simulation.geometry import Readout
from sciglass_opt.simulation.steering_checks import SteeringSettings
from sciglass_opt.simulation.steering_file import SteeringFile

_EXPLANATIONS = {
    "geometry": "overridden by evaluator.file",
    "input": "overridden by evaluator.samples",
    "seed": "overridden by the campaign's seed",
    "physics": "overridden by evaluator.physics",
    "process": "overridden, since the campaign controls ddsim's run and output",
    "output file": "used only if ddsim writes its own output file for a stage",
}


def describe_steering(
    steering: SteeringFile, settings: SteeringSettings, has_optical_physics: bool, readouts: Sequence[Readout]
) -> str:
    """Return the physics of the file `steering`, and a line for each category of its settings that has no effect.

    Args:
        steering: The steering file.
        settings: Its settings.
        has_optical_physics: Whether it makes Geant4 track optical photons.
        readouts: The detector's hit collections.
    """
    range_cut = "its own range cut" if settings.range_cut_mm is None else f"a range cut of {settings.range_cut_mm} mm"
    optics = "with optical physics" if has_optical_physics else "without optical physics"
    lines = [f"Steering file {steering.file_name}: {settings.physics_list} with {range_cut}, {optics}"]
    if steering.is_script:
        lines.append("  executed as __main__, up to its call of run()")
    other_names = sorted(steering.contents.keys() - {steering.file_name})
    if other_names:
        lines.append(f"  copied with it: {', '.join(other_names)}")
    lines += [f"  {_EXPLANATIONS[category]}: {', '.join(names)}" for category, names in settings.overridden.items()]

    patterns_by_setting = {
        "SIM.action.mapActions": settings.sensitive_types["mapped"],
        "SIM.filter.mapDetFilter": settings.filter_patterns,
    }
    unmatched_entries = [
        f"{setting}[{pattern!r}]"
        for setting, patterns in patterns_by_setting.items()
        for pattern in patterns
        if not any(pattern.lower() in readout.detector.lower() for readout in readouts)
    ]
    if unmatched_entries:
        lines.append(f"  matching no sensitive subdetector: {', '.join(unmatched_entries)}")
    return "\n".join(lines)
