// Assigns each volume of a loaded DD4hep geometry to its owner: the innermost subdetector that contains it.
#include <DD4hep/Detector.h>
#include <map>
#include <set>

namespace sciglass_opt {
struct Ownership {
  // The placement of each detector, and those of its child elements that lie beside it in the same mother volume.
  std::map<const TGeoNode*, std::string> placements;
  // A volume has several owners if several detectors place it.
  std::map<const TGeoVolume*, std::set<std::string>> owners;
  // Whether the result differs from assigning each TGeo volume to the first enclosing detector in name order.
  bool is_nontrivial = false;

  explicit Ownership(const dd4hep::Detector& description) {
    for (auto& [name, handle] : description.detectors()) {
      const dd4hep::DetElement detector(handle);
      if (!detector.placement().isValid()) continue;
      add_placement(detector.placement().ptr(), name);
      for (auto& [child_name, child] : detector.children()) {
        const TGeoNode* node = child.placement().ptr();
        if (!node || description.detectors().count(child_name) || placements.count(node)) continue;
        if (node->GetMotherVolume() != detector.placement()->GetMotherVolume()) continue;
        is_nontrivial |= node->GetVolume() != detector.placement()->GetVolume();
        add_placement(node, name);
      }
    }
    for (auto& [node, name] : placements) assign_volume(node->GetVolume(), name);
  }

 private:
  std::map<const TGeoVolume*, std::string> top_volumes;  // The outermost volumes of each detector.

  void add_placement(const TGeoNode* node, const std::string& detector) {
    placements[node] = detector;
    top_volumes[node->GetVolume()] = detector;
  }

  // Assigns `volume` and its descendants to `detector`, down to the outermost volumes of any nested detector.
  void assign_volume(const TGeoVolume* volume, const std::string& detector) {
    if (!owners[volume].insert(detector).second) return;
    is_nontrivial |= owners[volume].size() > 1;
    for (int index = 0; index < volume->GetNdaughters(); ++index) {
      const TGeoNode* node = volume->GetNode(index);
      // Geant4 simulates a reflected placement with a copy of the logical volume.
      is_nontrivial |= node->GetMatrix()->IsReflection();
      const auto nested = top_volumes.find(node->GetVolume());
      if (nested == top_volumes.end()) assign_volume(node->GetVolume(), detector);
      else is_nontrivial |= detector < nested->second;
    }
  }
};
}
