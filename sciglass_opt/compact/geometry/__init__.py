"""Turn a design into the user's DD4hep compact files, and check the detector that DD4hep builds from them.

Reading and editing, which need no DD4hep:

- `reader`, `resolver` and `variables` read a compact file and its includes into `documents`.
- `settings` declares the parameters, and `attributes` finds the XML attributes that each one sets.
- `derived` checks that the formulas of derived attributes reproduce the user's files.
- `variants` applies a design, including one whose parameters select other includes.
- `factories` lists the plugin factories that the files refer to.

Checks, which run DD4hep:

- `inspection` reads the hit collections and the reference design, and `optical` rejects optical hits.
- `sensitivity` finds a parameter that has no effect.
- `overlaps` compares the volume overlaps of a design with those of the reference design.
"""
