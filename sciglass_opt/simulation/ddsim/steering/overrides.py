"""Decide for each setting of the user's steering file whether it applies, is overridden by the campaign, or is invalid.

A setting is named by its attribute of ddsim's configuration object `SIM`, such as `gun.energy`. Every setting that this
module does not name applies, since ddsim's own code reads it.
"""

import difflib
import hashlib
import json
from functools import reduce
from pathlib import Path
from typing import Any

from .user_file import SteeringError, execute_steering_file

# Each name is a setting or a group of settings. Some exist only in later versions of ddsim.
_OVERRIDDEN_NAMES = {
    "geometry": ("compactFile",),
    "input": (
        "numberOfEvents", "inputFiles", "skipNEvents", "enableGun", "enableG4Gun", "enableG4GPS", "gun", "inputConfig",
        "guineapig", "lcio", "hepmc3", "edm4hep", "physics.alternativeDecayStatuses",
        "physics.alternativeStableStatuses",
    ),
    "seed": ("random",),
    "process": (
        "outputFile", "runType", "macroFile", "steeringFile", "numberOfThreads", "disableSignalHandler", "printLevel",
        "output", "dumpParameter", "dumpSteeringFile", "geometry.dumpGDML", "ui.commandsPostRun",
        "ui.commandsTerminate",
    ),
}  # fmt: skip
_OUTPUT_FILE_NAMES = ("outputConfig", "meta")
"""These apply only if ddsim writes its own output file."""
_COMMAND_SETTINGS = ("commandsConfigure", "commandsInitialize", "commandsPreRun")
_OVERRIDDEN_COMMANDS = {"input": ("/run/beamOn", "/gun/", "/gps/"), "seed": ("/random/",)}
_MIN_TYPO_SIMILARITY = 0.85


def load_configuration(simulation: Any, steering: dict[str, Any]) -> tuple[Any, dict[str, list[str]]]:
    """Execute the user's steering file, and reset the settings that the campaign overrides to their defaults.

    Args:
        simulation: ddsim's configuration object, in its initial state.
        steering: The `steering` entry of the job.

    Returns:
        The new configuration object, and the overridden settings that the file has changed, by category: a key of
        `_OVERRIDDEN_NAMES`, `physics` or `output file`.

    Raises:
        SteeringError: A setting is misspelt, or cannot apply.
    """
    defaults = type(simulation)()
    simulation = execute_steering_file(simulation, steering)
    _check_settings(simulation, defaults)
    default_values = _serialize_settings(defaults)
    changed_names = [name for name, text in _serialize_settings(simulation).items() if text != default_values.get(name)]

    overridden = {}
    for category, names in _OVERRIDDEN_NAMES.items():
        overridden[category] = [f"SIM.{name}" for name in changed_names if _belongs_to(name, names)]
        for name in names:
            _reset_setting(simulation, defaults, name)
    for category, prefixes in _OVERRIDDEN_COMMANDS.items():
        overridden[category] += _remove_commands(simulation, prefixes)
    overridden["physics"] = _override_physics(simulation, defaults, steering["physics"])
    # ddsim only copies an attribute that it does not know to the header of its output file.
    overridden["output file"] = [
        f"SIM.{name}"
        for name in changed_names
        if _belongs_to(name, _OUTPUT_FILE_NAMES) or (name not in default_values and hasattr(simulation, name))
    ]
    return simulation, {category: names for category, names in overridden.items() if names}


def hash_settings(simulation: Any) -> str:
    """Return a digest of the values in ddsim's configuration `simulation`, which may depend on the environment."""
    text = json.dumps(_serialize_settings(simulation), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _check_settings(simulation: Any, defaults: Any) -> None:
    if simulation.macroFile and simulation.runType in ("run", "shell"):
        raise SteeringError(
            f"SIM.macroFile = {simulation.macroFile!r} would control the run, which the campaign does. Move its "
            "physics commands to SIM.ui.commandsPreRun and its gun to evaluator.samples, and remove SIM.macroFile"
        )
    valid_names = {*vars(defaults), *_OVERRIDDEN_NAMES["process"]}
    for name in sorted(vars(simulation).keys() - valid_names):
        similar_names = [valid_name for valid_name in sorted(valid_names) if valid_name.startswith(name)]
        similar_names += difflib.get_close_matches(name, valid_names, cutoff=_MIN_TYPO_SIMILARITY)
        if similar_names and not name.startswith("_"):
            raise SteeringError(f"ddsim has no setting SIM.{name}; did you mean SIM.{similar_names[0]}?")
    for group_name, group in vars(simulation).items():
        if hasattr(group, "getOptions") and group_name not in _OUTPUT_FILE_NAMES:
            valid_options = getattr(defaults, group_name).getOptions()
            for name in sorted(group.getOptions().keys() - valid_options.keys()):
                [similar_name] = difflib.get_close_matches(name, valid_options, n=1, cutoff=0)
                raise SteeringError(f"ddsim has no setting SIM.{group_name}.{name}; did you mean {similar_name}?")


def _serialize_settings(simulation: Any) -> dict[str, str]:
    """Return the value of each setting as JSON that is the same in every process."""
    values: dict[str, Any] = {}
    for name, value in vars(simulation).items():
        if hasattr(value, "getOptions"):
            options = value.getOptions()
            values |= {f"{name}.{key}": options[key]["default"] for key in options if not key.startswith("_")}
        elif not name.startswith("_"):
            values[name] = value

    def convert_object(value: Any) -> Any:
        return sorted(map(str, value)) if isinstance(value, set) else type(value).__name__

    scratch_path = json.dumps(str(Path.cwd())).strip('"')
    return {name: json.dumps(value, default=convert_object).replace(scratch_path, "") for name, value in values.items()}


def _belongs_to(name: str, names: tuple[str, ...]) -> bool:
    return name in names or name.split(".")[0] in names


def _reset_setting(simulation: Any, defaults: Any, name: str) -> None:
    *group_names, key = name.split(".")
    group, default_group = (reduce(getattr, group_names, root) for root in (simulation, defaults))
    if hasattr(default_group, key):
        setattr(group, key, getattr(default_group, key))
    else:
        vars(group).pop(key, None)


def _remove_commands(simulation: Any, prefixes: tuple[str, ...]) -> list[str]:
    """Remove the UI commands that start with one of `prefixes`, and return a description of each."""
    descriptions = []
    for name in _COMMAND_SETTINGS:
        commands = getattr(simulation.ui, name)
        removed_commands = [command for command in commands if command.strip().startswith(prefixes)]
        setattr(simulation.ui, name, [command for command in commands if command not in removed_commands])
        descriptions += [f"{command!r} in SIM.ui.{name}" for command in removed_commands]
    return descriptions


def _override_physics(simulation: Any, defaults: Any, overrides: dict[str, Any]) -> list[str]:
    """Set `overrides`, which are attributes of `SIM.physics`, and describe the file's values that they replace."""
    if simulation.physicsList is not None:  # This deprecated setting has precedence in ddsim.
        simulation.physics.list = simulation.physicsList
        simulation.physicsList = None
    descriptions = []
    for name, value in overrides.items():
        file_value = getattr(simulation.physics, name)
        if file_value not in (value, getattr(defaults.physics, name)):
            descriptions.append(f"SIM.physics.{name} = {file_value!r}")
        setattr(simulation.physics, name, value)
    return descriptions
