import re
import subprocess
import sys

import pytest

from waypost.errors import NotFound
from waypost_broker import demo
from waypost_broker.demo import loan_payout, loan_risk, maintenance
from waypost_broker.demo.story import WrongOutcome, refused


def test_the_command_shows_each_outcome_and_leaves_nothing_behind(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "waypost_broker", "demo"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for shown in ("412 STALE_VERSION", "422 SCHEMA_VIOLATION", "401 INVALID_SIGNATURE", "425 TOO_EARLY"):
        assert shown in done.stdout
    assert re.findall(r"^ +alert +(\w+)", done.stdout, re.M) == ["watch", "warning", "critical", "critical"]
    assert re.findall(r"^ +treasury +pays (\S+)", done.stdout, re.M) == ["4,000", "45,000"]
    assert "403 PERMISSION_DENIED: user:omar asked for this work" in done.stdout
    assert "409 INVALID_TRANSITION: The approval is void" in done.stdout
    assert re.search(r"^ +proof +user:wang approved", done.stdout, re.M)
    assert done.stdout.endswith("6 of 6 scenarios came out right.\n")
    assert not list(tmp_path.iterdir())


def test_a_wrong_outcome_fails_the_demo(monkeypatch, capsys):
    async def careless_score(task):
        return {"risk": "LOW"}

    async def deaf_sensor(task):
        return {"abnormal": False}

    async def refuse_all(task):
        return {"passed": False}

    monkeypatch.setattr(loan_risk, "_score", careless_score)
    monkeypatch.setattr(maintenance, "_analyse_vibration", deaf_sensor)
    monkeypatch.setattr(loan_payout, "_check_rules", refuse_all)
    monkeypatch.setattr(demo, "_SCENARIOS", (loan_risk, maintenance, loan_payout))
    assert not demo.run_demo()
    printed = capsys.readouterr().out
    assert "the risk should be 'HIGH'" in printed
    assert "the payments should be [4000], and is []" in printed
    assert "the alert should be {'machine': 'fan-2', 'level': 'watch'}" in printed
    assert "0 of 3 scenarios" in printed


async def test_a_call_that_is_accepted_or_refused_for_another_reason_is_a_wrong_outcome():
    async def accepted():
        pass

    async def missing():
        raise NotFound("gone")

    for call in (accepted, missing):
        with pytest.raises(WrongOutcome):
            await refused(call(), "STALE_VERSION")
