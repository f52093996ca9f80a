"""The client for plain, blocking code."""

import atexit
import copy
from typing import TYPE_CHECKING, Any, Self

from onceward.client.asynchronous import AsyncClient
from onceward.client.portal import Blocking, Portal, blocking, iterating

if TYPE_CHECKING:
    from onceward.client.admin import Admin
    from onceward.client.graphs import Graphs
    from onceward.client.knowledge import Knowledge
    from onceward.client.learning import Learning
    from onceward.client.tools import Tools


class Client(Blocking[AsyncClient]):
    """`AsyncClient` without the `await`. It takes the same arguments, and threads may share it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(AsyncClient(*args, **kwargs), Portal())
        try:
            self._portal.call(self._inner.__aenter__)
        except BaseException:
            self._portal.close()
            raise
        atexit.register(self.close)

    def close(self) -> None:
        """Embedded, this lets calls under way finish, and leaves their runs to be resumed."""
        atexit.unregister(self.close)
        if self._portal.is_open:
            try:
                self._portal.call(self._inner.__aexit__)
            finally:
                self._portal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def graphs(self) -> "Graphs":
        from onceward.client.graphs import Graphs

        return Graphs(self._inner.graphs, self._portal)

    @property
    def knowledge(self) -> "Knowledge":
        from onceward.client.knowledge import Knowledge

        return Knowledge(self._inner.knowledge, self._portal)

    @property
    def learning(self) -> "Learning":
        from onceward.client.learning import Learning

        return Learning(self._inner.learning, self._portal)

    @property
    def tools(self) -> "Tools":
        from onceward.client.tools import Tools

        return Tools(self._inner.tools, self._portal)

    @property
    def admin(self) -> "Admin":
        from onceward.client.admin import Admin

        return Admin(self._inner.admin, self._portal)

    def as_user(self, user: str) -> Self:
        other = copy.copy(self)
        other._inner = self._inner.as_user(user)
        return other

    run = blocking(AsyncClient.run)
    start = blocking(AsyncClient.start)
    get = blocking(AsyncClient.get)
    wait = blocking(AsyncClient.wait)
    resume = blocking(AsyncClient.resume)
    watch = iterating(AsyncClient.watch)
    events = blocking(AsyncClient.events)
    cancel = blocking(AsyncClient.cancel)
    fork = blocking(AsyncClient.fork)
    runs = blocking(AsyncClient.runs)
    calls = blocking(AsyncClient.calls)
    waiting = blocking(AsyncClient.waiting)
    waiting_item = blocking(AsyncClient.waiting_item)
    approve = blocking(AsyncClient.approve)
    deny = blocking(AsyncClient.deny)
    answer = blocking(AsyncClient.answer)
    resolve = blocking(AsyncClient.resolve)
    publish = blocking(AsyncClient.publish)
    targets = blocking(AsyncClient.targets)
