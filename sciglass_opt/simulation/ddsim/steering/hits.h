// Simulates events, and writes their hits to the tree `events` in hits.root. Each hit collection becomes five vector
// branches, named as in EDM4hep. Subdetectors with the same readout write to the same branches.
#pragma cling optimize(2)
#include <DDG4/Geant4Data.h>
#include <DDG4/Geant4EventAction.h>
#include <DDG4/Geant4HitCollection.h>
#include <DDG4/Geant4Kernel.h>
#include <DDG4/Geant4Random.h>
#include <G4Event.hh>
#include <G4HCofThisEvent.hh>
#include <TFile.h>
#include <TTree.h>

namespace sciglass_opt {
using namespace dd4hep::sim;

// The hits of one collection in the current event.
struct HitColumns {
  std::vector<unsigned long long> cell_id;
  std::vector<float> energy_gev, x_mm, y_mm, z_mm;
};

// The interface of an optional source of further branches. truth.h and trajectories.h implement it.
struct BranchSource {
  virtual ~BranchSource() = default;
  // Creates the branches of a hit collection in `tree`.
  virtual void add_collection(TTree* tree, const std::string& collection_name) = 0;
  // Sets the branches to the values of an event, which has the hit collections `collections`.
  virtual void fill_branches(const std::vector<Geant4HitCollection*>& collections) = 0;
};

// Returns the sources that every HitWriter of this process uses. It is empty unless a job requests further fields.
std::vector<BranchSource*>& get_branch_sources() {
  static std::vector<BranchSource*> sources;
  return sources;
}

// An event action that appends one tree entry for each event that was not aborted.
struct HitWriter : Geant4EventAction {
  TFile file{"hits.root", "RECREATE", "", /*compression=*/0};
  TTree* tree = new TTree("events", "", /*splitlevel=*/99, &file);
  std::map<std::string, HitColumns> columns_by_collection;

  HitWriter(Geant4Context* context) : Geant4EventAction(context, "HitWriter") {}

  // Returns the columns of a collection, and creates its branches at the first call.
  HitColumns& get_columns(const std::string& collection_name) {
    const bool is_new = !columns_by_collection.count(collection_name);
    HitColumns& columns = columns_by_collection[collection_name];
    if (is_new) {
      tree->Branch((collection_name + ".cellID").c_str(), &columns.cell_id);
      tree->Branch((collection_name + ".energy").c_str(), &columns.energy_gev);
      tree->Branch((collection_name + ".position.x").c_str(), &columns.x_mm);
      tree->Branch((collection_name + ".position.y").c_str(), &columns.y_mm);
      tree->Branch((collection_name + ".position.z").c_str(), &columns.z_mm);
      for (auto* source : get_branch_sources()) source->add_collection(tree, collection_name);
    }
    return columns;
  }

  // Appends `hits`, which have the type `Hit`, to the columns of their collection.
  template <class Hit> void append_hits(Geant4HitCollection* hits) {
    HitColumns& columns = get_columns(hits->GetName());
    for (size_t index = 0; index < hits->GetSize(); ++index) {
      const Hit* hit = hits->hit(index);
      columns.cell_id.push_back(hit->cellID);
      columns.energy_gev.push_back(hit->energyDeposit / CLHEP::GeV);
      columns.x_mm.push_back(hit->position.x());
      columns.y_mm.push_back(hit->position.y());
      columns.z_mm.push_back(hit->position.z());
    }
  }

  // Exits with a log line that `ddsim.detector_errors` recognises as an error in the detector description.
  static void reject_hit_type(Geant4HitCollection* hits) {
    std::fprintf(stderr,
                 "\nInvalid detector: the sensitive action of the collection %s writes hits of the type %s, which "
                 "cannot be read. Select another action in the steering file\n",
                 hits->GetName().c_str(), dd4hep::typeName(hits->type().type()).c_str());
    std::_Exit(1);
  }

  void end(const G4Event* event) override {
    if (event->IsAborted()) return;
    for (auto& [name, columns] : columns_by_collection) columns = HitColumns();
    std::vector<Geant4HitCollection*> hit_collections;
    auto* collections = event->GetHCofThisEvent();
    for (int index = 0; collections && index < collections->GetNumberOfCollections(); ++index) {
      auto* hits = dynamic_cast<Geant4HitCollection*>(collections->GetHC(index));
      if (!hits) continue;
      if (hits->type().type() == typeid(Geant4Calorimeter::Hit)) append_hits<Geant4Calorimeter::Hit>(hits);
      else if (hits->type().type() == typeid(Geant4Tracker::Hit)) append_hits<Geant4Tracker::Hit>(hits);
      else if (hits->GetSize()) reject_hit_type(hits);
      hit_collections.push_back(hits);
    }
    for (auto* source : get_branch_sources()) source->fill_branches(hit_collections);
    tree->Fill();
  }
};

// Simulates `event_count` events with `writer`, and closes its file. A count of 0 leaves the kernel unchanged.
void run_with_writer(Geant4Kernel* kernel, HitWriter* writer, long seed, int event_count) {
  if (event_count) {
    kernel->eventAction().adopt(writer);
    Geant4Random::instance()->setSeed(seed);
    kernel->runEvents(event_count);
  }
  writer->file.Write();
  writer->file.Close();
}

// Simulates `event_count` events, and writes their hits.
void simulate_hits(Geant4Kernel* kernel, long seed, int event_count) {
  run_with_writer(kernel, new HitWriter(kernel->workerContext()), seed, event_count);
}
}
