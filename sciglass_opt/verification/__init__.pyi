from .finalists import select_finalists as select_finalists
from .results import Finalist as Finalist
from .results import Verification as Verification
from .results import VerificationOutcome as VerificationOutcome
from .sampler import FinalistSampler as FinalistSampler
from .settings import VerificationSettings as VerificationSettings
from .stages import verify_finalists as verify_finalists
