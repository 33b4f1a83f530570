import pytest

from sciglass_opt.cluster.slurm.queue import QueueEntry, SlurmQueue


@pytest.mark.parametrize(
    "job_id_format",
    ["{}", "{};stampede3", "Submitted batch job {}", "sbatch: Warning: 2 of 48 cores requested\n{}\nYou have 17 SUs"],
)
def test_submit_job_finds_the_job_id_among_banners(mock_slurm, job_id_format):
    mock_slurm.configure_behavior(job_id_format=job_id_format)
    assert SlurmQueue("campaign").submit_job([], "job.sh") == "1500"


def test_fetch_entries_ignores_banners_and_keeps_the_complete_reason(mock_slurm):
    mock_slurm.configure_behavior(job_states=["PENDING ReqNodeNotAvail, n[1-2]"])
    queue = SlurmQueue("campaign")
    queue.submit_job([], "job.sh")
    assert queue.fetch_entries() == {"1500": QueueEntry("PENDING", "ReqNodeNotAvail, n[1-2]")}


def test_is_unsatisfiable_separates_per_job_limits_from_limits_that_a_wait_resolves():
    permanent_reasons = [
        "AssocMaxWallDurationPerJobLimit", "QOSMaxCpuPerJobLimit", "AssocMaxCpuMinutesPerJobLimit",
        "QOSMaxMemoryPerJob", "AssocMaxMemPerNode", "QOSMaxCpuPerNode", "QOSMaxGRESPerJob", "QOSMaxBillingPerJob",
        "QOSMinGRES", "QOSMinCpuNotSatisfied", "MaxMemPerLimit", "QOSNotAllowed", "AccountNotAllowed",
        "DependencyNeverSatisfied",
    ]  # fmt: skip
    temporary_reasons = [
        "Priority", "Resources", "QOSMaxJobsPerUserLimit", "QOSMaxCpuPerUserLimit", "QOSMaxNodePerUserLimit",
        "AssocGrpCpuLimit", "AssocMaxJobsLimit", "MaxCpuPerAccount", "BeginTime", "PartitionDown", "JobHeldAdmin",
    ]  # fmt: skip
    reasons = permanent_reasons + temporary_reasons
    assert [reason for reason in reasons if QueueEntry("PENDING", reason).is_unsatisfiable] == permanent_reasons
