"""Model requests that a framework's own client makes, under the run's budget and retries."""

from collections.abc import Callable, Mapping, Sequence

from onceward._internal.budgets import tightest
from onceward.api.executor.v1 import event_pb2 as events
from onceward.api.executor.v1.budget_pb2 import Budget
from onceward.api.executor.v1.event_pb2 import Event
from onceward.api.provider.v1.completion_pb2 import Completion, Delta
from onceward.api.provider.v1.message_pb2 import Message
from onceward.driverkit.prices import OwnPrice, Price, listed_price
from onceward.errors import ModelError, OncewardError
from onceward.journal.retries import is_taken_back
from onceward.spec.providers import PriceSpec
from onceward.workflows.operations import RequestModel
from onceward_services.executor.engine import budget, stopping
from onceward_services.executor.engine.calls.sending import describe_exception
from onceward_services.executor.engine.context import RunContext
from onceward_services.executor.programs.agent.history import BYTES_PER_TOKEN
from onceward_services.executor.programs.agent.model import cap_for
from onceward_services.executor.programs.agent.model_call import ModelCall
from onceward_services.executor.programs.agent.outages import Retries
from onceward_services.executor.programs.python.history import is_final


class ModelRequests:
    """A fold. A request that failed for a passing reason is made again, in the same slot."""

    def __init__(
        self,
        run: RunContext,
        limits: Callable[[], Budget],
        prices: Mapping[str, PriceSpec],
        max_retries: int | None,
    ) -> None:
        self._run = run
        self._limits = limits
        self._prices = prices
        self._ended: set[str] = set()
        self._turns: dict[str, int] = {}
        """By slot. Every try of a request has one number, by which a replay finds its reply."""
        self.retries = Retries(run, max_retries)
        self.tokens = run.started.input.ByteSize() // BYTES_PER_TOKEN
        """An estimate of the next request's input, which only the framework can see."""

    def on_model_requested(self, requested: events.ModelRequested, _: Event) -> None:
        self._turns[requested.slot] = requested.turn

    def on_model_replied(self, replied: events.ModelReplied, _: Event) -> None:
        if not is_taken_back(replied):
            self._ended.add(replied.slot)
        usage = replied.completion.usage
        self.tokens = usage.input_tokens + usage.output_tokens or self.tokens

    def on_model_failed(self, failed: events.ModelFailed, _: Event) -> None:
        if is_final(failed):
            self._ended.add(failed.slot)

    def on_call_finished(self, finished: events.CallFinished, _: Event) -> None:
        self.tokens += len(finished.result.text) // BYTES_PER_TOKEN

    async def advance(self, wanted: Mapping[int, RequestModel]) -> None:
        run = self._run
        if run.state.requests and not run.state.requests.keys() & run.work.keys():
            stopping.close_lost_requests(run)
        if run.state.waiting:
            self.retries.withdraw_item_if_over()
        for number, request in list(wanted.items()):
            slot = str(number)
            if slot not in run.work and slot not in self._ended and self.retries.is_due():
                await self._send(slot, request)

    def cancel(self, slot: str) -> None:
        if slot in self._run.state.requests and (work := self._run.work.get(slot)):
            work.interrupt("the workflow cancelled it")

    async def _send(self, slot: str, request: RequestModel) -> None:
        run, own = self._run, self._limits()
        limits = tightest(own, *(each.budget for each in run.started.lineage.allowances))
        if (price := self._price(request.vendor, request.model)) is None:
            budget.require_no_money_limit(run, limits, request.model)
        output_tokens = request.max_output_tokens or cap_for(limits)
        event = Event()
        requested = event.model_requested
        requested.slot, requested.turn = slot, self._turns.get(slot, len(self._turns) + 1)
        spend = requested.reserved
        spend.tokens, spend.steps = self.tokens + output_tokens, 1
        if price:
            per_input, per_output = price.dearest()
            spend.cost_usd = self.tokens * per_input + output_tokens * per_output
        await budget.reserve(run, own, spend)
        run.record(event)
        retries = self.retries if request.waits_out_outage else Retries(run, 0)
        run.queue(ModelCall(run, _Conversation(request, self._price), (), retries, slot=slot))

    def _price(self, vendor: str, model: str) -> Price | None:
        own = self._prices.get(model)
        return OwnPrice(own) if own else listed_price(vendor or None, model)


class _Conversation:
    def __init__(self, request: RequestModel, price: Callable[[str, str], Price | None]) -> None:
        self._request = request
        self._price = price

    async def complete(
        self, _: Sequence[Message], on_delta: Callable[[Delta], None], /
    ) -> Completion:
        request = self._request
        try:
            completion = await request.complete(on_delta)
        except OncewardError:
            raise
        except (Exception, SystemExit) as error:
            raise ModelError("model_failed", describe_exception(error)) from error
        completion.provider = completion.provider or request.vendor
        completion.model = completion.model or request.model
        # A vendor answers with a dated name, and a fallback with another model's.
        asked = self._price(request.vendor, request.model)
        is_as_asked = asked and completion.model.startswith(request.model)
        price = (
            asked if is_as_asked else self._price(completion.provider, completion.model) or asked
        )
        if price and completion.HasField("usage"):
            completion.usage.cost_usd = price.cost(completion.usage)
        return completion

    def close(self) -> None:
        pass
