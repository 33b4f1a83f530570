import inspect
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import uproot

import pfa
from sciglass_opt import UserError
from sciglass_opt.simulation.io.root import extend_tree


def copy_without_truth(source_path, target_path, event_count):
    with uproot.open(source_path) as source, uproot.recreate(target_path) as target:
        target["sciglass_opt_pfa"] = str(source["sciglass_opt_pfa"])
        branches = source["events"].values(filter_name="*_*")
        extend_tree(target, "events", {branch.name: branch.array(entry_stop=event_count) for branch in branches})
    return target_path


def test_reconstruct_needs_no_truth_and_is_independent_of_the_batch_size(
    dijets_path, dijets, create_reconstruction, read_particles
):
    file = replace(pfa.open_events(copy_without_truth(dijets_path, "events.root", 3)), batch_size=2)
    assert file.split_into_batches() == [range(2), range(2, 3)]
    assert pfa.reconstruct(file, "particles.root") == 3
    for written, (event, _) in zip(read_particles(), dijets[:3], strict=True):
        expected = create_reconstruction()(event)
        assert written.particle_pdg.tolist() == expected.pdg.tolist()
        assert written.particle_energy.tolist() == expected.energy_gev.tolist()
        assert written.particle_calorimeter_energy.tolist() == expected.calorimeter_gev.tolist()
        assert [written[f"particle_p{axis}"].tolist() for axis in "xyz"] == expected.momentum_gev.T.tolist()
        assert written.particle_track.tolist() == expected.track.tolist()
        assert written.particle_charge.tolist() == np.append(event.tracks.charge, 0)[expected.track].tolist()
        assert written.hit_particle.tolist() == expected.hit_particle.tolist()


def test_resolution_rejects_dijets_without_truth(dijets_path):
    with pytest.raises(UserError, match="no dijets with their truth"):
        pfa.resolution(copy_without_truth(dijets_path, "events.root", 1))


def test_reconstruct_writes_an_entry_for_an_empty_event(
    dijets, build_event, write_edm4hep, description_path, read_particles
):
    pfa.reconstruct(write_edm4hep("events.root", [build_event([]), dijets[0][0]]), "particles.root", description_path)
    assert [len(event.particle_pdg) > 0 for event in read_particles()] == [False, True]


def test_reconstruct_writes_an_empty_tree_for_a_file_without_events(
    dijets, write_edm4hep, description_path, read_particles
):
    with uproot.open(write_edm4hep("events.root", [dijets[0][0]])) as source, uproot.recreate("empty.root") as target:
        types = {branch.name: branch.array().type.content for branch in source["events"].values(filter_name="*.*")}
        target.mktree("events", types, counter_name=lambda name: name.replace(".", "_"))
    assert pfa.reconstruct("empty.root", "particles.root", description_path) == 0
    assert len(read_particles()) == 0


def test_reconstruct_and_display_accept_an_opened_edm4hep_file(edm4hep_directory, read_particles):
    file = pfa.open_events(edm4hep_directory / "location1.root", edm4hep_directory / "detector.toml")
    assert pfa.reconstruct(file, "particles.root") == 2
    assert read_particles().particle_pdg.tolist() == [[211], [211]]
    assert [axes.get_title("left") for axes in pfa.display(file).axes] == ["APRIL: 1 particles, 10.0 GeV", ""]


def test_reconstruct_rejects_an_output_that_links_to_its_input(dijets_path):
    Path("link.root").symlink_to(shutil.copy(dijets_path, "dijets.root"))
    with pytest.raises(UserError, match=r"would replace .*dijets\.root"):
        pfa.reconstruct("dijets.root", "link.root")


def test_reconstruct_rejects_an_output_that_is_the_description_of_an_opened_file(edm4hep_directory):
    shutil.copy(edm4hep_directory / "detector.toml", "description")
    with pytest.raises(UserError, match=r"would replace .*description"):
        pfa.reconstruct(pfa.open_events(edm4hep_directory / "location1.root", "description"), "description")


def test_display_adds_a_row_for_the_perfect_pfa(dijets_path):
    titles = [axes.get_title("left").partition(":")[0] for axes in pfa.display(dijets_path, 3).axes]
    assert titles == ["APRIL", "", "Perfect PFA", ""]


def test_display_rejects_an_index_beyond_the_file(dijets_path):
    with pytest.raises(UserError, match="no event 12: it has 12"):
        pfa.display(dijets_path, 12)


def test_train_rejects_zero_epochs():
    with pytest.raises(UserError, match=r"epochs must be at least 1 \(got 0\)"):
        pfa.train("network", epochs=0)


def test_public_functions_support_inspect_signature():
    # joblib.Memory and similar libraries call inspect.signature, which evaluates the annotations.
    functions = [value for value in (getattr(pfa, name) for name in pfa.__all__) if inspect.isfunction(value)]
    assert pfa.simulate in functions
    for function in functions:
        assert inspect.signature(function).parameters
