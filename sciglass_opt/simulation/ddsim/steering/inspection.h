// Computes the properties of a loaded DD4hep geometry that need a traversal of all its volumes. Requires ownership.h.
#include <DD4hep/detail/ObjectsInterna.h>
#include <DD4hep/detail/SegmentationsInterna.h>
#include <DDSegmentation/MultiSegmentation.h>
#include <TBufferFile.h>
#include <TGeoBoolNode.h>
#include <TGeoCompositeShape.h>
#include <TGeoMaterial.h>
#include <TGeoScaledShape.h>
#include <sstream>

namespace sciglass_opt {
// Clears the names of `shape` and its components, because DD4hep puts memory addresses into them.
void clear_names(TGeoShape* shape) {
  shape->SetName("");
  if (auto* scaled = dynamic_cast<TGeoScaledShape*>(shape)) clear_names(scaled->GetShape());
  if (auto* composite = dynamic_cast<TGeoCompositeShape*>(shape)) {
    clear_names(composite->GetBoolNode()->GetLeftShape());
    clear_names(composite->GetBoolNode()->GetRightShape());
  }
}

// Hashes all that affects the hits: shapes, placements, materials, cuts and readouts, but no optical or visual data.
struct Checksum {
  size_t value = 0;
  std::map<const TGeoVolume*, size_t> volume_indices;

  template <class... Values> void add_values(const Values&... values) {
    std::ostringstream text;
    text.precision(12);
    text << value;
    ((text << ' ' << values), ...);
    value = std::hash<std::string>()(text.str());
  }

  void add_material(TGeoMaterial* material) {
    add_values(material->GetName(), material->GetDensity(), material->GetTemperature(), material->GetPressure());
    for (int index = 0; index < material->GetNelements(); ++index) {
      double mass_number, atomic_number, mass_fraction;
      material->GetElementProp(mass_number, atomic_number, mass_fraction, index);
      add_values(mass_number, atomic_number, mass_fraction);
    }
    for (const char* name : {"BirksConstant", "MeanExcitationEnergy", "MeanEnergyPerIonPair"}) {
      bool is_missing = false;
      if (!material->GetConstProperties().FindObject(name)) continue;
      add_values(name, material->GetConstProperty(name, &is_missing));
    }
  }

  void add_limits(dd4hep::LimitSet limit_set) {
    if (!limit_set.isValid()) return;
    for (auto& limit : limit_set.limits()) add_values(limit.name, limit.particles, limit.value);
    for (auto& cut : limit_set.cuts()) add_values(cut.name, cut.particles, cut.value);
  }

  void add_region(const dd4hep::Detector& description, dd4hep::Region region) {
    if (!region.isValid()) return;
    add_values(region.name(), region.cut(), region.threshold());
    for (auto& name : region.limits()) add_limits(description.limitSet(name));
  }

  void add_segmentation(const dd4hep::DDSegmentation::Segmentation* segmentation) {
    add_values(segmentation->type());
    for (auto* parameter : segmentation->parameters()) add_values(parameter->name(), parameter->value());
    if (auto* multiple = dynamic_cast<const dd4hep::DDSegmentation::MultiSegmentation*>(segmentation)) {
      for (auto& entry : multiple->subSegmentations()) {
        add_values(entry.key_min, entry.key_max);
        add_segmentation(entry.segmentation);
      }
    }
  }

  void add_sensitive_detector(const dd4hep::Detector& description, dd4hep::SensitiveDetector sensitive) {
    const dd4hep::Readout readout = sensitive.readout();
    add_values(sensitive.name(), sensitive.type());
    add_limits(sensitive.limits());
    add_region(description, sensitive.region());
    if (!readout.isValid()) return;
    add_values(readout.name(), readout.idSpec().isValid() ? readout.idSpec().fieldDescription() : "");
    for (auto& collection : readout->hits) {
      add_values(collection.name, collection.key, collection.key_min, collection.key_max);
    }
    if (readout.segmentation().isValid()) add_segmentation(readout.segmentation().segmentation());
  }

  void add_volume(const dd4hep::Detector& description, TGeoVolume* tgeo_volume) {
    const auto [entry, is_new] = volume_indices.emplace(tgeo_volume, volume_indices.size());
    add_values(entry->second);
    if (!is_new) return;
    if (!tgeo_volume->IsAssembly()) {
      clear_names(tgeo_volume->GetShape());
      TBufferFile buffer(TBuffer::kWrite);
      buffer.WriteObject(tgeo_volume->GetShape());
      add_values(std::string(buffer.Buffer(), buffer.Length()));
      add_material(tgeo_volume->GetMaterial());
    }
    if (tgeo_volume->GetUserExtension()) {
      const dd4hep::Volume volume(tgeo_volume);
      add_values(volume.isSensitive() ? volume.sensitiveDetector().name() : "");
      add_limits(volume.limitSet());
      add_region(description, volume.region());
    }
    for (int index = 0; index < tgeo_volume->GetNdaughters(); ++index) {
      TGeoNode* node = tgeo_volume->GetNode(index);
      const TGeoMatrix* matrix = node->GetMatrix();
      for (int axis = 0; axis < 3; ++axis) {
        const double* row = matrix->GetRotationMatrix() + 3 * axis;
        add_values(matrix->GetTranslation()[axis], row[0], row[1], row[2]);
      }
      if (node->GetUserExtension()) {
        for (auto& [field, id] : dd4hep::PlacedVolume(node).volIDs()) add_values(field, id);
      }
      add_volume(description, node->GetVolume());
    }
  }
};

// Returns the Checksum of the loaded geometry.
size_t compute_checksum() {
  auto& description = dd4hep::Detector::getInstance();
  Checksum checksum;
  checksum.add_volume(description, description.worldVolume().ptr());
  for (auto& [name, handle] : description.sensitiveDetectors()) checksum.add_sensitive_detector(description, handle);
  return checksum.value;
}

using SensitiveDetectors = std::set<dd4hep::SensitiveDetector>;

// Returns the sensitive detectors in a volume. Throws DD4hep's error if a readout lacks the field of a volume ID.
const SensitiveDetectors& check_volume_ids(TGeoVolume* volume, std::map<TGeoVolume*, SensitiveDetectors>& visited) {
  if (visited.count(volume)) return visited[volume];
  SensitiveDetectors& contained = visited[volume];
  if (dd4hep::Volume(volume).isSensitive()) contained.insert(dd4hep::Volume(volume).sensitiveDetector());
  for (int index = 0; index < volume->GetNdaughters(); ++index) {
    const dd4hep::PlacedVolume placement(volume->GetNode(index));
    if (!placement->GetUserExtension() || !placement->GetVolume()->GetUserExtension()) continue;
    for (auto& sensitive : check_volume_ids(placement->GetVolume(), visited)) {
      if (sensitive.readout().isValid()) sensitive.readout().idSpec().encode(placement.volIDs());
      contained.insert(sensitive);
    }
  }
  return contained;
}

// Returns lines of three tab-separated columns:
//   sensitive   OWNER  NAME      a volume of detector OWNER belongs to the sensitive detector NAME
//   refractive  OWNER  MATERIAL  OWNER has a material with a refractive index, other than passive air
//   reflected   OWNER            the placement of OWNER is a reflection
//   nontrivial                   see Ownership::is_nontrivial
std::string inspect_volumes() {
  auto& description = dd4hep::Detector::getInstance();
  std::map<TGeoVolume*, SensitiveDetectors> visited;
  check_volume_ids(description.worldVolume().ptr(), visited);
  const Ownership ownership(description);
  std::set<std::string> lines;
  if (ownership.is_nontrivial) lines.insert("nontrivial\t\t\n");
  for (auto& [node, owner] : ownership.placements) {
    if (node->GetMatrix()->IsReflection()) lines.insert("reflected\t" + owner + "\t\n");
  }
  for (auto& [tgeo_volume, owners] : ownership.owners) {
    if (tgeo_volume->IsAssembly() || !tgeo_volume->GetUserExtension()) continue;
    const dd4hep::Volume volume(const_cast<TGeoVolume*>(tgeo_volume));
    const TGeoMaterial* material = volume->GetMaterial();
    const bool is_passive_air = material == description.worldVolume()->GetMaterial() && !volume.isSensitive();
    const bool is_refractive = material->GetProperties().FindObject("RINDEX") && !is_passive_air;
    for (auto& owner : owners) {
      if (volume.isSensitive()) lines.insert("sensitive\t" + owner + "\t" + volume.sensitiveDetector().name() + "\n");
      if (is_refractive) lines.insert("refractive\t" + owner + "\t" + material->GetName() + "\n");
    }
  }
  std::string text;
  for (auto& line : lines) text += line;
  return text;
}
}
