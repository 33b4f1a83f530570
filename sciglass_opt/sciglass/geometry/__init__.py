"""The geometry of a design of the SciGlass barrel calorimeter.

`families` and `towers` compute the shapes and positions of the towers, and `validity` checks that they fit. `row` and
`compact_xml` write them for DD4hep, `epic` writes them for the ePIC experiment's geometry, and `plot` draws them.
"""
