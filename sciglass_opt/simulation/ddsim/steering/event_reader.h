// Reads an event file with one of DD4hep's reader plugins, without a detector, and writes its events as doubles.
#include <CLHEP/Units/PhysicalConstants.h>
#include <DD4hep/Plugins.h>
#include <DDG4/EventParameters.h>
#include <DDG4/Geant4InputAction.h>
#include <DDG4/Geant4Kernel.h>
#include <G4Event.hh>
#include <G4Run.hh>
#include <fstream>

namespace sciglass_opt {
using namespace dd4hep::sim;

// Returns the first weight that the reader has attached to `event`, or 1.
double get_event_weight(Geant4Event& event) {
  const auto* parameters = event.extension<EventParameters>(false);
  if (!parameters) return 1;
  const auto hepmc_weights = std::map(parameters->dblParameters())["EventWeights"];
  if (!hepmc_weights.empty()) return hepmc_weights[0];
  const auto lcio_weights = std::map(parameters->fltParameters())["_weight"];
  return lcio_weights.empty() ? 1 : lcio_weights[0];
}

// Returns an event as its weight, its particle count and its link count; then for each particle its status and the
// fields of PRIMARY_DTYPE; and then for each link the indices of a parent and of its daughter.
std::vector<double> flatten_event(const std::vector<Geant4Particle*>& particles, double weight) {
  using CLHEP::GeV, CLHEP::mm;
  std::map<int, double> indices_by_id;
  for (auto* particle : particles) indices_by_id.emplace(particle->id, indices_by_id.size());
  std::vector<double> values{weight, double(particles.size()), 0}, links;
  for (auto* particle : particles) {
    // The reader of GuineaPig files sets only the flag.
    const double status = particle->status & G4PARTICLE_GEN_STABLE ? 1 : particle->genStatus;
    values.insert(values.end(), {status, double(particle->pdgID), particle->psx / GeV, particle->psy / GeV,
                                 particle->psz / GeV, particle->mass / GeV, particle->vsx / mm, particle->vsy / mm,
                                 particle->vsz / mm, particle->time * CLHEP::c_light / mm});
    const double parent_index = indices_by_id.at(particle->id);
    for (int id : particle->daughters) links.insert(links.end(), {parent_index, indices_by_id.at(id)});
  }
  values[2] = links.size() / 2;
  values.insert(values.end(), links.begin(), links.end());
  return values;
}

class EventConverter {
  G4Run geant4_run;
  Geant4Run run{&geant4_run};
  Geant4InputAction* action;  // A reader stores an event's weight in this action's context.
  std::unique_ptr<Geant4EventReader> reader;
  std::ofstream output;

 public:
  long particle_count = 0;

  EventConverter(Geant4Kernel* kernel, const std::string& output_path)
      : action(new Geant4InputAction(kernel->workerContext(), "Converter")), output(output_path, std::ios::binary) {
    action->context()->setRun(&run);
  }

  // Opens `path`, and returns false if this build of DD4hep lacks the plugin `reader_name`.
  bool open_file(const std::string& reader_name, const std::string& path,
                 std::map<std::string, std::string> parameters) {
    reader.reset(dd4hep::PluginService::Create<Geant4EventReader*>(reader_name, path));
    if (!reader) return false;
    reader->setParameters(parameters);
    reader->checkParameters(parameters);
    reader->setInputAction(action);
    return true;
  }

  // Appends event `index` of the open file to the output, and returns the reader's status. An empty event is valid.
  int convert_event(int index) {
    G4Event geant4_event;
    Geant4Event event(&geant4_event, nullptr);
    action->context()->setEvent(&event);
    Geant4EventReader::Vertices vertices;
    Geant4EventReader::Particles particles;
    auto status = reader->readParticles(index, vertices, particles);
    if (status == Geant4EventReader::EVENT_READER_NO_PRIMARIES) status = Geant4EventReader::EVENT_READER_OK;
    if (status == Geant4EventReader::EVENT_READER_OK) {
      const auto values = flatten_event(particles, get_event_weight(event));
      output.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)).flush();
      if (!output) throw std::runtime_error("cannot write the converted events to the scratch directory");
      particle_count += particles.size();
    }
    for (auto* particle : particles) particle->release();
    for (auto* vertex : vertices) vertex->release();
    return status;
  }
};
}
