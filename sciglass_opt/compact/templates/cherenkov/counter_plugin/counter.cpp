// A DD4hep geometry plugin: a box of gas on the z axis, with a radiator at its front and a photosensor at its back.
#include <DD4hep/DetFactoryHelper.h>

using namespace dd4hep;

static Ref_t create_counter(Detector& description, xml_h element, SensitiveDetector sensitive_detector) {
  const xml_det_t xml_detector = element;
  const xml_comp_t xml_box = xml_detector.child(_U(dimensions));
  const xml_comp_t xml_radiator = xml_detector.child(_Unicode(radiator));
  const xml_comp_t xml_sensor = xml_detector.child(_U(sensor));
  const double half_length = xml_box.length() / 2;

  const auto create_slab = [&](const std::string& name, const xml_comp_t& xml_slab, double thickness) {
    const Box shape(xml_box.width() / 2, xml_box.width() / 2, thickness / 2);
    return Volume(name, shape, description.material(xml_slab.materialStr()));
  };
  Volume box = create_slab("box", xml_box, xml_box.length());
  Volume radiator = create_slab("radiator", xml_radiator, xml_radiator.thickness());
  Volume sensor = create_slab("sensor", xml_sensor, xml_sensor.thickness());
  sensitive_detector.setType("tracker");
  sensor.setSensitiveDetector(sensitive_detector);

  box.placeVolume(radiator, Position(0, 0, xml_radiator.thickness() / 2 - half_length));
  box.placeVolume(sensor, Position(0, 0, half_length - xml_sensor.thickness() / 2)).addPhysVolID("sensor", 1);

  DetElement detector(xml_detector.nameStr(), xml_detector.id());
  Volume mother = description.pickMotherVolume(detector);
  PlacedVolume placement = mother.placeVolume(box, Position(0, 0, xml_box.zmin() + half_length));
  placement.addPhysVolID("system", xml_detector.id());
  detector.setPlacement(placement);
  return detector;
}

DECLARE_DETELEMENT(CherenkovCounter, create_counter)
