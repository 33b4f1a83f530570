// Turns the primary particles that have a placeholder PDG code into charged geantinos.
#include <DDG4/Geant4GeneratorAction.h>
#include <DDG4/Geant4Kernel.h>
#include <DDG4/Geant4Particle.h>
#include <DDG4/Geant4Primary.h>
#include <G4ChargedGeantino.hh>
#include <G4Event.hh>

namespace sciglass_opt {
// A generator action that must run after DD4hep has created Geant4's primary particles.
struct GeantinoConverter : dd4hep::sim::Geant4GeneratorAction {
  int placeholder_code;

  GeantinoConverter(dd4hep::sim::Geant4Context* context, int code)
      : Geant4GeneratorAction(context, "GeantinoConverter"), placeholder_code(code) {}

  void operator()(G4Event* event) override {
    // DD4hep's particle handler looks up the definition of its own record, in which charge is in units of e / 3.
    for (auto& [id, record] : context()->event().extension<dd4hep::sim::Geant4PrimaryInteraction>()->particles) {
      if (record->pdgID != placeholder_code) continue;
      record->pdgID = 0;
      record->charge = 3;
    }
    for (auto* vertex = event->GetPrimaryVertex(); vertex; vertex = vertex->GetNext()) {
      for (auto* particle = vertex->GetPrimary(); particle; particle = particle->GetNext()) {
        if (particle->GetPDGcode() != placeholder_code) continue;
        const G4ThreeVector momentum = particle->GetMomentum();
        particle->SetParticleDefinition(G4ChargedGeantino::Definition());
        particle->SetMomentum(momentum.x(), momentum.y(), momentum.z());
      }
    }
  }
};

void add_geantino_converter(dd4hep::sim::Geant4Kernel* kernel, int placeholder_code) {
  kernel->generatorAction().adopt(new GeantinoConverter(kernel->workerContext(), placeholder_code));
}
}
