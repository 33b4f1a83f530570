"""Views of a campaign's results: its status, table of trials, report, result files and MLflow runs.

Each view is derived from the campaign's journal, so it can be created while the campaign runs and at any later time.
"""
