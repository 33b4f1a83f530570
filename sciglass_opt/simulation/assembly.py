"""Describe a calorimeter in compact XML, DD4hep's geometry format, without a compiled detector plugin.

A `shape` is a solid, a `volume` fills a solid with a material, and `place` positions a volume inside another one.
`Calorimeter` combines them into one self-contained file, which DD4hep builds with its `DD4hep_VolumeAssembly` plugin.

The XML text is part of the cache key of every simulation, so any change to it invalidates the cached results.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lxml import etree
from lxml.builder import E

from .materials import Material, build_materials_xml

XmlElement = etree._Element
Triple = tuple[float, float, float]

# DD4hep_VolumeAssembly assigns no volume IDs, so the XML embeds this script, which reads them from placement names.
_VOLUME_ID_SCRIPT = """
import ROOT
detector = ROOT.dd4hep.Detector.getInstance().detector({name!r})
detector.placement().addPhysVolID('system', detector.id())
for volume in ROOT.gGeoManager.GetListOfVolumes():
    for index in range(volume.GetNdaughters()):
        node = volume.GetNode(index)
        field, mark, number = node.GetName().partition('=')
        if mark:
            ROOT.dd4hep.PlacedVolume(node).addPhysVolID(field, int(number))
"""


def shape(kind: str, **lengths_cm: float) -> XmlElement:
    """Return a solid of the DD4hep type `kind`, such as `Box` or `Tube`, whose attributes are `lengths_cm`."""
    return E.shape(_format_lengths(**lengths_cm), type=kind)


def create_tube_segment(rmin_cm: float, rmax_cm: float, half_length_cm: float, half_angle_rad: float) -> XmlElement:
    """Return the solid with `rmin_cm` < r < `rmax_cm`, |z| < `half_length_cm` and |φ| < `half_angle_rad`."""
    solid = shape("Tube", rmin=rmin_cm, rmax=rmax_cm, dz=half_length_cm)
    solid.set("startphi", _format_quantity(-half_angle_rad, "rad"))
    solid.set("deltaphi", _format_quantity(2 * half_angle_rad, "rad"))
    return solid


def create_prism(outline_cm: Iterable[tuple[float, float]], thickness_cm: float) -> XmlElement:
    """Return the clockwise (x, y) polygon `outline_cm`, extruded to `thickness_cm` and centred on z = 0."""
    solid = shape("ExtrudedPolygon")
    for x_cm, y_cm in outline_cm:
        solid.append(E.point(_format_lengths(x=x_cm, y=y_cm)))
    for z_cm in (-thickness_cm / 2, thickness_cm / 2):
        solid.append(E.section(z=_format_quantity(z_cm, "cm"), x="0", y="0", scale="1"))
    return solid


def volume(
    name: str, material: Material, solid: XmlElement, *daughters: XmlElement, sensitive: bool = False
) -> XmlElement:
    """Return a volume.

    Args:
        name: The name by which `place` refers to the volume.
        material: The material that fills it.
        solid: Its shape.
        daughters: The placements of the volumes inside it.
        sensitive: Whether energy that is deposited in it is recorded as hits.
    """
    attributes = {"sensitive": "true"} if sensitive else {}
    return E.volume(solid, *daughters, name=name, material=material.name, **attributes)


def place(
    name: str, position_cm: Triple = (0, 0, 0), rotation_rad: Triple = (0, 0, 0), volume_id: str = ""
) -> XmlElement:
    """Return the placement of a volume in its mother volume.

    Args:
        name: The name of the volume.
        position_cm: Its x, y and z in the mother volume.
        rotation_rad: The angles about x, y and z. The rotation about z is applied first, and that about x last.
        volume_id: Text of the form `field=number`, which sets that field of the cell ID of hits in the volume.
    """
    placement = E.physvol(volume=name)
    if volume_id:
        placement.set("name", volume_id)
    for tag, vector, unit in (("position", position_cm, "cm"), ("rotation", rotation_rad, "rad")):
        components = {axis: _format_quantity(value, unit) for axis, value in zip("xyz", vector, strict=True) if value}
        if components:
            placement.append(E(tag, components))
    return placement


@dataclass(frozen=True)
class Calorimeter:
    """A single calorimeter in a box of air, in a uniform magnetic field along z.

    Attributes:
        name: The name of the detector.
        collection: The name of its hit collection.
        cell_layout: The bit fields of its cell IDs in DD4hep's notation, such as `system:8,layer:8`.
        materials: The materials of its volumes, other than air and vacuum.
        volumes: All volumes, each before any volume that contains it.
        placements: The placements of the outermost volumes in the world.
        world_half_size_cm: Half the size of the box of air along x, y and z.
        tracker_region_cm: The radius and half-length of the space inside the calorimeter, which ddsim requires.
        field_tesla: The magnetic field.
        grid_cm: If set, sensitive volumes are segmented into cubes of this size. `cell_layout` must then have the
            fields `x`, `y` and `z`.
        field_half_length_cm: If set, the field ends at this |z| instead of filling the world.
    """

    name: str
    collection: str
    cell_layout: str
    materials: Sequence[Material]
    volumes: Sequence[XmlElement]
    placements: Sequence[XmlElement]
    world_half_size_cm: Triple
    tracker_region_cm: tuple[float, float]
    field_tesla: float
    grid_cm: float | None = None
    field_half_length_cm: float | None = None

    def compact_xml(self) -> str:
        """Return the text of a compact file that includes no other file."""
        document = E.lccdd(
            E.info(E.comment(), name=self.name, title=self.name, author="sciglass-opt", url="", status="", version=""),
            E.define(*self._build_constants()),
            build_materials_xml(self.materials),
            E.readouts(self._build_readout()),
            E.detectors(self._build_detector()),
            E.fields(self._build_field()),
            E.plugins(self._build_volume_id_plugin()),
        )
        return etree.tostring(document, encoding="unicode", pretty_print=True)

    def _build_constants(self) -> list[XmlElement]:
        names = ("world_x", "world_y", "world_z", "tracker_region_rmax", "tracker_region_zmax")
        lengths_cm = (*self.world_half_size_cm, *self.tracker_region_cm)
        return [
            E.constant(name=name, value=_format_quantity(length_cm, "cm"))
            for name, length_cm in zip(names, lengths_cm, strict=True)
        ]

    def _build_readout(self) -> XmlElement:
        if self.grid_cm:
            grid_sizes = _format_lengths(grid_size_x=self.grid_cm, grid_size_y=self.grid_cm, grid_size_z=self.grid_cm)
            segmentation = E.segmentation(grid_sizes, type="CartesianGridXYZ")
        else:
            segmentation = E.segmentation(type="NoSegmentation")
        return E.readout(segmentation, E.id(self.cell_layout), name=self.collection)

    def _build_detector(self) -> XmlElement:
        return E.detector(
            *self.volumes,
            E.envelope(*self.placements, type="Assembly"),
            id="1",
            name=self.name,
            type="DD4hep_VolumeAssembly",
            readout=self.collection,
            sensitive="calorimeter",
        )

    def _build_field(self) -> XmlElement:
        strength = _format_quantity(self.field_tesla, "tesla")
        half_length_cm = self.field_half_length_cm
        if half_length_cm is None:
            vector = E.strength(x="0", y="0", z=strength)
            return E.field(vector, name="Solenoid", type="ConstantField", field="magnetic")
        radius_cm = self.world_half_size_cm[0]
        extent = _format_lengths(
            zmin=-half_length_cm, zmax=half_length_cm, inner_radius=radius_cm, outer_radius=radius_cm
        )
        return E.field(extent, name="Solenoid", type="solenoid", inner_field=strength, outer_field="0")

    def _build_volume_id_plugin(self) -> XmlElement:
        script = _VOLUME_ID_SCRIPT.format(name=self.name)
        # The script gets its own globals, because the plugin would otherwise define its variables in ddsim's.
        statement = f"exec({script!r}, {{}})"
        return E.plugin(E.argument(value="-exec"), E.argument(value=statement), name="DD4hep_Python")


def _format_lengths(**lengths_cm: float) -> dict[str, str]:
    return {name: _format_quantity(length_cm, "cm") for name, length_cm in lengths_cm.items()}


def _format_quantity(value: float, unit: str) -> str:
    """Round `value` far below Geant4's tolerances, so that floating-point noise does not change the cache key."""
    decimal_count = 12 if unit == "rad" else 9
    rounded_value = round(float(value), decimal_count) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
    return f"{rounded_value!r}*{unit}"
