"""Check that the formulas of derived attributes reproduce the user's compact files.

A derived value replaces attributes in every design, including the reference design. If its formula disagreed with the
files, the campaign would compare all designs with a detector that is not the user's.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Design, ParameterValue
from sciglass_opt.evaluation.design_parsing import parse_value

from .attributes import Target
from .variants import DetectorVariants

_RELATIVE_TOLERANCE = 1e-6
_ABSOLUTE_TOLERANCE = 1e-9


def check_derived_values(
    variants: DetectorVariants, reference_design: Design, xml_values: Mapping[str, Mapping[ParameterValue, Target]]
) -> None:
    """Check the derived values of `variants` against the values that the user's files give to their targets.

    Args:
        variants: The parameters and the derived values.
        reference_design: The value of each parameter that has none in the files, or has several.
        xml_values: For each parameter and derived value, its distinct values in the files, each with one target.

    Raises:
        UserError: A formula gives another value for the parameters in the files.
    """
    file_design = dict(reference_design)
    for name, settings in variants.parameters.items():
        # A `baseline` may deliberately differ from the files, and the derived attributes then follow it.
        if len(xml_values[name]) == 1:
            [xml_value] = xml_values[name]
            with suppress(UserError):
                file_design[name] = parse_value(settings.create_parameter(name), xml_value, name)

    for name, value in variants.compute_derived_values(file_design).items():
        for xml_value, target in xml_values[name].items():
            if not math.isclose(value, float(xml_value), rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE):
                derived = variants.derived[name]
                input_names = variants.formula_graph.list_inputs([name])
                inputs = " and ".join(f"{key} = {file_design[key]}" for key in input_names) or "every design"
                result, expected = (f"{number:.9g} {derived.unit}".rstrip() for number in (value, xml_value))
                raise UserError(
                    f"evaluator.derive.{name}: the formula {derived.formula!r} gives {result} for {inputs}, but the "
                    f"XML has {expected} in {target.label}. Correct the formula, the unit or the baseline, so that "
                    "they reproduce the file"
                )
