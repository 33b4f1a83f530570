from .barrel import Barrel as Barrel
from .design import REFERENCE as REFERENCE
from .design import BarrelDesign as BarrelDesign
from .design import read_designs as read_designs
from .evaluator import SciGlass as SciGlass
from .geometry.epic import epic_families as epic_families
from .geometry.plot import draw_side_view as draw_side_view
