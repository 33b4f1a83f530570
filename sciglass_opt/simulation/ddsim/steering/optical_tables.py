"""Hash the optical properties of a loaded DD4hep geometry, which affect the hits only with optical physics."""

import hashlib
from typing import Any


def hash_optical_properties(description: Any) -> str:
    """Return a digest of the property tables, materials' properties and optical surfaces of DD4hep's `description`."""
    manager = description.manager()
    values: list[Any] = []
    for table in manager.GetListOfGDMLMatrices() or ():
        values += [table.Get(row, column) for row in range(table.GetRows()) for column in range(table.GetCols())]
    surfaces = list(manager.GetListOfOpticalSurfaces() or ())
    for surface in surfaces:
        values += [int(surface.GetModel()), int(surface.GetFinish()), int(surface.GetType()), surface.GetValue()]
    for owner in (*manager.GetListOfMaterials(), *surfaces):
        values += [(entry.GetName(), entry.GetTitle()) for entry in owner.GetProperties()]
        values += [owner.GetConstProperty(entry.GetName()) for entry in owner.GetConstProperties()]
    for surface in (*(manager.GetListOfSkinSurfaces() or ()), *(manager.GetListOfBorderSurfaces() or ())):
        values.append(surface.GetSurface().GetName())
    return hashlib.sha256(repr(values).encode()).hexdigest()
