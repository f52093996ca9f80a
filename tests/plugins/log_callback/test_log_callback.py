from onceward import CallbackContext
from onceward.api.common.v1.error_pb2 import Error
from onceward.api.executor.v1.call_pb2 import Call
from onceward.api.executor.v1.waiting_pb2 import WaitingItem
from onceward.api.provider.v1.completion_pb2 import Completion
from onceward.api.provider.v1.message_pb2 import Message
from onceward.secrets import protect
from onceward.spec import CallbackUse, Spec
from tests.support.specs import opened

CONTEXT = CallbackContext("r1", "acme", "ann", "clerk", 1, 10, ())
HOOKS = ["before_model_call", "after_model_call", "on_tool_call", "on_tool_result"]
HOOKS += ["on_complete", "on_error", "on_waiting"]


async def fire_all(text, **options):
    message = Message(parts=[{"text": text}])
    call = Call(request={"name": "pay", "arguments": text.encode()}, result={"text": text})
    async with opened(Spec(callbacks={"log": {"type": "logging", **options}})) as environment:
        log = environment.callback(CallbackUse(name="log"))
        return [
            await log.before_model_call(CONTEXT, [message]),
            await log.after_model_call(CONTEXT, Completion(message=message)),
            await log.on_tool_call(CONTEXT, call),
            await log.on_tool_result(CONTEXT, call),
            await log.on_complete(CONTEXT, text),
            await log.on_error(CONTEXT, Error(kind="server", message=text)),
            await log.on_waiting("acme", WaitingItem(run_id="r1", message=text)),
        ]


async def test_each_hook_logs_a_line_without_content_and_decides_nothing(caplog):
    assert await fire_all("private words") == [None] * len(HOOKS)
    assert [line.split()[:2] for line in caplog.messages] == [[hook, 'run="r1"'] for hook in HOOKS]
    assert "private" not in caplog.text


async def test_content_is_redacted_bounded_and_kept_on_its_line(caplog):
    await fire_all(f"{protect('a-logged-secret')}\n\x1b[2J" + "x" * 9999, content=True)
    shown = [line for line in caplog.messages if 'content="[redacted]\\n\\u001b[2Jx' in line]
    assert [line.split()[0] for line in shown] == HOOKS[2:]
    assert max(map(len, shown)) < 700
