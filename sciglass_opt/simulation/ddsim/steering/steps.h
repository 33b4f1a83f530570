// Simulates events, and writes two tables for each event as flat vectors of doubles. Requires hits.h.
//   particles  One row for each track that started in the tracker region, as did all its ancestors.
//   steps      One row for each step in a sensitive volume, with the index of its nearest ancestor in `particles`.
// PARTICLE_DTYPE and STEP_DTYPE in sciglass_opt/simulation/steps.py name the columns. Units are mm, ns and MeV.
#pragma cling optimize(2)
#include <DDG4/Geant4TrackingAction.h>
#include <G4Track.hh>

namespace sciglass_opt {
constexpr int PARTICLE_COLUMN_COUNT = 14;
constexpr int STEP_ENERGY_COLUMN = 4;

// A tracking action that fills `particles`, and records for every track which of those particles it descends from.
struct AncestryRecorder : Geant4TrackingAction {
  struct TrackInfo {
    int particle_index = -1;
    bool has_own_row = true;
    double charge = 0, mass_mev = 0;
  };
  std::vector<TrackInfo> tracks{1};  // By track ID. Element 0 stands for the parent of the primaries.
  std::vector<double> particles;
  double tracker_radius_mm, tracker_half_length_mm;

  AncestryRecorder(Geant4Context* context, double radius_mm, double half_length_mm)
      : Geant4TrackingAction(context, "AncestryRecorder"),
        tracker_radius_mm(radius_mm),
        tracker_half_length_mm(half_length_mm) {}

  void end(const G4Track* track) override {
    const TrackInfo parent = tracks[track->GetParentID()];
    const auto* species = track->GetDefinition();
    const double charge = species->GetPDGCharge(), mass_mev = species->GetPDGMass();
    const auto start = track->GetVertexPosition();
    const bool starts_in_tracker = start.perp() < tracker_radius_mm && std::abs(start.z()) < tracker_half_length_mm;
    const bool has_own_row = parent.has_own_row && starts_in_tracker;
    const int particle_index = has_own_row ? int(particles.size() / PARTICLE_COLUMN_COUNT) : parent.particle_index;
    tracks.resize(std::max<size_t>(tracks.size(), track->GetTrackID() + 1));
    tracks[track->GetTrackID()] = {particle_index, has_own_row, charge, mass_mev};
    if (!has_own_row) return;

    const auto direction = track->GetVertexMomentumDirection();
    const auto stop = track->GetPosition();
    particles.insert(particles.end(), {
        double(parent.particle_index), double(species->GetPDGEncoding()), charge, mass_mev,
        track->GetVertexKineticEnergy(), direction.x(), direction.y(), direction.z(),
        start.x(), start.y(), start.z(), stop.x(), stop.y(), stop.z()});
  }
};

// An event action that writes `particles` and the `steps` of the first hit collection, instead of hits.
struct StepWriter : HitWriter {
  AncestryRecorder* ancestry;
  double slice_ns;
  std::vector<double> steps;

  StepWriter(Geant4Context* context, AncestryRecorder* recorder, double time_slice_ns)
      : HitWriter(context), ancestry(recorder), slice_ns(time_slice_ns) {
    tree->Branch("particles", &ancestry->particles);
    tree->Branch("steps", &steps);
  }

  // Appends the steps in one cell. If `slice_ns` is not 0, steps of electrons and photons that have the same particle
  // and time slice are merged into the first of them.
  void append_steps(const Geant4Calorimeter::Hit* hit) {
    std::map<std::pair<int, long>, size_t> row_offsets;  // By particle index and time slice.
    for (const auto& step : hit->truth) {
      const auto& track = ancestry->tracks[step.trackID];
      const bool is_electromagnetic = std::abs(step.pdgID) == 11 || step.pdgID == 22;
      if (slice_ns && is_electromagnetic) {
        const long slice_index = long(step.time / slice_ns);
        const auto [entry, is_new] = row_offsets.try_emplace({track.particle_index, slice_index}, steps.size());
        if (!is_new) {
          steps[entry->second + STEP_ENERGY_COLUMN] += step.deposit;
          continue;
        }
      }
      steps.insert(steps.end(), {
          double(hit->cellID), double(step.trackID), double(track.particle_index), track.charge, step.deposit,
          step.length, step.time, step.x, step.y, step.z, track.mass_mev, std::hypot(step.px, step.py, step.pz)});
    }
  }

  void end(const G4Event* event) override {
    auto* hits = static_cast<Geant4HitCollection*>(event->GetHCofThisEvent()->GetHC(0));
    for (size_t index = 0; index < hits->GetSize(); ++index) {
      const Geant4Calorimeter::Hit* hit = hits->hit(index);
      append_steps(hit);
    }
    if (!event->IsAborted()) tree->Fill();
    ancestry->particles.clear();
    steps.clear();
  }
};

// Simulates `event_count` events, and writes their particles and steps.
void simulate_steps(Geant4Kernel* kernel, long seed, int event_count, double tracker_radius_mm,
                    double tracker_half_length_mm, double slice_ns) {
  auto* ancestry = new AncestryRecorder(kernel->workerContext(), tracker_radius_mm, tracker_half_length_mm);
  if (event_count) kernel->trackingAction().adopt(ancestry);
  run_with_writer(kernel, new StepWriter(kernel->workerContext(), ancestry, slice_ns), seed, event_count);
}
}
