"""The executor's core."""

from onceward_services.executor.rpc.defining import Defining
from onceward_services.executor.rpc.drawing import Drawing
from onceward_services.executor.rpc.forking import Forking
from onceward_services.executor.rpc.invoking import Invoking
from onceward_services.executor.rpc.reading import Reading
from onceward_services.executor.rpc.steering import Steering


class Executor(Forking, Drawing, Invoking, Steering, Reading, Defining):
    """Every method of ExecutorService, by topic."""

    async def drain(self) -> None:
        await self.worker.drain()
