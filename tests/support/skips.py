"""A pytest plugin by which CI runs every test that a fresh machine skips. Load it with `-p skips`."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--list-skips", metavar="FILE", type=Path, help="write the skipped tests, for `pytest @FILE`")
    parser.addoption("--no-skips", action="store_true", help="fail if a test is skipped")


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workerinput"):  # An xdist worker sees only its share.
        return
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    skipped = sorted({report.nodeid for report in terminal.stats.get("skipped", ())})
    if path := config.getoption("list_skips"):
        path.write_text("".join(f"{name}\n" for name in skipped), encoding="utf-8")
    if skipped and config.getoption("no_skips"):
        terminal.write_line(f"\nNo test may be skipped here, and {len(skipped)} were. The reasons follow.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
