"""Find an inert parameter: one that edits the compact XML but does not change the detector that DD4hep builds.

Examples are an unused constant, and an attribute that no plugin reads. The test builds the geometry with different
values of the parameter, and compares checksums of its shapes, placements, materials, readouts, fields and cuts.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.evaluation import Choice, Design, LogInteger, Parameter, ParameterValue, Real
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import compute_checksum

from .documents import DdsimFiles, parse_xml

_MAX_PROBED_OPTION_COUNT = 10
_RANGE_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
_REAL_STEP_FRACTION = 0.05


def find_inert_parameter(
    launcher: Launcher,
    parameters: Sequence[Parameter],
    reference_design: Design,
    selections: Sequence[Design],
    build_files: Callable[[Design], DdsimFiles],
    find_inactive_values: Callable[[Design], Design],
    is_optical: bool,
) -> str | None:
    """Return the name of the first inert parameter, or None if there is none.

    A parameter normally costs one construction of the geometry. One that has no effect in `reference_design` is also
    tested with each of `selections`, and with the other parameters at five points of their ranges.

    Args:
        launcher: The ddsim that builds the detector.
        parameters: The parameters to test.
        reference_design: The design that is tested first.
        selections: Each combination of values of the parameters that select included files.
        build_files: Returns the compact files of a design.
        find_inactive_values: The evaluator's method of this name. A parameter is tested only where it is active.
        is_optical: Whether optical tables and surfaces affect the hits.
    """
    base_designs = [reference_design]
    base_designs += [{**reference_design, **selection} for selection in selections]
    for fraction in _RANGE_FRACTIONS:
        spread_design = {parameter.name: parameter.from_unit(fraction) for parameter in parameters}
        base_designs.append({**reference_design, **spread_design})

    def get_checksum(design: Design) -> str | None:
        return _compute_files_checksum(launcher, tuple(build_files(design).items()), is_optical)

    def is_inert(parameter: Parameter) -> bool:
        was_tested = False
        for design in base_designs:
            checksum = None if parameter.name in find_inactive_values(design) else get_checksum(design)
            if checksum is None:
                continue
            was_tested = True
            for value in _generate_probe_values(parameter, design[parameter.name]):
                if get_checksum({**design, parameter.name: value}) != checksum:
                    return False
        return was_tested

    return next((parameter.name for parameter in parameters if is_inert(parameter)), None)


def _generate_probe_values(parameter: Parameter, value: ParameterValue) -> Iterator[ParameterValue]:
    """Yield values other than `value`. The first is a small step away, where the detector probably still builds."""
    if isinstance(parameter, Choice):
        other_options = [option for option in parameter.options if option != value]
        yield from other_options[:_MAX_PROBED_OPTION_COUNT]
        return
    fraction = parameter.to_unit(value)
    step = _REAL_STEP_FRACTION if isinstance(parameter, Real | LogInteger) else 1 / parameter.level_count
    yield parameter.from_unit(fraction + step if fraction < 0.5 else fraction - step)
    yield from (bound for bound in (parameter.low, parameter.high) if bound != value)


@lru_cache(maxsize=32)
def _compute_files_checksum(launcher: Launcher, files: tuple[tuple[str, str], ...], is_optical: bool) -> str | None:
    """Return the checksum of the detector in `files`, pairs of name and text, or None if it does not build."""
    # A field is opaque once built, and sampling it could miss a small magnet, so its attributes represent it.
    field_attributes: list[str] = []
    for _, text in files:
        field_attributes += map(str, parse_xml(text).xpath("//fields/field//@*"))
    try:
        return compute_checksum(launcher, dict(files), field_attributes, is_optical)
    except InfrastructureError:
        return None
