import pytest

from reflectory import Agent


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_file_that_is_written_again_stays_as_private_and_a_link_stays_a_link(tmp_path, mode):
    report = Agent(executor=str.upper, judge=False).evaluate([{"task": "a", "expected": "A"}])
    report.save(real := tmp_path / "real.json")
    real.chmod(mode)
    (link := tmp_path / "link.json").symlink_to(real)
    written = real.stat().st_ino
    report.save(link)
    assert link.is_symlink() and real.stat().st_ino != written and real.stat().st_mode & 0o777 == mode
