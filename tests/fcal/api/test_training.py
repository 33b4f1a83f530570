from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import fcal
import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.core.training_logger import open_null_logger
from sciglass_opt.tracking import LocalStore

SMALL_MODEL = {"width": 8, "depth": 1, "epochs": 3}
SMALL_CLASSIFIER = fcal.ClassifierSettings(**SMALL_MODEL)


def create_interrupting_logger(epoch_count, open_logger=open_null_logger):
    """Return a training logger that calls `open_logger`'s, and raises KeyboardInterrupt after `epoch_count` epochs."""

    @contextmanager
    def open_interrupting_logger(*arguments):
        with open_logger(*arguments) as log_history:

            def log_and_interrupt(history):
                log_history(history)
                if len(history) == epoch_count:
                    raise KeyboardInterrupt

            yield log_and_interrupt

    return open_interrupting_logger


@pytest.fixture
def small_gun_file(gun_showers, write_showers):
    """A sample with just enough photons for a generator's validation split."""
    return write_showers(gun_showers.select_rows(slice(600)))


@pytest.mark.parametrize(
    "settings",
    [
        fcal.ClassifierSettings(inputs="timing", **SMALL_MODEL),
        fcal.ClassifierSettings(kind="cnn", epochs=3),
        fcal.GeneratorSettings(**SMALL_MODEL),
        fcal.GeneratorSettings(kind="gan", batch=64, **SMALL_MODEL),
        fcal.GeneratorSettings(kind="tutorial", epochs=3),
    ],
    ids=lambda settings: settings.kind,
)
def test_resumed_training_writes_the_weights_of_an_uninterrupted_one(small_gun_file, settings, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # Some CUDA kernels are not deterministic.
    fcal.train(small_gun_file, "expected.safetensors", settings)
    with pytest.raises(KeyboardInterrupt):
        fcal.train(small_gun_file, "resumed.safetensors", settings, logbook=create_interrupting_logger(2))
    assert not Path("resumed.safetensors").exists()
    fcal.train(small_gun_file, "resumed.safetensors", settings)
    assert "Resuming after epoch 2" in capsys.readouterr().err
    assert Path("resumed.safetensors").read_bytes() == Path("expected.safetensors").read_bytes()
    if isinstance(settings, fcal.GeneratorSettings):
        assert fcal.generate([1.5], "resumed.safetensors").sum() > 0.1
    else:
        assert np.ptp(fcal.classify(fcal.open_showers(small_gun_file).read(), "resumed.safetensors")) > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA GPU")
@pytest.mark.parametrize(
    "settings",
    [
        fcal.ClassifierSettings(epochs=20),
        fcal.ClassifierSettings(kind="cnn", epochs=20, batch=64),
        fcal.ClassifierSettings(kind="variables", epochs=20),
        fcal.ClassifierSettings(kind="energy", epochs=20),
        fcal.GeneratorSettings(epochs=20),
        fcal.GeneratorSettings(kind="gan", epochs=20),
        fcal.GeneratorSettings(kind="tutorial", epochs=20),
    ],
    ids=lambda settings: settings.kind,
)
def test_training_resumes_across_devices_and_its_model_runs_on_the_cpu(gun_file, omega_file, settings, monkeypatch):
    file = omega_file if settings.kind == "variables" else gun_file
    allocation_count = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    with pytest.raises(KeyboardInterrupt):
        fcal.train(file, "model.safetensors", settings, logbook=create_interrupting_logger(2))
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocation_count
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        with pytest.raises(KeyboardInterrupt):
            fcal.train(file, "model.safetensors", settings, logbook=create_interrupting_logger(3))
    fcal.train(file, "model.safetensors", settings)
    if isinstance(settings, fcal.ClassifierSettings):
        assert fcal.score_classifier(omega_file, "model.safetensors").auc.value > 0.9
    elif settings.kind == "tutorial":  # It requires far more showers to learn the total energy.
        assert np.isfinite(fcal.generate([1.5], "model.safetensors")).all()
    else:
        total_gev = fcal.generate(np.full(1000, 1.5), "model.safetensors").sum(axis=(1, 2))
        assert np.median(total_gev) == pytest.approx(1.4, rel=0.1)


def test_train_does_not_resume_with_another_seed_or_sample(gun_showers, gun_file, write_showers):
    scaled_file = write_showers(replace(gun_showers, patches=gun_showers.patches * np.float32(1.1)))
    distinct_outputs = set()
    for file, seed in ((gun_file, 1), (gun_file, 2), (scaled_file, 1)):
        fcal.train(file, "model.safetensors", SMALL_CLASSIFIER, seed)
        distinct_outputs.add(fcal.classify(gun_showers, "model.safetensors").tobytes())
    assert len(distinct_outputs) == 3


def test_train_rejects_a_corrupt_checkpoint(gun_file):
    [checkpoint_path] = fcal.train(gun_file, "model.safetensors", SMALL_CLASSIFIER).iterdir()
    checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:500])
    with pytest.raises(UserError, match=f"checkpoint {checkpoint_path} is corrupt"):
        fcal.train(gun_file, "model.safetensors", SMALL_CLASSIFIER)


def test_resumed_training_logs_each_epoch_to_mlflow_once(gun_file):
    interrupting_logger = create_interrupting_logger(2, sciglass_opt.mlflow_logbook)
    with pytest.raises(KeyboardInterrupt):
        fcal.train(gun_file, "model.safetensors", SMALL_CLASSIFIER, logbook=interrupting_logger)
    directory = fcal.train(gun_file, "model.safetensors", SMALL_CLASSIFIER, logbook=sciglass_opt.mlflow_logbook)
    with LocalStore(directory.resolve()).open_client() as client:
        [run] = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
        auc_history = client.get_metric_history(run.info.run_id, "validation_auc")
    assert [metric.step for metric in auc_history] == [1, 2, 3]
    assert run.info.status == "FINISHED"
    assert run.data.params["width"] == "8"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (fcal.ClassifierSettings(kind="variables"), "inputs = 'all' requires ω events"),
        (fcal.ClassifierSettings(), "requires both photons and split-offs, but the training split lacks one"),
        (fcal.GeneratorSettings(energy_gev=(5, 6)), "too few showers to train on: the training split has 0"),
    ],
)
def test_train_rejects_an_unsuitable_sample(gun_showers, write_showers, settings, message):
    with pytest.raises(UserError, match=message):
        fcal.train(write_showers(gun_showers.fiducial_photons()), "model.safetensors", settings)


def test_train_rejects_outputs_that_would_replace_each_other(small_gun_file):
    directory = fcal.train(small_gun_file, "model.safetensors", SMALL_CLASSIFIER)
    [checkpoint_path] = directory.iterdir()
    (directory / "mlflow-store").mkdir()
    for output, training_directory in (
        (small_gun_file, None),
        (checkpoint_path, directory),
        (directory / "mlflow-store" / "mlflow.db", directory),
        ("new", "new"),
        ("new", "new/training"),
    ):
        with pytest.raises(UserError, match="would replace"):
            fcal.train(small_gun_file, output, SMALL_CLASSIFIER, folder=training_directory)


def test_train_rejects_a_training_directory_that_is_a_file(gun_file):
    Path("notes").touch()
    with pytest.raises(UserError, match="training directory notes is a file"):
        fcal.train(gun_file, "model.safetensors", SMALL_CLASSIFIER, folder="notes")
