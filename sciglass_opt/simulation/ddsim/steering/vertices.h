// Records where ddsim's crossing angle, vertex offset and vertex smearing have moved the primary particles. The first
// line of vertices.txt is the crossing angle in radians. Each further line is the mean x, y, z and ct, in mm, of the
// vertices of one event's final-state particles. Requires hits.h.
#include <DDG4/Geant4Primary.h>
#include <fstream>

namespace sciglass_opt {
struct VertexWriter : Geant4EventAction {
  std::ofstream file{"vertices.txt"};

  VertexWriter(Geant4Context* context, double crossing_angle_rad) : Geant4EventAction(context, "VertexWriter") {
    file.precision(17);
    file << crossing_angle_rad << std::endl;
  }

  void begin(const G4Event*) override {
    double x_mm = 0, y_mm = 0, z_mm = 0, ct_mm = 0;
    int particle_count = 0;
    for (auto& [id, particle] : context()->event().extension<Geant4PrimaryInteraction>()->particles) {
      if (particle->genStatus != 1) continue;
      x_mm += particle->vsx;
      y_mm += particle->vsy;
      z_mm += particle->vsz;
      ct_mm += particle->time * CLHEP::c_light;
      ++particle_count;
    }
    for (double sum_mm : {x_mm, y_mm, z_mm, ct_mm}) file << sum_mm / std::max(particle_count, 1) << ' ';
    file << std::endl;
  }
};

// Makes the next run write vertices.txt.
void record_vertices(Geant4Kernel* kernel, double crossing_angle_rad) {
  kernel->eventAction().adopt(new VertexWriter(kernel->workerContext(), crossing_angle_rad));
}
}
