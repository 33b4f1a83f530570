"""The `Evaluator` base class, which connects a detector to the optimiser, and the types that its methods use."""

from sciglass_opt.core.settings import Settings
from sciglass_opt.execution.cost import Cost
from sciglass_opt.execution.source_files import REVISION
from sciglass_opt.execution.tasks import Task

from .capabilities import CheapEngine, Curve, LowFidelityEstimator
from .command_context import Host
from .evaluator import Evaluator
from .measurements import EvaluationResult, Measurement, Metric, Verdict
from .parameters import (
    Choice,
    Design,
    DesignColumns,
    FloatArray,
    Integer,
    LogInteger,
    Parameter,
    ParameterValue,
    Real,
    Stepped,
)

__all__ = [
    "REVISION",
    "CheapEngine",
    "Choice",
    "Cost",
    "Curve",
    "Design",
    "DesignColumns",
    "EvaluationResult",
    "Evaluator",
    "FloatArray",
    "Host",
    "Integer",
    "LogInteger",
    "LowFidelityEstimator",
    "Measurement",
    "Metric",
    "Parameter",
    "ParameterValue",
    "Real",
    "Settings",
    "Stepped",
    "Task",
    "Verdict",
]
