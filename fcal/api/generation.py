"""Generating photon showers with a trained network, without Geant4."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fcal.data.showers import Float32Array, Label, Showers
from fcal.io.columns import BATCH_SIZE, MAX_SHOWER_COUNT
from fcal.io.hdf5_table import check_hdf5_suffix, write_sample
from fcal.models.generators.generator import Generator
from fcal.models.weights import list_weights_files
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import check_distinct_paths, check_writable


def generate(thrown_gev: ArrayLike, model: Path | str | None = None, seed: int = 0) -> Float32Array:
    """Return the cell energies in GeV of one shower for each photon, with the shape (photons, N, N).

    Args:
        thrown_gev: The photons' true energies.
        model: A shipped generator's name or a weights file. The default is the shipped `autoregressive` one.
        seed: Determines the showers.

    Raises:
        UserError: `model` is invalid, or an energy is outside the range that it was trained on.
    """
    return Generator.load(model)(thrown_gev, seed)


def generate_file(
    output: Path | str,
    shower_count: int,
    energy_gev: tuple[float, float] | None = None,
    model: Path | str | None = None,
    seed: int = 0,
) -> None:
    """Write generated photon showers to an HDF5 file. A shower's energy `showerE` is the sum of its cells.

    Args:
        output: The file to create or replace.
        shower_count: The number of showers.
        energy_gev: The range in which the photon energies are uniform. The default is the generator's training range.
        model: A shipped generator's name or a weights file. The default is the shipped `autoregressive` one.
        seed: Determines the energies and the showers.

    Raises:
        UserError: An argument is invalid, or `output` is not writable or is the generator's weights file.
    """
    if not 1 <= shower_count <= MAX_SHOWER_COUNT:
        raise UserError(f"the number of showers must be from 1 to {MAX_SHOWER_COUNT:,}, not {shower_count}")
    output = Path(output)
    check_hdf5_suffix(output)
    check_writable(output)
    check_distinct_paths(output, *list_weights_files(model, "generator"))
    generator = Generator.load(model)
    range_gev = generator.parse_energies(energy_gev or generator.metadata.energy_range_gev)
    min_gev, max_gev = sorted(range_gev.tolist())
    origin = {"generator": generator.metadata.model_dump(exclude={"training_hashes"}), "seed": seed}
    write_sample(output, origin, _generate_batches(generator, shower_count, min_gev, max_gev, seed))


def _generate_batches(
    generator: Generator, shower_count: int, min_gev: float, max_gev: float, seed: int
) -> Iterator[Showers]:
    rng = np.random.default_rng(seed)
    for start in range(0, shower_count, BATCH_SIZE):
        batch_size = min(BATCH_SIZE, shower_count - start)
        thrown_gev = rng.uniform(min_gev, max_gev, batch_size).astype(np.float32)
        patches = generator(thrown_gev, seed=int(rng.integers(2**62)))
        yield Showers(
            patches,
            label=np.full(batch_size, Label.PHOTON, np.int8),
            energy_gev=patches.sum(axis=(1, 2)),
            thrown_gev=thrown_gev,
            event=start + np.arange(batch_size),
        )
