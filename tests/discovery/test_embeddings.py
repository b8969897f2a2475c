"""The real model. CI downloads it, and elsewhere these tests are skipped until it is there."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from perf.routing.cases import cases
from perf.routing.measure import MODEL, RIGHT, WRONG, evaluate, stock
from tests.conftest import running_broker
from waypost import Skill
from waypost.errors import InvalidRequest
from waypost_broker.discovery.embeddings import load_encoder
from waypost_broker.extras import how_to_install


@pytest.fixture(scope="module")
def hub():
    if os.environ.get("CI"):
        return importlib.import_module("huggingface_hub")
    return pytest.importorskip("huggingface_hub", reason=how_to_install("embeddings"))


@pytest.fixture(scope="module")
def folder(hub):
    if not (os.environ.get("CI") or isinstance(hub.try_to_load_from_cache(MODEL, "model.safetensors"), str)):
        pytest.skip(f"{MODEL} is not downloaded. `python -m perf.routing` fetches it (480 MB).")
    load_encoder(MODEL)
    return Path(hub.try_to_load_from_cache(MODEL, "model.safetensors")).parent


def test_the_encoder_agrees_with_sentence_transformers(folder):
    encoder = load_encoder(str(folder))
    texts = ["我的快递到哪儿了", "Translate this into French", "ＳＱＬ 查询太慢 " * 100]
    # What sentence-transformers 6.3 gives. The last text is cut at 128 tokens.
    expected = pytest.approx([0.8073, 0.1296, 0.0165], abs=0.002)
    assert encoder.similarities("Where is my parcel?", encoder.encode(texts)) == expected


def test_a_broker_with_the_model_routes_across_languages(folder):
    config = {"discovery": {"embedding_model": str(folder)}}
    with running_broker(config=config) as broker, broker.blocking_client() as client:
        stock(client)
        result = evaluate(client, cases("tuning"))
        assert min(result.first.values()) >= 15
        assert result.served[RIGHT] >= 45
        assert result.served[WRONG] + result.unserved[WRONG] <= 9

        client.register_agent("vet", skills=[Skill("pet_care", "Gives advice on sick dogs and cats")])
        assert client.submit_task(query="我的小狗生病了怎么办").agent_type == "vet"


def test_a_folder_without_a_usable_model_is_refused(hub, tmp_path):
    with pytest.raises(InvalidRequest, match=r"cannot be loaded.*config\.json"):
        load_encoder(str(tmp_path))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text("{}")
    (tmp_path / "config.json").write_text('{"model_type": "mpnet"}')
    with pytest.raises(InvalidRequest, match="not a plain BERT model"):
        load_encoder(str(tmp_path))


def test_a_missing_extra_stops_the_start_and_names_the_command(tmp_path):
    without_numpy = "import sys; sys.modules['numpy'] = None; from waypost_broker.cli import main; main()"
    command = [sys.executable, "-c", without_numpy, "serve", "--port", "0", "--grpc-port", "0"]
    environment = os.environ | {"WAYPOST_DISCOVERY__EMBEDDING_MODEL": str(tmp_path)}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False)
    assert how_to_install("embeddings") in ended.stderr
