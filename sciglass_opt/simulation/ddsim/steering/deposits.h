// Simulates events, and writes a branch `deposit.NAME` for each subdetector in addition to the hits. The branch has the
// energy in GeV that was deposited in the subdetector's material, sensitive or not, excluding the subdetectors nested
// in it. Requires hits.h and ownership.h.
#pragma cling optimize(2)
#include <DDG4/Geant4Mapping.h>
#include <DDG4/Geant4SteppingAction.h>
#include <G4ReflectionFactory.hh>
#include <G4Step.hh>

namespace sciglass_opt {
// A stepping action that adds the energy of each step to the total of the innermost subdetector that contains it.
struct DepositAccumulator : Geant4SteppingAction {
  std::map<std::string, double> totals_gev;  // By subdetector name.
  // The keys are the logical volumes with one owner, and the outermost physical volumes of each subdetector.
  std::unordered_map<const void*, double*> total_by_volume;

  DepositAccumulator(Geant4Context* context) : Geant4SteppingAction(context, "DepositAccumulator") {
    const Ownership ownership(context->detectorDescription());
    const auto& geant4_geometry = Geant4Mapping::instance().data();
    for (auto& [volume, logical_volume] : geant4_geometry.g4Volumes) {
      const auto owners = ownership.owners.find(volume.ptr());
      if (owners == ownership.owners.end() || owners->second.size() > 1) continue;
      double* total = &totals_gev[*owners->second.begin()];
      total_by_volume[logical_volume] = total;
      auto* reflected_volume = G4ReflectionFactory::Instance()->GetReflectedLV(logical_volume);
      if (reflected_volume) total_by_volume[reflected_volume] = total;
    }
    for (auto& [node, detector_name] : ownership.placements) {
      double* total = &totals_gev[detector_name];
      const auto physical_volume = geant4_geometry.g4Placements.find(node);
      if (physical_volume != geant4_geometry.g4Placements.end()) total_by_volume[physical_volume->second] = total;
    }
    // Geant4 replaces an assembly by imprints of its daughters. Each chain lists their placements, outermost first.
    for (auto& [volume, imprints] : geant4_geometry.g4VolumeImprints) {
      for (auto& [chain, physical_volume] : imprints) {
        for (const TGeoNode* node : chain) {
          const auto placement = ownership.placements.find(node);
          if (placement == ownership.placements.end()) continue;
          total_by_volume[physical_volume] = &totals_gev[placement->second];
        }
      }
    }
  }

  void operator()(const G4Step* step, G4SteppingManager*) override {
    if (step->GetTotalEnergyDeposit() == 0) return;
    const G4VTouchable* touchable = step->GetPreStepPoint()->GetTouchable();
    for (int depth = 0; depth <= touchable->GetHistoryDepth(); ++depth) {
      const G4VPhysicalVolume* volume = touchable->GetVolume(depth);
      auto entry = total_by_volume.find(volume->GetLogicalVolume());
      if (entry == total_by_volume.end()) entry = total_by_volume.find(volume);
      if (entry == total_by_volume.end()) continue;
      *entry->second += step->GetTotalEnergyDeposit() / CLHEP::GeV;
      return;
    }
  }
};

// An event action that writes the hits and the totals of a DepositAccumulator, and then resets those totals.
struct DepositWriter : HitWriter {
  DepositAccumulator* deposits;

  DepositWriter(Geant4Context* context, DepositAccumulator* accumulator) : HitWriter(context), deposits(accumulator) {
    for (auto& [name, total_gev] : deposits->totals_gev) tree->Branch(("deposit." + name).c_str(), &total_gev, "gev/D");
    // Create all hit branches now, since Geant4 creates no collection for a subdetector without sensitive volumes.
    for (auto& [name, sensitive_detector] : context->detectorDescription().sensitiveDetectors()) {
      const dd4hep::Readout readout = dd4hep::SensitiveDetector(sensitive_detector).readout();
      if (readout.collectionNames().empty()) get_columns(readout.name());
      for (auto& collection_name : readout.collectionNames()) get_columns(collection_name);
    }
  }

  void end(const G4Event* event) override {
    HitWriter::end(event);
    for (auto& [name, total_gev] : deposits->totals_gev) total_gev = 0;
  }
};

// Simulates `event_count` events, and writes their hits and the energy deposited in each subdetector.
void simulate_deposits(Geant4Kernel* kernel, long seed, int event_count) {
  if (!event_count) return;
  auto* accumulator = new DepositAccumulator(kernel->workerContext());
  kernel->steppingAction().adopt(accumulator);
  run_with_writer(kernel, new DepositWriter(kernel->workerContext(), accumulator), seed, event_count);
}
}
