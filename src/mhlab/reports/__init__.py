"""Markdown reports, from the templates and captions in workflow/report."""
