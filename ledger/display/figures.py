"""A ledger's statistics as charts."""

from reflectory.ledger.display.markup import render
from reflectory.ledger.stats import Stats


def stats_html(stats: Stats) -> str:
    return render("stats", stats=stats)
