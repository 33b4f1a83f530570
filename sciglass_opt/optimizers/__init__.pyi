from .problem import Optimizer as Optimizer
from .problem import Problem as Problem
from .problem import Proposal as Proposal
from .settings import OptimizerSettings as OptimizerSettings
