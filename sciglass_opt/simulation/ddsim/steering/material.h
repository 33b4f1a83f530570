// Traverses a loaded DD4hep geometry with TGeo, for the material along rays and for the volume of each material.
// Requires ownership.h.
#pragma cling optimize(2)
#include <DD4hep/DD4hepUnits.h>
#include <TGeoBoolNode.h>
#include <TGeoCompositeShape.h>
#include <TGeoManager.h>
#include <TGeoScaledShape.h>
#include <TGeoTessellated.h>
#include <TMethod.h>
#include <TRandom3.h>

namespace sciglass_opt {
// The subdetectors and the materials that count. No names select all of them, except the world volume's own material.
class Selection {
  std::set<const TGeoNode*> placements, other_placements;
  std::set<const TGeoVolume*> top_volumes;
  std::set<std::string> material_names;

 public:
  bool has_all_detectors;

  Selection(const std::vector<std::string>& detectors, const std::vector<std::string>& materials)
      : material_names(materials.begin(), materials.end()), has_all_detectors(detectors.empty()) {
    for (auto& [node, name] : Ownership(dd4hep::Detector::getInstance()).placements) {
      const bool is_selected = std::count(detectors.begin(), detectors.end(), name);
      (is_selected ? placements : other_placements).insert(node);
      if (is_selected) top_volumes.insert(node->GetVolume());
    }
  }

  // Whether all volumes below `node` count. A plugin may place its top volume again without declaring the placement.
  bool contains_node(const TGeoNode* node) const {
    if (has_all_detectors || placements.count(node)) return true;
    return top_volumes.count(node->GetVolume()) && !other_placements.count(node);
  }

  bool contains_material(const TGeoMaterial* material) const {
    return material_names.empty() || material_names.count(material->GetName());
  }
};

const TGeoShape* remove_scale(const TGeoShape* shape) {
  auto* scaled = dynamic_cast<const TGeoScaledShape*>(shape);
  return scaled ? remove_scale(scaled->GetShape()) : shape;
}

// Throws if TGeo navigates in another shape than Geant4 does: a bounding box for a mesh, or a tube without its twist.
void check_navigable(const TGeoShape* shape, const TGeoVolume* volume) {
  static const bool has_mesh_navigation = TGeoTessellated::Class()->GetMethodAny("DistFromInside");
  shape = remove_scale(shape);
  const bool is_twisted = TString(shape->ClassName()).Contains("TwistedTube");
  if (is_twisted || (!has_mesh_navigation && dynamic_cast<const TGeoTessellated*>(shape))) {
    throw std::runtime_error(TString::Format(
        "TGeo cannot navigate in the volume %s, whose shape is a %s. Remove it from the compact file, or replace it "
        "with simpler shapes", volume->GetName(), shape->ClassName()).Data());
  }
  if (auto* composite = dynamic_cast<const TGeoCompositeShape*>(shape)) {
    check_navigable(composite->GetBoolNode()->GetLeftShape(), volume);
    check_navigable(composite->GetBoolNode()->GetRightShape(), volume);
  }
}

// Returns the radiation lengths and the nuclear interaction lengths from the start of a ray to the edge of the world.
// `ray` is x, y and z in mm, followed by a unit vector. Returns nothing if the ray starts outside the world.
std::vector<double> trace_ray(const Selection& selection, const std::vector<double>& ray) {
  constexpr double min_step = 1e-6 * dd4hep::mm;
  static std::set<const TGeoVolume*> checked_volumes;
  TGeoNavigator* navigator = dd4hep::Detector::getInstance().manager().GetCurrentNavigator();
  navigator->SetOutside(false);
  navigator->CdTop();
  navigator->InitTrack(ray[0] * dd4hep::mm, ray[1] * dd4hep::mm, ray[2] * dd4hep::mm, ray[3], ray[4], ray[5]);
  if (navigator->IsOutside()) return {};

  double radiation_lengths = 0, interaction_lengths = 0;
  while (!navigator->IsOutside()) {
    const TGeoVolume* volume = navigator->GetCurrentVolume();
    if (checked_volumes.insert(volume).second) check_navigable(volume->GetShape(), volume);
    bool is_selected = false;
    for (int height = 0; height < navigator->GetLevel(); ++height) {
      is_selected |= selection.contains_node(navigator->GetMother(height));
    }
    navigator->FindNextBoundaryAndStep();
    double step = navigator->GetStep();
    if (step < min_step) {  // TGeo can stall on a boundary.
      const double* point = navigator->GetCurrentPoint();
      navigator->FindNode(point[0] + min_step * ray[3], point[1] + min_step * ray[4], point[2] + min_step * ray[5]);
      step += min_step;
    }
    if (!is_selected || volume->IsAssembly() || !selection.contains_material(volume->GetMaterial())) continue;
    radiation_lengths += step / volume->GetMaterial()->GetRadLen();
    interaction_lengths += step / volume->GetMaterial()->GetIntLen();
  }
  return {radiation_lengths, interaction_lengths};
}

// Writes the selected mass as the sum over shapes of (net density) × (volume of the shape). A placed volume adds its
// own density to its shape's net density, and subtracts the density of the mother volume that it displaces.
class MassExpansion {
  // A volume, whether it is inside a selected detector, and the density that it displaces.
  using State = std::tuple<TGeoVolume*, bool, double>;
  std::map<TGeoVolume*, size_t> indices;

 public:
  std::vector<TGeoVolume*> volumes;
  std::vector<double> net_densities_g_cm3;  // For each of `volumes`, summed over its placements.

  explicit MassExpansion(const Selection& selection) {
    // Breadth first, with equal states merged, so that the cost does not grow with the number of physical volumes.
    std::vector<std::pair<State, double>> level{{{dd4hep::Detector::getInstance().worldVolume().ptr(), false, 0}, 1}};
    while (!level.empty()) {
      decltype(level) next_level;
      std::map<State, size_t> next_indices;
      for (auto& [state, copy_count] : level) {
        const auto [volume, is_inside, displaced_density] = state;
        double density = displaced_density;
        if (!volume->IsAssembly()) {
          const bool is_selected = is_inside && selection.contains_material(volume->GetMaterial());
          density = is_selected ? volume->GetMaterial()->GetDensity() : 0;
          add_density(volume, copy_count * (density - displaced_density));
        }
        for (int index = 0; index < volume->GetNdaughters(); ++index) {
          const TGeoNode* node = volume->GetNode(index);
          const State daughter{node->GetVolume(), is_inside || selection.contains_node(node), density};
          const auto [entry, is_new] = next_indices.emplace(daughter, next_level.size());
          if (is_new) next_level.emplace_back(daughter, 0);
          next_level[entry->second].second += copy_count;
        }
      }
      level = std::move(next_level);
    }
  }

 private:
  void add_density(TGeoVolume* volume, double density) {
    if (density == 0) return;
    const auto [entry, is_new] = indices.emplace(volume, volumes.size());
    if (is_new) volumes.push_back(volume), net_densities_g_cm3.push_back(0);
    net_densities_g_cm3[entry->second] += density;
  }
};

// Returns the volume of `shape` in TGeo's units, or -1 if no exact formula exists.
double compute_exact_capacity(const TGeoShape* shape) {
  if (auto* scaled = dynamic_cast<const TGeoScaledShape*>(shape)) {
    const double* scale = scaled->GetScale()->GetScale();
    const double capacity = compute_exact_capacity(scaled->GetShape());
    return capacity < 0 ? -1 : capacity * std::abs(scale[0] * scale[1] * scale[2]);
  }
  if (auto* mesh = dynamic_cast<const TGeoTessellated*>(shape)) {  // TGeo's own formula is that of the bounding box.
    double capacity = 0;
    for (int index = 0; index < mesh->GetNfacets(); ++index) {
      const TGeoFacet& facet = mesh->GetFacet(index);
      for (int corner = 2; corner < facet.GetNvert(); ++corner) {
        using Vertex = TGeoTessellated::Vertex_t;
        const auto normal = Vertex::Cross(mesh->GetVertex(facet[corner - 1]), mesh->GetVertex(facet[corner]));
        capacity += Vertex::Dot(mesh->GetVertex(facet[0]), normal) / 6;
      }
    }
    return std::abs(capacity);
  }
  // TGeo's formula for a cut tube ignores the cuts.
  return shape->IsComposite() || shape->InheritsFrom("TGeoCtub") ? -1 : shape->Capacity();
}

// Returns the volume of the bounding box of `volume` in TGeo's units.
double compute_box_capacity(const TGeoVolume* volume) {
  return static_cast<const TGeoBBox*>(volume->GetShape())->TGeoBBox::Capacity();
}

// Returns how many of `point_count` uniform points in the bounding box of `volume` are inside its shape.
long count_points_inside(const TGeoVolume* volume, long point_count, TRandom3& random) {
  auto* box = static_cast<const TGeoBBox*>(volume->GetShape());
  check_navigable(box, volume);
  const double half_widths[] = {box->GetDX(), box->GetDY(), box->GetDZ()};
  long inside_count = 0;
  for (long index = 0; index < point_count; ++index) {
    double point[3];
    for (int axis : {0, 1, 2}) point[axis] = box->GetOrigin()[axis] + half_widths[axis] * random.Uniform(-1, 1);
    inside_count += box->Contains(point);
  }
  return inside_count;
}
}
