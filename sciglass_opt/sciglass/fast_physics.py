"""The faster, coarser Geant4 settings with which a search simulates the SciGlass barrel calorimeter.

`benchmarks/shortcuts.py` measures how much they change the metrics. Verification of the best designs never uses them.
"""

from sciglass_opt.simulation.physics import COARSE_TRACKING, Shortcuts

SHORTCUTS = Shortcuts(
    list="FTFP_BERT_EMV",
    # A longer cut stops soft photons from carrying energy out of the cluster: 20 mm raises the mean E/p by 0.006.
    range_cut_mm=5.0,
    tracking=COARSE_TRACKING,
    # Slow neutrons take half of a pion's CPU time, and are captured too far away to add energy to its cluster.
    commands=("/physics_engine/neutron/energyLimit 5 MeV",),
)
