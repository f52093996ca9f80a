"""A read is interrupted after it was sent."""

from onceward.api.executor.v1.call_pb2 import CALL_STATUS_CANCELLED
from onceward.api.executor.v1.requests_pb2 import CancelRunRequest, CancelRunResponse
from tests.faults.report import assert_guarantees


async def test_a_cancelled_read_still_counts_and_is_not_said_to_be_unsent(cluster, traffic):
    order = await traffic.hold_in("browse", await cluster.serve())
    order.cancel_after = 0
    await traffic.clients[0].call(CancelRunRequest(run_id=order.run_id), CancelRunResponse)
    history = await traffic.history()
    assert_guarantees(history, cluster.folder)
    (finished,) = history.stories[0].events("call_finished")
    assert finished.status == CALL_STATUS_CANCELLED
    assert finished.result.text.endswith("The call changed nothing.")
