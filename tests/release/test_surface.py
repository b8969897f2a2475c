"""A program written against a release keeps working: nothing public goes away or changes its meaning."""

import inspect
import pkgutil
import typing

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

import waypost
from tests.release import baselines, surface
from waypost_broker.api import METHODS

OTHER_NAMES = {
    "ExecuteContext": "execute",
    "ValidateSchema": "validate_data",
    "ReportTask": "the methods of Task",
    "ScreenSecrets": "the scan before each write",
}
ONLY_FOR_OTHER_EDGES = {"CompleteArgument", "CreateAccessToken", "ListAgentTools", "SignIn"}


@pytest.fixture(scope="module")
def facts():
    return surface.facts()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return baselines.compile_protos(tmp_path_factory.mktemp("protos") / "today.binpb")


def test_all_that_was_released_still_holds(facts):
    assert sorted(baselines.recorded_facts() - facts) == []


def test_all_that_is_public_is_recorded(facts):
    assert sorted(facts - baselines.recorded_facts()) == [], "make it private, or run `make baseline`"


def test_the_protos_break_no_released_stub(image):
    assert baselines.proto_breaks(image) == ""


def test_all_of_the_protos_is_recorded(image):
    assert baselines.proto_breaks(baselines.PROTOS, against=image) == "", "run `make baseline`"


def test_a_renamed_field_is_a_break(image, tmp_path):
    files = FileDescriptorSet.FromString(image.read_bytes())
    [errors] = (file for file in files.file if file.name == "waypost/v1/errors.proto")
    errors.message_type[0].field[0].name = "cause"
    (renamed := tmp_path / "renamed.binpb").write_bytes(files.SerializeToString())
    assert 'changed name from "reason" to "cause"' in baselines.proto_breaks(renamed)


def test_the_sdk_has_no_other_public_module():
    public = {f"waypost.{module.name}" for module in pkgutil.iter_modules(waypost.__path__)}
    public = {name for name in public if "._" not in name}
    assert public - set(surface.MODULES) == {"waypost.errors", "waypost.v1"}


def test_each_rpc_is_a_method_of_the_same_name():
    methods = {name.replace("_", "") for name in dir(waypost.Client)}
    lacking = {rpc.name for rpc in METHODS.values() if rpc.name.lower() not in methods}
    assert lacking == OTHER_NAMES.keys() | ONLY_FOR_OTHER_EDGES


def test_the_blocking_client_takes_what_the_client_takes():
    for name, method in inspect.getmembers(waypost.Client, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            blocking = inspect.signature(getattr(waypost.BlockingClient, name))
            assert blocking.parameters == inspect.signature(method).parameters, name


@pytest.mark.parametrize(("waiting", "starting"), [("run_task", "submit_task"), ("run_flow", "start_run")])
def test_a_call_that_waits_takes_the_options_of_the_one_that_starts(waiting, starting):
    [options] = typing.get_args(getattr(waypost.Client, waiting).__annotations__["options"])
    parameters = inspect.signature(getattr(waypost.Client, starting)).parameters.values()
    keywords = {one.name: one.annotation for one in parameters if one.kind == one.KEYWORD_ONLY}
    assert options.__annotations__ | {"wait_seconds": float} == keywords
