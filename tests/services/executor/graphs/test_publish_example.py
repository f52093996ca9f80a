"""examples/publish, with its process killed just after the post has gone out."""

import json
import shutil

from tests.support.processes import ROOT
from tests.support.waiting import wait_for

EXAMPLE = ROOT / "examples/publish"
RUN = ["run", "agents.yaml", "Exports are faster.", "--workflow", "publish", "--run-id", "post"]


def check_published_once(shell, finished):
    assert finished.json["status"] == "completed"
    assert finished.json["tokens_saved"] > 200
    (post,) = (shell.folder / "blog.jsonl").read_text().splitlines()
    assert json.loads(post)["title"] == "Exports finish in half the time"


def wait_for_the_post(shell):
    blog = shell.folder / "blog.jsonl"
    wait_for(lambda: blog.exists() and blog.read_text(), "the post to go out")


def test_embedded(shell):
    shutil.copytree(EXAMPLE, shell.folder, dirs_exist_ok=True)
    shell.environment["ONCEWARD_LEASE_TTL"] = "1"
    assert shell("graph", "-m", "flow", "test", "flow/tests").code == 0
    held = shell(*RUN, "--json")
    assert held.code == 3
    assert shell("approve", held.json["waiting"][0]["id"]).code == 0

    victim = shell.start(*RUN, BLOG_DELAY="600")
    wait_for_the_post(shell)
    victim.kill()
    check_published_once(shell, shell(*RUN, "--json"))


def test_with_the_router_apart(shell, postgres):
    shutil.copytree(EXAMPLE, shell.folder, dirs_exist_ok=True)
    shell.environment |= {
        "ONCEWARD_DATABASE_URL": postgres.new_database(),
        "ONCEWARD_LEASE_TTL": "1",
    }
    assert shell("db", "upgrade").code == 0
    shutil.copytree(EXAMPLE, shell.folder / "elsewhere")
    shutil.rmtree(shell.folder / "flow")
    router = shell.serve("elsewhere/agents.yaml", "--only", "router").address

    def executor(**environment):
        return shell.serve(
            "agents.yaml", "--only", "executor", ONCEWARD_ROUTER_ADDRESS=router, **environment
        )

    victim = executor(BLOG_DELAY="600")
    there = {"ONCEWARD_ADDRESS": victim.address}
    item = shell(*RUN, "--json", **there).json["waiting"][0]["id"]
    assert (
        shell("graph", "draw", "--run", "post", "--json", **there).json["current"] == "main/review"
    )
    shell("approve", item, **there)
    wait_for_the_post(shell)
    victim.kill()
    check_published_once(shell, shell(*RUN, "--json", ONCEWARD_ADDRESS=executor().address))
