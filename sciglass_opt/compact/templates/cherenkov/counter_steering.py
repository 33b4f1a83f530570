"""An ordinary ddsim steering file, which adds Cherenkov radiation and makes the counter record optical photons."""

from typing import Any

from DDSim.DD4hepSimulation import DD4hepSimulation


def add_optical_physics(kernel: Any) -> None:
    """Add the emission and the tracking of Cherenkov photons to the physics list of DDG4's `kernel`."""
    from DDG4 import PhysicsList

    emission = PhysicsList(kernel, "Geant4CerenkovPhysics/Emission")
    tracking = PhysicsList(kernel, "Geant4OpticalPhotonPhysics/Tracking")
    tracking.addParticleConstructor("G4OpticalPhoton")
    for physics in (emission, tracking):
        kernel.physicsList().adopt(physics)


SIM = DD4hepSimulation()
SIM.physics.setupUserPhysics(add_optical_physics)

# This action makes one hit for each photon that enters the sensor, and then stops the photon.
SIM.action.mapActions["Counter"] = "Geant4OpticalTrackerAction"
SIM.filter.filters["photons"] = {"name": "ParticleSelectFilter/Photons", "parameter": {"particle": "opticalphoton"}}
SIM.filter.mapDetFilter["Counter"] = "photons"

# ddsim's default handler needs a tracking region, which counter.xml does not define.
SIM.part.userParticleHandler = ""
