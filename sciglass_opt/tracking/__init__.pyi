from .description import Description as Description
from .description import Ending as Ending
from .server import serve as serve
from .store import Store as Store
from .tracker import Tracker as Tracker
