"""Loading a cache entry whose pickle names a class that has since been moved or renamed.

Such a class declares its former path with `core.stored_names.moved_from`.
"""

import io
from pathlib import Path
from typing import Any

from joblib.compressor import BinaryZlibFile
from joblib.numpy_pickle import NumpyUnpickler

from sciglass_opt.core.stored_names import get_moved_class


class _MovedClassUnpickler(NumpyUnpickler):  # type: ignore[misc]
    def find_class(self, module_name: str, class_name: str) -> Any:
        return get_moved_class(f"{module_name}.{class_name}") or super().find_class(module_name, class_name)


def load_with_moved_classes(path: Path) -> Any:
    """Return the object in the zlib-compressed joblib pickle at `path`, with the present class for each moved one."""
    with io.BufferedReader(BinaryZlibFile(str(path))) as stream:
        return _MovedClassUnpickler(str(path), stream, ensure_native_byte_order=True).load()
