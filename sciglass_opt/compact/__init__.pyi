from .evaluator import Compact as Compact
