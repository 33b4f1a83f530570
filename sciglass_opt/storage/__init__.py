"""The journal: the append-only file of JSON lines that holds all settings and results of a campaign.

`records` defines the lines, `record_json` converts them to and from JSON, `history` accumulates them into the state of
the campaign, and `journal_reader` and `journal_writer` access the file.
"""
