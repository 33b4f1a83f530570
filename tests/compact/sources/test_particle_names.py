"""The names of a gun's particle, and their simulation. ddsim's own gun and Geant4's particle table are the oracles."""

import json
import subprocess
from pathlib import Path

import pytest

from sciglass_opt.compact.sources.particle_names import parse_particle_name, read_geant4_particles
from sciglass_opt.simulation import Ddsim
from sciglass_opt.simulation.ddsim.steering.geantinos import CHARGED_GEANTINO_CODE

# Geant4 tracks a short-lived primary only if it has a decay table.
LIST_PARTICLES_SCRIPT = """
import json, os, sys
import DDG4, ROOT
ROOT.gInterpreter.AddIncludePath(sys.prefix + "/include/Geant4")
ROOT.gSystem.Load("libG4physicslists")
ROOT.gInterpreter.Declare('''
#include <G4DecayPhysics.hh>
#include <G4ParticleTable.hh>
std::vector<G4ParticleDefinition*> list_primaries() {
  (new G4DecayPhysics)->ConstructParticle();
  auto* table = G4ParticleTable::GetParticleTable();
  table->SetReadiness();
  std::vector<G4ParticleDefinition*> particles;
  for (int index = 0; auto* particle = table->GetParticle(index); ++index) {
    if (!particle->IsShortLived() || particle->GetDecayTable()) particles.push_back(particle);
  }
  return particles;
}
std::string get_name(G4ParticleDefinition* particle) { return particle->GetParticleName(); }''')
rows = {str(ROOT.get_name(row)): [row.GetPDGEncoding(), row.GetPDGMass() / 1000] for row in ROOT.list_primaries()}
with open("particles.json", "w") as stream:
    json.dump(rows, stream)
os._exit(0)
"""


def test_parse_particle_name_accepts_every_geant4_name_in_any_case():
    for name, row in read_geant4_particles().items():
        assert parse_particle_name(name.upper()) in (name, row.pdg)


@pytest.mark.slow
def test_read_geant4_particles_equals_table_of_runtime():
    command = [*Ddsim().launcher().get_command_prefix(), "python", "-c", LIST_PARTICLES_SCRIPT]
    subprocess.run(command, check=True, timeout=600)
    expected = json.loads(Path("particles.json").read_text())
    del expected["GenericIon"]
    expected["chargedgeantino"][0] = CHARGED_GEANTINO_CODE

    assert read_geant4_particles().keys() == expected.keys()
    for name, row in read_geant4_particles().items():
        assert row.pdg == expected[name][0]
        assert row.mass_gev == pytest.approx(expected[name][1], rel=1e-9)
