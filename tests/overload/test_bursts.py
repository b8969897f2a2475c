"""A burst of plain gRPC calls that is within the broker's stated limit is answered whole."""

import asyncio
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
