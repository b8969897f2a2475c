import subprocess
import sys

import pytest

from waypost.errors import NotFound
from waypost_broker import demo
from waypost_broker.demo import loan_risk
from waypost_broker.demo.story import WrongOutcome, refused


def test_the_command_shows_each_refusal_and_leaves_nothing_behind(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "waypost_broker", "demo"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for shown in ("412 STALE_VERSION", "422 SCHEMA_VIOLATION", "401 INVALID_SIGNATURE", "425 TOO_EARLY"):
        assert shown in done.stdout
    assert done.stdout.endswith("3 of 3 scenarios came out right.\n")
    assert not list(tmp_path.iterdir())


def test_a_wrong_outcome_fails_the_demo(monkeypatch, capsys):
    async def careless_score(task):
        return {"risk": "LOW"}

    monkeypatch.setattr(loan_risk, "_score", careless_score)
    assert not demo.run_demo()
    printed = capsys.readouterr().out
    assert "the risk should be 'HIGH'" in printed
    assert "2 of 3 scenarios" in printed


async def test_a_call_that_is_accepted_or_refused_for_another_reason_is_a_wrong_outcome():
    async def accepted():
        pass

    async def missing():
        raise NotFound("gone")

    for call in (accepted, missing):
        with pytest.raises(WrongOutcome):
            await refused(call(), "STALE_VERSION")
