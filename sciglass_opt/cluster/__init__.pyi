from .cached_execution import execute_from_cache as execute_from_cache
from .executor import TaskExecutor as TaskExecutor
from .settings import ClusterSettings as ClusterSettings
from .settings import SlurmJobContext as SlurmJobContext
from .slurm.job_script import render_job_script as render_job_script
from .workers import SchedulerLostError as SchedulerLostError
