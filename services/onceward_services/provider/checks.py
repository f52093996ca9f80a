"""What can be known to be wrong with a setup where there are no keys."""

from contextlib import suppress

from onceward.api.provider.v1.completion_pb2 import ModelSetup
from onceward.errors import FailedPrecondition, InvalidArgument
from onceward_services.provider.catalog import Catalog
from onceward_services.provider.routes import candidates, route_for


def check_setup(catalog: Catalog, setup: ModelSetup, *, needs_price: bool) -> None:
    """Raises InvalidArgument. What only the environment lacks is left for the first run to say."""
    for candidate in candidates(setup):
        with suppress(FailedPrecondition):
            route = route_for(catalog, candidate)
            if needs_price and not route.price:
                raise InvalidArgument(
                    "unpriced_model",
                    f"`max_cost_usd` needs a price, and none is known for '{candidate.model}'. "
                    f"Set one under `providers.{route.provider.name}.prices`.",
                )
            if candidate.model:
                route.open().close()
