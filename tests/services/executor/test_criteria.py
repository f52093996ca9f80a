import json

import pytest

from onceward import hookimpl
from tests.support.agents import Model, agent

KEYWORD = {"type": "keyword", "keyword": "DONE"}
SCHEMA = {"type": "object", "required": ["score"], "properties": {"score": {"type": "integer"}}}
STRUCTURED = {"type": "structured_output", "schema": SCHEMA}


class Length:
    @hookimpl
    def onceward_criteria(self):
        return {
            "length": lambda options: (
                lambda text: "long enough" if len(text) >= options["least"] else None
            )
        }


@pytest.mark.parametrize(
    ("criteria", "replies", "reason"),
    [
        ([], ["a"], "the model gave its answer"),
        ([KEYWORD], ["done", "DONE."], "keyword 'DONE' found in response"),
        ([KEYWORD, {"type": "max_iterations", "max": 2}], ["a", "b"], "max iterations (2) reached"),
        ([KEYWORD, STRUCTURED], ["a", '{"score": 1}'], "structured output received"),
        ([{"type": "structured_output"}], ["```json\n1\n```", "1"], "structured output received"),
        (
            [{"type": "all", "criteria": [KEYWORD, {"type": "length", "least": 6}]}],
            ["DONE", "enough", "DONE now"],
            "keyword 'DONE' found in response and long enough",
        ),
    ],
)
async def test_the_first_criterion_to_match_ends_the_run(embedded, criteria, replies, reason):
    async with embedded(
        Model([*replies, "too far"]).spec(agent(criteria=criteria)), plugins=[Length()]
    ) as client:
        run = await client.run("go")
    assert (run.output, run.iterations, run.completion_reason) == (
        replies[-1],
        len(replies),
        reason,
    )


async def test_a_reply_that_fails_its_schema_goes_back_with_the_reason_until_the_cap(embedded):
    model = Model(['{"score": "high"}', "{}"])
    async with embedded(model.spec(agent(criteria=[STRUCTURED], max_iterations=2))) as client:
        run = await client.run("go")
    assert json.loads(model.requests[0].setup.output_schema) == SCHEMA
    assert 'score: "high" is not of type "integer"' in model.requests[1].texts[-1]
    assert (run.error.kind, "required" in run.error.message) == ("schema_invalid", True)
