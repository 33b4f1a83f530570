// Adds the steps of the charged primaries to the tree of hits.h, as the branches `trajectories.*`. Requires truth.h.
// A track fit takes the material and the magnetic field from them. Each track has its steps up to its last tracker
// hit, and at least its first step. Position, time, momentum and field are those at the start of the step.
#pragma cling optimize(2)
#include <DD4hep/DD4hepUnits.h>
#include <DD4hep/Detector.h>
#include <DDG4/Geant4SteppingAction.h>
#include <G4Material.hh>
#include <G4Step.hh>

namespace sciglass_opt {
// A stepping action that collects the steps of the charged primaries, and supplies their branches.
struct TrajectoryRecorder : Geant4SteppingAction, BranchSource {
  struct Step {
    int track_id, hepevt_index;
    bool is_first;
    double charge, time_ns, length_mm, radiation_lengths;
    G4ThreeVector position_mm, momentum_gev;
  };
  std::vector<Step> steps;
  std::vector<int> primary_index;
  std::map<std::string, std::vector<float>> columns;

  TrajectoryRecorder(Geant4Context* context) : Geant4SteppingAction(context, "TrajectoryRecorder") {
    append_step({});  // Creates the columns.
  }

  void operator()(const G4Step* step, G4SteppingManager*) override {
    const G4Track* track = step->GetTrack();
    const double charge = track->GetDefinition()->GetPDGCharge();
    const int hepevt_index = charge ? find_hepevt_index(context(), track) : -1;
    if (hepevt_index < 0) return;
    const G4StepPoint* start = step->GetPreStepPoint();
    steps.push_back({
        track->GetTrackID(), hepevt_index, track->GetCurrentStepNumber() == 1, charge,
        start->GetGlobalTime() / CLHEP::ns, step->GetStepLength(),
        step->GetStepLength() / start->GetMaterial()->GetRadlen(),
        start->GetPosition(), start->GetMomentum() / CLHEP::GeV});
  }

  void append_step(const Step& step) {
    double position[3], field[3] = {};
    for (int axis = 0; axis < 3; ++axis) position[axis] = step.position_mm[axis] * dd4hep::mm;
    context()->detectorDescription().field().magneticField(position, field);
    primary_index.push_back(step.hepevt_index);
    columns["charge"].push_back(step.charge);
    columns["time_ns"].push_back(step.time_ns);
    columns["length_mm"].push_back(step.length_mm);
    columns["radiation_lengths"].push_back(step.radiation_lengths);
    for (int axis = 0; axis < 3; ++axis) {
      const std::string axis_name(1, "xyz"[axis]);
      columns[axis_name + "_mm"].push_back(step.position_mm[axis]);
      columns["p" + axis_name + "_gev"].push_back(step.momentum_gev[axis]);
      columns["b" + axis_name + "_tesla"].push_back(field[axis] / dd4hep::tesla);
    }
  }

  void add_collection(TTree* tree, const std::string&) override {
    if (tree->GetBranch("trajectories.primary_index")) return;
    tree->Branch("trajectories.primary_index", &primary_index);
    for (auto& [name, values] : columns) tree->Branch(("trajectories." + name).c_str(), &values);
  }

  void fill_branches(const std::vector<Geant4HitCollection*>& collections) override {
    std::map<int, double> last_hit_ns;  // By track ID.
    for (auto* hits : collections) {
      if (hits->type().type() != typeid(Geant4Tracker::Hit)) continue;
      for (size_t index = 0; index < hits->GetSize(); ++index) {
        const Geant4Tracker::Hit* hit = hits->hit(index);
        double& time_ns = last_hit_ns[hit->truth.trackID];
        time_ns = std::max(time_ns, hit->truth.time / CLHEP::ns);
      }
    }
    primary_index.clear();
    for (auto& [name, values] : columns) values.clear();
    for (const Step& step : steps) {
      if (step.is_first || step.time_ns <= last_hit_ns[step.track_id]) append_step(step);
    }
    steps.clear();
  }
};

// Makes every later HitWriter write the steps of the charged primaries. Call it before the kernel is initialised.
void record_trajectories(Geant4Kernel* kernel) {
  auto* recorder = new TrajectoryRecorder(kernel->workerContext());
  kernel->steppingAction().adopt(recorder);
  get_branch_sources().push_back(recorder);
}
}
