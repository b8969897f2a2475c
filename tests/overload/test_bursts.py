"""A burst of plain gRPC calls that is within the broker's stated limit is answered whole."""

import asyncio
import contextlib
from collections import Counter

import grpc

from tests.conftest import running_broker
from waypost.v1.credentials_pb2 import GetCallerRequest
from waypost.v1.credentials_pb2_grpc import CredentialServiceStub
from waypost_broker.config import Limits


async def test_grpcio_cancels_none_of_as_many_calls_as_one_connection_may_have_open():
    with running_broker(dev=True) as broker:
        async with grpc.aio.insecure_channel(broker.address) as channel:
            stub = CredentialServiceStub(channel)
            calls = [stub.GetCaller(GetCallerRequest()) for _ in range(Limits().session_calls)]
            codes = Counter(await asyncio.gather(*(call.code() for call in calls)))
    assert codes == {grpc.StatusCode.OK: len(calls)}


async def test_a_low_limit_for_each_connection_is_no_limit_for_all_together():
    with running_broker(dev=True, config={"limits": {"session_calls": 16}}) as broker:
        async with contextlib.AsyncExitStack() as stack:
            apart = [("grpc.use_local_subchannel_pool", 1)]
            channels = [grpc.aio.insecure_channel(broker.address, apart) for _ in range(40)]
            stubs = [CredentialServiceStub(await stack.enter_async_context(one)) for one in channels]
            calls = [stub.GetCaller(GetCallerRequest()) for stub in stubs for _ in range(10)]
            codes = Counter(await asyncio.gather(*(call.code() for call in calls)))
    assert codes == {grpc.StatusCode.OK: len(calls)}
