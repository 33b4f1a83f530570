"""Keeping the result files in a campaign's directory consistent with its journal.

The result files are the report and the design files. The design files describe the best design of the current
verification: they are named `winner.*` if it is significantly better than the reference, and `finalist.*` otherwise.
An entry is one such name in the directory, and is either a file or a subdirectory of files.

The directory may also hold the user's own files, and the user may edit a result file. A manifest therefore stores the
digest of each file that was written. An outdated entry is deleted only if it still has its digests, and is otherwise
moved to a backup directory.
"""

import hashlib
import json
import logging
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field

from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import write_bytes_atomically
from sciglass_opt.evaluation import Design, Evaluator
from sciglass_opt.storage.history import History
from sciglass_opt.storage.journal_reader import JOURNAL_FILE_NAME, read_header
from sciglass_opt.storage.journal_writer import DRIVER_LOCK_FILE_NAME
from sciglass_opt.storage.records import Record, ResumeRecord, StartRecord, StopRecord, TrialRecord, VerificationRecord

REPORT_FILE_NAME = "report.html"
SNAPSHOT_SIGNATURE = "Campaign running at "
"""Text that only a snapshot has, which is the report of a running campaign."""
_REPORT_SIGNATURE = b": campaign report</title>"
_MANIFEST_FILE_NAME = ".sciglass-opt-results.json"
_RESULTS_LOCK_FILE_NAME = "results.lock"
_DESIGN_FILE_STEMS = ("winner", "finalist")
logger = logging.getLogger(__name__)

type EntryContents = Mapping[str, bytes]
"""The content of each file of an entry, by its path relative to the campaign's directory."""
type EntryDigests = dict[str, str]
"""The SHA-256 digest of each file of an entry, by its path relative to the campaign's directory."""


def check_new_directory(campaign_directory: Path) -> None:
    """Raise `UserError` if `campaign_directory` has no campaign, but has files with names that a campaign writes."""
    if not campaign_directory.is_dir() or read_header(campaign_directory):
        return
    conflicts: list[Path] = []
    for pattern in (REPORT_FILE_NAME, *(f"{stem}.*" for stem in _DESIGN_FILE_STEMS), "mlflow-store"):
        conflicts += campaign_directory.glob(pattern)
    # A run that is killed before it writes the journal's header leaves these files empty, which is no conflict.
    for name in (JOURNAL_FILE_NAME, DRIVER_LOCK_FILE_NAME, _RESULTS_LOCK_FILE_NAME, "mlflow.lock"):
        path = campaign_directory / name
        if path.is_symlink() or (path.exists() and path.stat().st_size):
            conflicts.append(path)
    if conflicts:
        raise UserError(
            f"{campaign_directory} has no campaign, but holds {', '.join(sorted(path.name for path in conflicts))}, "
            "which a campaign would overwrite or delete; move those files, or specify another --dir"
        )


def has_snapshot(campaign_directory: Path) -> bool:
    """Return whether `campaign_directory` has a report that shows the campaign as running."""
    try:
        return SNAPSHOT_SIGNATURE.encode() in (campaign_directory / REPORT_FILE_NAME).read_bytes()
    except FileNotFoundError:
        return False


class _Manifest(BaseModel, validate_by_name=True, serialize_by_alias=True):
    design_key: str = Field(default="", validation_alias="leader", serialization_alias="leader")
    """The file stem and the design for which the design files were written, as JSON."""
    entries: dict[str, EntryDigests] = {}


class ResultFiles:
    """Writes and removes the result files of one campaign.

    Attributes:
        lock: Excludes other processes, including the campaign's run while it appends a record that outdates a file.
            The caller of `write_report` and `update_design_files` must hold it.
    """

    def __init__(self, campaign_directory: Path, evaluator: Evaluator | None) -> None:
        """Manage the files in `campaign_directory`. Without an `evaluator`, the only design file is the JSON file."""
        self._directory = campaign_directory
        self._evaluator = evaluator
        self.lock = FileLock(campaign_directory / _RESULTS_LOCK_FILE_NAME)

    @contextmanager
    def guard_append(self, history: History, record: Record) -> Iterator[None]:
        """Remove the files that `record` outdates, let the block add it to `history`, and then write new files.

        In this order, a crash at any point can leave a file missing but never outdated.
        """
        outdates_all_files = _outdates_verification(record, history)
        outdates_report = isinstance(record, StartRecord | ResumeRecord | StopRecord)
        if not (outdates_all_files or outdates_report):
            yield
            return
        with self.lock:
            if isinstance(record, StartRecord):
                self.update_design_files(history)
            manifest = self._load_manifest(history)
            outdated_names = [name for name in manifest.entries if outdates_all_files or name == REPORT_FILE_NAME]
            self._remove_entries(outdated_names, manifest)
            yield
            if isinstance(record, VerificationRecord):
                try:
                    self.update_design_files(history)
                except OSError as error:
                    logger.warning("The winner's files could not be written: %s", error)

    def write_report(self, history: History, content: bytes) -> None:
        """Write `content` as the report of the campaign with that `history`."""
        self._write_entries({REPORT_FILE_NAME: {REPORT_FILE_NAME: content}}, self._load_manifest(history))

    def update_design_files(self, history: History) -> list[str]:
        """Make the design files agree with the current verification in `history`, and return the entries' names."""
        manifest = self._load_manifest(history)
        stored_names = manifest.entries.keys() - {REPORT_FILE_NAME}
        stem_and_design = _get_best_design(history)
        design_key = json.dumps(stem_and_design)
        entries = self._render_design_files(*stem_and_design) if stem_and_design else {}
        current_names = set(entries)
        if self._evaluator is None and stem_and_design and manifest.design_key == design_key:
            # The evaluator's files cannot be rendered here, but those on disk describe the same design.
            current_names |= {name for name in stored_names if self._has_files(manifest.entries[name])}

        outdated_names = stored_names - current_names
        self._remove_entries(outdated_names, manifest)
        for name in outdated_names:
            del manifest.entries[name]
        manifest.design_key = design_key
        self._write_entries(entries, manifest)
        return sorted(current_names)

    def _render_design_files(self, stem: str, design: Design) -> dict[str, dict[str, bytes]]:
        """Return the contents of each entry by name. The JSON file is last, so that its presence implies all others."""
        texts_by_suffix: Mapping[str, str] = {}
        if self._evaluator:
            try:
                texts_by_suffix = self._evaluator.files(design)
            except Exception as error:  # noqa: BLE001 - the journal has every result
                logger.warning("The evaluator's files could not be written: %s: %s", type(error).__name__, error)
        entries: dict[str, dict[str, bytes]] = {}
        for suffix, text in {**texts_by_suffix, "json": json.dumps(design, indent=2) + "\n"}.items():
            relative_path = f"{stem}.{suffix}"
            entry_name = relative_path.partition("/")[0]
            entries.setdefault(entry_name, {})[relative_path] = text.encode()
        return entries

    def _write_entries(self, entries: Mapping[str, EntryContents], manifest: _Manifest) -> None:
        """Write the entries that differ from those on disk. The manifest is saved first, so it covers every file."""
        digests_by_name = {name: _hash_entry(contents) for name, contents in entries.items()}
        changed_names = [name for name, digests in digests_by_name.items() if not self._has_digests(digests)]
        self._remove_entries(changed_names, manifest)
        manifest.entries |= digests_by_name
        self._save_manifest(manifest)
        for name in changed_names:
            for relative_path, content in entries[name].items():
                path = self._directory / relative_path
                path.parent.mkdir(parents=True, exist_ok=True)
                write_bytes_atomically(path, content)

    def _remove_entries(self, names: Collection[str], manifest: _Manifest) -> None:
        """Delete the unmodified entries among `names`, the JSON file first. Move the others to a backup directory."""
        paths = [path for path in self._directory.iterdir() if path.name in names]
        backup_directory = None
        for path in sorted(paths, key=lambda path: path.suffix != ".json"):
            if not self._is_unmodified(path, manifest.entries.get(path.name, {})):
                backup_directory = backup_directory or Path(tempfile.mkdtemp(prefix="backup-", dir=self._directory))
                path.rename(backup_directory / path.name)
                log_message(f"{path} is out of date, but may hold your changes; it was moved to {backup_directory}")
            elif path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _is_unmodified(self, path: Path, digests: EntryDigests) -> bool:
        """Return whether every file at or below `path` is listed in `digests` and still has its digest."""
        if path.is_symlink():
            return False
        if path.is_dir():
            return all(self._is_unmodified(child, digests) for child in path.iterdir())
        relative_path = path.relative_to(self._directory).as_posix()
        return relative_path in digests and self._has_digests({relative_path: digests[relative_path]})

    def _has_files(self, relative_paths: Collection[str]) -> bool:
        return all((self._directory / relative_path).is_file() for relative_path in relative_paths)

    def _has_digests(self, digests: EntryDigests) -> bool:
        """Return whether every file in `digests` exists and has its digest."""
        if not self._has_files(digests):
            return False
        contents = {relative_path: (self._directory / relative_path).read_bytes() for relative_path in digests}
        return _hash_entry(contents) == digests

    def _save_manifest(self, manifest: _Manifest) -> None:
        write_bytes_atomically(self._directory / _MANIFEST_FILE_NAME, manifest.model_dump_json().encode())

    def _load_manifest(self, history: History) -> _Manifest:
        try:
            return _Manifest.model_validate_json((self._directory / _MANIFEST_FILE_NAME).read_bytes())
        except FileNotFoundError, ValueError:
            manifest = self._infer_manifest(history)
            self._save_manifest(manifest)
            return manifest

    def _infer_manifest(self, history: History) -> _Manifest:
        """Return a manifest for a directory that has none, as release 0.7.0 left it."""
        manifest = _Manifest()
        if history.effective_stop.state == "finished":
            # That release wrote the design files only at the end of a run, so otherwise they may be outdated.
            manifest.design_key = json.dumps(_get_best_design(history))
        for stem in _DESIGN_FILE_STEMS:
            manifest.entries |= self._infer_design_entries(stem, history)
        report_path = self._directory / REPORT_FILE_NAME
        report_content = report_path.read_bytes() if report_path.is_file() else b""
        if _REPORT_SIGNATURE in report_content:
            manifest.entries[REPORT_FILE_NAME] = _hash_entry({REPORT_FILE_NAME: report_content})
        return manifest

    def _infer_design_entries(self, stem: str, history: History) -> dict[str, EntryDigests]:
        """Return the entries `STEM.*` on disk. One has digests only if some verification in `history` reproduces it."""
        entries: dict[str, EntryDigests] = {}
        if self._evaluator is None:
            entries = {path.name: {} for path in self._directory.glob(f"{stem}.*")}
        best_finalists = [record.verification.best_finalist for record in history.verification_records]
        for finalist in filter(None, best_finalists):
            for name, contents in self._render_design_files(stem, finalist.design).items():
                digests = _hash_entry(contents)
                if self._has_digests(digests):
                    entries[name] = digests
                elif (self._directory / name).exists():
                    entries.setdefault(name, {})
        return entries


def _outdates_verification(record: Record, history: History) -> bool:
    """Return whether adding `record` to `history` replaces or invalidates its current verification."""
    match record:
        case VerificationRecord():
            return True
        case ResumeRecord():
            return record.remeasure
        case TrialRecord():
            return record.trial.state == "measured" and history.verification is not None
        case _:
            return False


def _get_best_design(history: History) -> tuple[str, Design] | None:
    """Return the file stem and the design of the current verification's best finalist."""
    verification = history.verification
    if verification is None or verification.best_finalist is None:
        return None
    stem = "winner" if verification.winner else "finalist"
    return stem, verification.best_finalist.design


def _hash_entry(contents: EntryContents) -> EntryDigests:
    return {relative_path: hashlib.sha256(content).hexdigest() for relative_path, content in contents.items()}
