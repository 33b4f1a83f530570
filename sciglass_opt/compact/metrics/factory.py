"""Create the definition of a built-in metric from its table in the campaign file."""

import pkgutil
from collections.abc import Sequence

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import check_names

from .definition import MetricContext, MetricDefinition
from .kinds import METRIC_KINDS
from .settings import CompactMetricSettings


def check_sample_names(settings: CompactMetricSettings, valid_names: Sequence[str]) -> None:
    """Raise `UserError` unless the samples that `settings` names are distinct and in `valid_names`."""
    if not valid_names:
        if settings.sample or not (settings.formula or settings.kind == "mass_kg"):
            raise UserError("the metric needs a sample; add a table [evaluator.samples.NAME]")
        return
    sample_name = settings.sample or valid_names[0]
    pion_names = [settings.pions] if settings.uses_key("pions") else []
    check_names("sample", [sample_name, *pion_names, *settings.scan], valid_names)
    if sample_name in pion_names:
        raise UserError(f"sample and pions are both {sample_name!r}; set sample to the electrons")


def create_builtin_metric(settings: CompactMetricSettings, context: MetricContext) -> MetricDefinition:
    """Return the metric that `settings` declares. Raise `UserError` if it does not apply in `context`."""
    assert settings.kind
    metric_class = pkgutil.resolve_name(f"{__package__}.{METRIC_KINDS[settings.kind].class_path}")
    metric: MetricDefinition = metric_class.from_settings(settings, context)
    return metric
