// Adds the time of each hit to the tree of hits.h and, on request, its particle and its contributions. Requires hits.h.
// A contribution is one Geant4 step in a calorimeter cell. A tracker hit is its own only contribution.
//   COLLECTION.time                 The time of the hit's earliest contribution, in ns.
//   COLLECTION.particle.*           The ParticleColumns of the hit's largest contribution.
//   COLLECTION.contribution_count   The number of the hit's contributions.
//   COLLECTION.contributions.*      The ParticleColumns, energy and time of all contributions, hit by hit.
#pragma cling optimize(2)
#include <DDG4/Geant4Primary.h>
#include <DDG4/Geant4TrackingAction.h>
#include <G4Track.hh>
#include <cmath>

namespace sciglass_opt {
// Returns the index in the HEPEvt event of the particle that `track` simulates, or -1 if Geant4 created the track.
// The daughters of a decay that the event prescribes have an index too, although their tracks have a parent.
int find_hepevt_index(const Geant4Context* context, const G4Track* track) {
  const G4PrimaryParticle* primary = track->GetDynamicParticle()->GetPrimaryParticle();
  const Geant4Particle* particle = primary ? context->event().extension<Geant4PrimaryMap>()->get(primary) : nullptr;
  return particle ? particle->id : -1;
}

// A tracking action that records, for each track of the current event, its nearest ancestor in the HEPEvt event.
struct OriginRecorder : Geant4TrackingAction {
  struct Origin {
    int hepevt_index = -1;
    bool is_primary = false;  // Whether the track is that particle itself.
  };
  std::vector<Origin> origins;  // By track ID. An entry of an earlier event is overwritten before it is read.

  OriginRecorder(Geant4Context* context) : Geant4TrackingAction(context, "OriginRecorder") {}

  Origin get_origin(int track_id) const { return size_t(track_id) < origins.size() ? origins[track_id] : Origin(); }

  void begin(const G4Track* track) override {
    const int hepevt_index = find_hepevt_index(context(), track);
    const bool is_primary = hepevt_index >= 0;
    const int ancestor_index = is_primary ? hepevt_index : get_origin(track->GetParentID()).hepevt_index;
    origins.resize(std::max<size_t>(origins.size(), track->GetTrackID() + 1));
    origins[track->GetTrackID()] = {ancestor_index, is_primary};
  }
};

// The particles of several contributions.
struct ParticleColumns {
  std::vector<int> pdg, track_id, primary_index, is_primary;
  std::vector<float> px_gev, py_gev, pz_gev;

  void create_branches(TTree* tree, const std::string& prefix) {
    tree->Branch((prefix + "pdg").c_str(), &pdg);
    tree->Branch((prefix + "px_gev").c_str(), &px_gev);
    tree->Branch((prefix + "py_gev").c_str(), &py_gev);
    tree->Branch((prefix + "pz_gev").c_str(), &pz_gev);
    tree->Branch((prefix + "track_id").c_str(), &track_id);
    tree->Branch((prefix + "primary_index").c_str(), &primary_index);
    tree->Branch((prefix + "is_primary").c_str(), &is_primary);
  }

  void append_particle(const Geant4HitData::Contribution& contribution, const OriginRecorder& recorder) {
    const auto origin = recorder.get_origin(contribution.trackID);
    pdg.push_back(contribution.pdgID);
    px_gev.push_back(contribution.px / CLHEP::GeV);
    py_gev.push_back(contribution.py / CLHEP::GeV);
    pz_gev.push_back(contribution.pz / CLHEP::GeV);
    track_id.push_back(contribution.trackID);
    primary_index.push_back(origin.hepevt_index);
    is_primary.push_back(origin.is_primary);
  }
};

// Supplies the branches that the head of this file lists.
struct TruthBranches : BranchSource {
  struct Columns {
    std::vector<float> time_ns, contribution_energy_gev, contribution_time_ns;
    std::vector<int> contribution_count;
    ParticleColumns particle, contribution_particle;
  };
  std::map<std::string, Columns> columns_by_collection;
  bool has_particle = false, has_contributions = false;
  const OriginRecorder* recorder = nullptr;  // Required if either of those is true.

  void add_collection(TTree* tree, const std::string& name) override {
    Columns& columns = columns_by_collection[name];
    tree->Branch((name + ".time").c_str(), &columns.time_ns);
    if (has_particle) columns.particle.create_branches(tree, name + ".particle.");
    if (!has_contributions) return;
    tree->Branch((name + ".contribution_count").c_str(), &columns.contribution_count);
    tree->Branch((name + ".contributions.energy_gev").c_str(), &columns.contribution_energy_gev);
    tree->Branch((name + ".contributions.time_ns").c_str(), &columns.contribution_time_ns);
    columns.contribution_particle.create_branches(tree, name + ".contributions.");
  }

  // Appends a hit with the `count` contributions at `contributions`. A user's sensitive action may record none.
  void append_hit(Columns& columns, const Geant4HitData::Contribution* contributions, size_t count) {
    Geant4HitData::Contribution largest{};
    largest.pdgID = 0;
    double earliest_ns = NAN;
    for (size_t index = 0; index < count; ++index) {
      const auto& contribution = contributions[index];
      earliest_ns = std::fmin(earliest_ns, contribution.time / CLHEP::ns);
      if (index == 0 || contribution.deposit > largest.deposit) largest = contribution;
      if (!has_contributions) continue;
      columns.contribution_energy_gev.push_back(contribution.deposit / CLHEP::GeV);
      columns.contribution_time_ns.push_back(contribution.time / CLHEP::ns);
      columns.contribution_particle.append_particle(contribution, *recorder);
    }
    columns.time_ns.push_back(earliest_ns);
    columns.contribution_count.push_back(count);
    if (has_particle) columns.particle.append_particle(largest, *recorder);
  }

  void fill_branches(const std::vector<Geant4HitCollection*>& collections) override {
    for (auto& [name, columns] : columns_by_collection) columns = Columns();
    for (auto* hits : collections) {
      Columns& columns = columns_by_collection[hits->GetName()];
      for (size_t index = 0; index < hits->GetSize(); ++index) {
        if (hits->type().type() == typeid(Geant4Calorimeter::Hit)) {
          const Geant4Calorimeter::Hit* hit = hits->hit(index);
          append_hit(columns, hit->truth.data(), hit->truth.size());
        } else if (hits->type().type() == typeid(Geant4Tracker::Hit)) {
          // DD4hep's EDM4hep output also takes the momentum and the energy from the hit, and not from its truth.
          const Geant4Tracker::Hit* hit = hits->hit(index);
          auto contribution = hit->truth;
          contribution.deposit = hit->energyDeposit;
          contribution.px = hit->momentum.x();
          contribution.py = hit->momentum.y();
          contribution.pz = hit->momentum.z();
          append_hit(columns, &contribution, 1);
        }
      }
    }
  }
};

// Makes every later HitWriter write the hits' times and, if requested, their particles and contributions. Call it
// before the kernel is initialised.
void record_truth(Geant4Kernel* kernel, bool has_particle, bool has_contributions) {
  auto* branches = new TruthBranches;
  branches->has_particle = has_particle;
  branches->has_contributions = has_contributions;
  if (has_particle || has_contributions) {
    auto* recorder = new OriginRecorder(kernel->workerContext());
    kernel->trackingAction().adopt(recorder);
    branches->recorder = recorder;
  }
  get_branch_sources().push_back(branches);
}
}
