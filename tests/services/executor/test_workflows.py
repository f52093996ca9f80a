import asyncio
import json

import pytest

from onceward import tool
from tests.support.agents import Model, agent, call, status
from tests.support.waiting import eventually


def tagging(*names):
    scripts = {
        name: lambda request: f"{request.setup.model}({request.texts[-1]})" for name in names
    }
    return Model(**scripts), [agent(name) for name in names]


def flow(kind, *steps, id="flow", **fields):
    return {
        "id": id,
        "type": kind,
        "steps": [{"ref": s} if isinstance(s, str) else s for s in steps],
        **fields,
    }


def dag(*tasks):
    return {"id": "flow", "type": "workflow", "tasks": tasks}


def task(id, *dependencies, agent=None, prompt="go", **fields):
    return {
        "id": id,
        "agent": agent or id,
        "prompt": prompt,
        "dependencies": dependencies,
        **fields,
    }


@pytest.mark.parametrize(("pass_output", "output"), [(True, "b(a(x))"), (False, "b(x)")])
async def test_a_sequence_with_an_inline_agent(anywhere, pass_output, output):
    model, (a, b) = tagging("a", "b")
    async with anywhere(
        model.spec(a, workflows=[flow("sequential", "a", b, pass_output=pass_output)])
    ) as client:
        run = await client.run("x", workflow="flow", run_id="r")
        children = await client.runs(parent="r")
    assert (run.output, run.iterations) == (output, 2)
    assert [child.run_id for child in children] == ["r~2", "r~1"]
    assert run.usage.input_tokens == sum(child.usage.input_tokens for child in children)


async def test_a_group_collects_in_the_order_declared_and_nests(anywhere):
    model, agents = tagging("a", "b", "c")
    group = flow(
        "parallel", flow("sequential", "a", "a", id="slow", pass_output=True), "b", id="group"
    )
    async with anywhere(
        model.spec(*agents, workflows=[group, flow("sequential", "group", "c", pass_output=True)])
    ) as client:
        run = await client.run("x", workflow="group")
        assert (json.loads(run.combined_text), run.output) == (["a(a(x))", "b(x)"], "b(x)")
        assert (await client.run("x", workflow="flow")).output == 'c(["a(a(x))", "b(x)"])'


async def test_first_is_the_first_to_succeed_and_cancels_the_rest(anywhere):
    async def after_the_failure(_):
        await eventually(lambda: client.runs(parent="r", status="failed"), "the failure")
        return "winner"

    model = Model(slow=lambda _: asyncio.Future(), bad=[{"error": {}}], good=after_the_failure)
    spec = model.spec(
        *map(agent, ["slow", "bad", "good"]),
        workflows=[flow("parallel", "slow", "bad", "good", merge_strategy="first")],
    )
    async with anywhere(spec) as client:
        assert (await client.run("x", workflow="flow", run_id="r")).output == "winner"
        assert [status(await client.get(f"r~{n}")) for n in "123"] == [
            "cancelled",
            "failed",
            "completed",
        ]


@pytest.mark.parametrize("kind", ["sequential", "parallel"])
async def test_a_failed_step_fails_the_workflow_and_an_empty_one_cannot_run(embedded, kind):
    model = Model(good=["ok"], bad=[{"error": {"kind": "authentication", "message": "No."}}])
    spec = model.spec(
        agent("good"), agent("bad"), workflows=[flow(kind, "good", "bad"), flow(kind, id="empty")]
    )
    async with embedded(spec) as client:
        error = (await client.run("x", workflow="flow")).error
        assert (error.kind, error.message.startswith("Step 2: ")) == ("authentication", True)
        assert (await client.run("x", workflow="empty")).error.kind == "empty_workflow"


async def test_branches_do_not_share_history_but_steps_with_memory_do(embedded):
    model = Model(lambda request: str(len(request.history)))
    flows = [flow("parallel", "clerk", "clerk", id="both"), flow("sequential", "clerk", "both")]
    async with embedded(model.spec(agent(memory={"type": "in_memory"}), workflows=flows)) as client:
        assert (await client.run("x", workflow="flow")).combined_text == '["3", "3"]'


async def test_a_task_starts_as_soon_as_its_own_dependencies_end(anywhere):
    async def slow(_):
        await eventually(lambda: model.asked("after"), "the task after the quick one")
        return "S"

    model = Model(slow=slow, quick=["Q"], after=["A"], join=lambda request: request.texts[0])
    tasks = dag(task("join", "slow", "after"), task("slow"), task("after", "quick"), task("quick"))
    async with anywhere(
        model.spec(*map(agent, ["slow", "quick", "after", "join"]), workflows=[tasks])
    ) as client:
        run = await client.run("", workflow="flow")
    assert run.output == "Response of task 'slow':\nS\n\nResponse of task 'after':\nA\n\ngo"


async def test_placeholders_bind_from_dependencies_then_variables_then_the_input(embedded):
    model = Model(
        a=['{"city": "Oslo {input}", "n": [1]}'],
        b=lambda request: request.texts[0].splitlines()[-1],
    )
    tasks = dag(
        task("a", prompt="Plan."), task("b", "a", prompt="{city} ${n} {day} {input} {unbound}")
    )
    async with embedded(model.spec(agent("a"), agent("b"), workflows=[tasks])) as client:
        run = await client.run("trip", workflow="flow", variables={"city": "Rome", "day": "Monday"})
    assert run.output == "Oslo {input} [1] Monday trip {unbound}"
    assert model.asked("a")[0].texts == ["trip\n\nPlan."]


async def test_a_task_is_retried_in_its_own_journal_and_its_failure_stops_the_rest(embedded):
    prompt = {"messages": ["go"], "model": "other", "response_format": {"type": "object"}}
    model = Model(other=lambda _: "not JSON", slow=lambda _: asyncio.Future())
    tasks = dag(
        task("a", prompt=prompt, max_retries=2), task("slow"), task("never", "a", agent="a")
    )
    async with embedded(
        model.spec(agent("a", max_iterations=1), agent("slow"), workflows=[tasks])
    ) as client:
        run = await client.run("", workflow="flow", run_id="r")
        assert sorted(status(child) for child in await client.runs(parent="r")) == [
            "cancelled",
            "failed",
        ]
    assert (run.error.kind, run.error.message.startswith("Task 'a'")) == ("schema_invalid", True)
    assert [len(request.history) for request in model.asked("other")] == [1, 3, 5]


async def test_waiting_parents_cannot_starve_their_children(embedded):
    model, agents = tagging("a")
    async with embedded(
        model.spec(*agents, workflows=[flow("sequential", "a")]), max_running=4
    ) as client:
        runs = await asyncio.gather(*(client.run(str(n), workflow="flow") for n in range(500)))
    assert [run.output for run in runs] == [f"a({n})" for n in range(500)]


async def test_storage_is_linear_in_tasks_and_in_a_sessions_turns(embedded):
    async def stored(run):
        runs = [run, *await client.runs(parent=run.run_id, limit=1000)]
        return sum(
            [event.ByteSize() for each in runs for event in await client.events(each.run_id)]
        )

    def chain(length):
        tasks = [task(f"t{n:03}", *[f"t{n - 1:03}"][:n], agent="clerk") for n in range(length)]
        return dag(*tasks) | {"id": f"chain{length}"}

    async with embedded(Model(lambda _: "ok").spec(workflows=[chain(30), chain(60)])) as client:
        short, long = [await stored(await client.run("", workflow=f"chain{n}")) for n in (30, 60)]
        turns = [await stored(await client.run("hello", session="s")) for _ in range(60)]
    assert long < 2.2 * short
    assert turns[-1] < 1.1 * turns[0]


async def test_cancelling_reaches_every_descendant(anywhere):
    hang = tool(name="hang", approval="required")(lambda: None)
    model = Model([call("helper")], helper=[call("hang")], slow=lambda _: asyncio.Future())
    agents = agent(tools=[{"agent": "helper"}]), agent("helper", tools=["hang"]), agent("slow")
    async with anywhere(
        model.spec(*agents, workflows=[flow("parallel", "clerk", "slow")]), tools=[hang]
    ) as client:
        await client.start("x", workflow="flow", run_id="r")
        await eventually(client.waiting, "the approval")
        assert status(await client.get("r")) == "running"
        await client.cancel("r")
        assert {status(await client.get(name)) for name in ("r", "r~1", "r~1~1.0", "r~2")} == {
            "cancelled"
        }
        assert await client.waiting() == []


async def test_a_run_takes_nothing_from_an_erased_one_of_the_same_id(embedded):
    def script(request):
        return "__ask_user__: Sure?" if len(request.texts) == 1 else request.texts[0]

    steps = [*[{"ref": "quick"}] * 8, {"ref": "clerk"}]
    workflow = {"id": "w", "type": "sequential", "steps": steps}
    spec = Model(script, quick=["ok"]).spec(agent(), agent("quick"), workflows=[workflow])
    async with embedded(spec) as here:
        await here.run("erased", workflow="w", run_id="r")
        async with embedded(spec) as there:
            await there.cancel("r")
            await there.admin.erase(run_id="r")
        async with embedded(spec) as there:
            (item,) = (await there.run("new", workflow="w", run_id="r")).waiting
        await here.answer(item.id, "Yes.")
        run = await here.resume("r")
    assert (run.input, run.output) == ("new", "new")
