"""Refit the calibrations of the default detectors, and overwrite their files in pfa/energy.

python benchmarks/pfa_calibration.py
"""

from pathlib import Path

from pfa import Detector, ParticleFlow
from pfa.simulation.samples import SHIPPED_CALIBRATION_EVENT_COUNTS, create_calibration_task
from sciglass_opt.execution.tasks import run_serially

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "pfa" / "energy"


def main():
    for detector_kind, event_count in SHIPPED_CALIBRATION_EVENT_COUNTS.items():
        simulator = ParticleFlow(detector=Detector(kind=detector_kind)).create_simulator()
        [calibration] = run_serially([create_calibration_task(simulator, event_count)])
        (OUTPUT_DIRECTORY / f"{detector_kind}.json").write_text(calibration.model_dump_json(indent=1) + "\n")


if __name__ == "__main__":
    main()
