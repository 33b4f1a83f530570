"""Fit the FCAL's energy scale, and print `ENERGY_SCALE_COEFFICIENTS` for fcal/reconstruction/corrections.py.

Usage: python benchmarks/fcal_calibration.py
"""

import fcal
from fcal.reconstruction.corrections import fit_energy_scale
from sciglass_opt import Workers

SEED = 900_001
"""No training or test sample has this seed."""
EVENT_COUNT = 8000


def main():
    gun = fcal.Gun((0.05, 8), photons_only=True)
    tasks = fcal.Simulator().create_shower_tasks(gun, EVENT_COUNT, SEED)
    run_tasks = Workers()
    photons = fcal.Showers.concatenate_tables(list(run_tasks(tasks))).fiducial_photons()
    sum_gev = photons.patches.sum(axis=(1, 2), dtype=float)
    print(fit_energy_scale(sum_gev, photons.require_column("thrown_gev").astype(float)).round(5))


if __name__ == "__main__":
    main()
