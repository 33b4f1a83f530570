"""Build the user's detector in DD4hep, and read its hit collections and its reference design.

The reference design is the design that a search tries to beat. Each parameter has its `baseline` setting there, or
else the value that the user's XML gives to the attributes that the parameter sets. DD4hep evaluates that value, since
it may be an expression such as `2*gap + 1*mm`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.evaluation import ParameterValue
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import GeometryError, GeometryInfo, Readout, SensitiveTypes, inspect_geometry

from .attributes import Target
from .derived import check_derived_values
from .documents import CompactDocuments
from .settings import XmlParameterSettings, XmlTargetSettings
from .variants import DetectorVariants, describe_selection

_UNIT_PROBE = "1"
"""DD4hep can convert this text to a parameter's unit exactly if it defines that unit."""


@dataclass(frozen=True)
class DetectorInfo:
    """The properties of a detector, combined over all variants of its files that the parameters can select.

    Attributes:
        reference_design: The value of each parameter in the reference design.
        readouts: The hit collections, with the subdetector and the cell ID layout of each.
        optical_collections: The collections that record optical photons, each with the evidence for that.
        has_nontrivial_ownership: Whether subdetectors are reflected, have volumes in common, or are nested in one
            whose name sorts first.
        plugin_digests: A digest of each plugin library that the detector loads, other than DD4hep's, by file name.
        has_field: Whether the detector has a magnetic or electric field.
    """

    reference_design: dict[str, ParameterValue]
    readouts: list[Readout]
    optical_collections: dict[str, str]
    has_nontrivial_ownership: bool
    plugin_digests: dict[str, str]
    has_field: bool


def inspect_detector(
    launcher: Launcher, variants: DetectorVariants, sensitive_types: SensitiveTypes | None = None
) -> DetectorInfo:
    """Build the original detector and each of its `variants` with the ddsim of `launcher`, and return their properties.

    `sensitive_types` are those of a steering file, which replace ddsim's defaults.

    Raises:
        UserError: The detector cannot be built or has no usable hits, its variants differ in their readouts, or a
            parameter has no unique reference value within its bounds.
    """
    targets_by_parameter = {name: _list_original_targets(variants, name) for name in variants.target_settings}
    expressions = {}
    for name, settings in variants.target_settings.items():
        if settings.is_numeric:
            for text in (_UNIT_PROBE, *(target.text for target in targets_by_parameter[name])):
                expressions[name, text] = _format_unit_conversion(text, settings.unit)
    original_info = _inspect_documents(
        launcher, variants.original_documents, sensitive_types, list(expressions.values())
    )
    numbers = dict(zip(expressions, original_info.expression_values, strict=True))

    reference_design = {}
    xml_values = {}
    for name, settings in variants.target_settings.items():
        with prefix_errors(f"evaluator.{settings.table_name}.{name}"):
            xml_values[name] = _read_xml_values(name, settings, targets_by_parameter[name], numbers)
            if isinstance(settings, XmlParameterSettings):
                reference_design[name] = _select_reference_value(name, settings, xml_values[name])
    check_derived_values(variants, reference_design, xml_values)

    optical_collections = dict(original_info.optical_collections)
    has_nontrivial_ownership = original_info.has_nontrivial_ownership
    plugin_digests = dict(original_info.plugin_digests)
    has_field = original_info.has_field
    for selection in variants.selections:
        with prefix_errors(describe_selection(selection)):
            variant_info = _inspect_documents(launcher, variants.apply_design(selection), sensitive_types)
            _check_same_readouts(original_info.readouts, variant_info.readouts)
        optical_collections |= variant_info.optical_collections
        has_nontrivial_ownership |= variant_info.has_nontrivial_ownership
        plugin_digests |= variant_info.plugin_digests
        has_field |= variant_info.has_field
    return DetectorInfo(
        reference_design,
        original_info.readouts,
        optical_collections,
        has_nontrivial_ownership,
        plugin_digests,
        has_field,
    )


def _list_original_targets(variants: DetectorVariants, parameter_name: str) -> list[Target]:
    """Return the attributes that a parameter sets, without those in files that only another variant loads."""
    file_names = variants.original_documents.texts.keys()
    return [target for target in variants.targets[parameter_name] if target.location.file_name in file_names]


def _format_unit_conversion(text: str, unit: str) -> str:
    """Return the DD4hep expression for the attribute value `text` as a multiple of `unit`."""
    return f"({text.replace('(int)', '')})/({unit or 1})"


def _inspect_documents(
    launcher: Launcher,
    documents: CompactDocuments,
    sensitive_types: SensitiveTypes | None,
    expressions: Sequence[str] = (),
) -> GeometryInfo:
    """Build `documents` and evaluate `expressions`. Raise `UserError` unless the detector has hits to measure."""
    file_name = documents.main_name
    try:
        info = inspect_geometry(launcher, documents.build_ddsim_files(), expressions, sensitive_types)
    except GeometryError as error:
        raise UserError(f"DD4hep cannot build {file_name}: {error}") from None
    if not info.readouts:
        raise UserError(f"{file_name} has no calorimeter or tracker with a readout, so it produces no hits")
    return info


def _check_same_readouts(original_readouts: Sequence[Readout], variant_readouts: Sequence[Readout]) -> None:
    differing_readouts = set(original_readouts) ^ set(variant_readouts)
    if differing_readouts:
        readout = differing_readouts.pop()
        raise UserError(
            f"the readout {readout.collection} of {readout.detector} differs from the reference design; every variant "
            "must have the same sensitive detectors, collections and <id>"
        )


def _read_xml_values(
    name: str,
    settings: XmlTargetSettings,
    targets: Sequence[Target],
    numbers: Mapping[tuple[str, str], float | None],
) -> dict[ParameterValue, Target]:
    """Return each distinct value that the XML gives to `targets`, with one target that has it.

    `numbers` has DD4hep's value, or None if there is none, for each pair of a parameter name and an attribute text.
    """
    if isinstance(settings, XmlParameterSettings) and not settings.is_numeric:
        return {_match_option(settings, target): target for target in targets}
    if numbers[name, _UNIT_PROBE] is None:
        raise UserError(f"unit {settings.unit!r} is not defined in DD4hep")
    xml_values: dict[ParameterValue, Target] = {}
    for target in targets:
        number = numbers[name, target.text]
        if number is None:
            raise UserError(f"the parameter is numeric, but the XML has {target.label}")
        # The unit conversion leaves rounding errors in the last digits.
        xml_values[float(f"{number:.12g}")] = target
    return xml_values


def _match_option(settings: XmlParameterSettings, target: Target) -> str:
    """Return the form of the value of `target` that is an option in `settings.choice`, or else its text."""
    options = settings.choice or ()
    return next((text for text in target.equivalent_texts if text in options), target.text)


def _select_reference_value(
    name: str, settings: XmlParameterSettings, xml_values: Mapping[ParameterValue, Target]
) -> ParameterValue:
    """Return `settings.baseline`, or else the only one of `xml_values`, after checking it against the bounds."""
    parameter = settings.create_parameter(name)
    if settings.baseline is not None:
        return settings.parse_bounded_value(parameter, settings.baseline, "the baseline")
    if len(xml_values) > 1:
        first_target, second_target, *_ = xml_values.values()
        raise UserError(f"baseline is required, since the XML has both {first_target.label} and {second_target.label}")
    [(value, target)] = xml_values.items()
    return settings.parse_bounded_value(parameter, value, f"the baseline from {target.label}")
