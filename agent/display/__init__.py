"""Results and agents as HTML for a notebook: offline, bounded, and with every value shown as text."""

from reflectory.display.pages import agent_html, attempts_html, result_html, results_html

__all__ = ["agent_html", "attempts_html", "result_html", "results_html"]
