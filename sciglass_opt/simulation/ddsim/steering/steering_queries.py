"""Check the user's steering file inside ddsim. `sciglass_opt.simulation.steering_file` is the client.

The query `settings` only executes the file. The query `physics` also initialises Geant4 with `compact.xml`.
"""

import json
from pathlib import Path
from typing import Any

from .overrides import hash_settings, load_configuration
from .stock_run import initialize_geant4
from .user_file import SteeringError, convert_errors

_OPTICAL_PHYSICS_CODE = """
#include <G4ParticleTable.hh>
#include <G4ProcessManager.hh>
namespace sciglass_opt {
bool has_optical_physics() {
  const auto* photon = G4ParticleTable::GetParticleTable()->FindParticle("opticalphoton");
  return photon && photon->GetProcessManager() && photon->GetProcessManager()->GetProcess("OpBoundary");
}
}
"""


def run_steering_query(simulation: Any, job: dict[str, Any]) -> None:
    """Write the result of `job`, or an `error`, to `result.json`. `simulation` is ddsim's initial configuration."""
    try:
        with convert_errors():
            simulation, overridden = load_configuration(simulation, job["steering"])
            if job["query"] == "settings":
                result = {"overridden": overridden, **_describe_settings(simulation)}
            else:
                result = _inspect_physics(simulation)
    except SteeringError as error:
        result = {"error": str(error)}
    Path("result.json").write_text(json.dumps(result))


def _describe_settings(simulation: Any) -> dict[str, Any]:
    return {
        "digest": hash_settings(simulation),
        "physics_list": simulation.physics.list,
        "range_cut_mm": simulation.physics.rangecut,
        "sensitive_types": {
            "tracker": simulation.action.trackerSDTypes,
            "calorimeter": simulation.action.calorimeterSDTypes,
            "mapped": list(simulation.action.mapActions),
        },
        "filter_patterns": list(simulation.filter.mapDetFilter),
    }


def _inspect_physics(simulation: Any) -> dict[str, Any]:
    import ROOT

    initialize_geant4(simulation, has_vertices=True)
    ROOT.gInterpreter.Declare(_OPTICAL_PHYSICS_CODE)
    return {"has_optical_physics": bool(ROOT.sciglass_opt.has_optical_physics())}
