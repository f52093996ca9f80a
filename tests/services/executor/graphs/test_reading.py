from pathlib import Path

import pytest

from onceward import tool
from onceward.spec import SpecError
from tests.support.graphs import END, action, graph, note, step, view, write_provider

RULES = "Mind the gap. " * 100


@pytest.fixture
def two_steps():
    reading = {"required": ["rules.md", "stock.yaml"], "recommended": ["tips.md"]}
    files = {
        "step.yaml": action("step", "agent", skill="skill/SKILL.md"),
        "skill/SKILL.md": "---\nname: packer\n---\nPack well.",
        "skill/forms/box.txt": "Fold the flaps.",
        "rules.md": note("rules", RULES),
        "tips.md": note("tips", "Heavy things first."),
        "stock.yaml": view("stock", "count.yaml"),
        "count.yaml": action(
            "count", "command", "read", command="echo Stock for $AGENT_GRAPH_INPUT"
        ),
    }
    nodes = [step("a", resources=reading), step("b", resources=reading), END]
    write_provider("flow", graph(nodes), files=files)


def reads(name, **more):
    return {"tool_calls": [{"name": "read_resource", "arguments": {"id": name, **more}}]}


def test_a_text_enters_once_and_a_view_once_a_revision(desk, two_steps):
    desk.replies = [reads("tips"), reads("skill.packer", file="forms/box.txt"), "A.", reads("tips")]
    with desk.open() as client:
        run = client.run("Pack.", workflow="flow", variables={"shop": 1})
    assert "Heavy things" not in desk.seen[0]
    texts = [RULES.strip(), "Pack well.", "Heavy things", "Fold the flaps.", 'Stock for {"shop":1}']
    assert [desk.seen[-1].count(text) for text in texts] == [1, 1, 1, 1, 2]
    assert len(RULES) / 5 < run.tokens_saved < len(RULES) / 4
    assert desk.setups[0] == desk.setups[-1]


def test_a_text_that_left_the_memory_window_is_sent_again(desk, two_steps):
    with desk.open(agent={"memory": {"type": "windowed", "window_size": 0}}) as client:
        assert client.run("Pack.", workflow="flow").tokens_saved == 0
    assert [seen.count(RULES.strip()) for seen in desk.seen] == [1, 1]


def test_a_text_that_was_compacted_away_is_sent_again(desk, two_steps):
    @tool(effect="read")
    def ramble() -> str:
        return "and so on " * 600

    desk.replies = [{"tool_calls": [{"name": "ramble"}]}] * 3
    with desk.open(ramble, agent={"tools": ["ramble"], "context": {"max_tokens": 4000}}) as client:
        assert client.run("Pack.", workflow="flow").output == "Done."
    assert any("A summary." in seen for seen in desk.seen)
    assert {seen.count(RULES.strip()) for seen in desk.seen} == {1}


def write_skill(folder, head, body=""):
    Path("skills", folder).mkdir(parents=True, exist_ok=True)
    Path("skills", folder, "SKILL.md").write_text(f"---\n{head}\n---\n{body}")


SKILLS = {"skill_folders": {"office": "skills"}, "graph_providers": [], "workflows": []}


def test_skills_are_named_first_and_read_on_demand(desk):
    write_skill("mail", "name: mail\ndescription: >\n  Writes\n  letters.", "Sign every letter.")
    write_skill("sums", "name: sums\ndescription: Adds up.", "Carry the one.")
    Path("skills/mail/.env").write_text("private")
    Path("outside.txt").write_text("private")
    Path("skills/mail/link.txt").symlink_to("../../outside.txt")
    hidden = [reads("mail", file=name) for name in (".env", "link.txt", "../../outside.txt")]
    desk.replies = [reads("skill.mail"), *hidden, reads("mael"), "Sent.", reads("mail")]
    with desk.open(agent={"skills": ["office"]}, spec=SKILLS) as client:
        client.run("Write.", session="s")
        assert client.run("Again.", session="s").tokens_saved > 0
    assert "- skill.mail: Writes letters.\n- skill.sums: Adds up." in desk.setups[0].system_prompt
    assert "Sign every" not in desk.seen[0] + desk.setups[0].system_prompt
    counts = [
        desk.seen[-1].count(text) for text in ("Sign every", "Carry", "private", "has no file")
    ]
    assert counts == [1, 0, 0, 3]


def test_a_faulty_folder_of_skills_is_a_fault_of_the_spec(desk):
    write_skill("mail", "name: mail")
    with pytest.raises(SpecError, match=r"SKILL\.md: a skill needs"):
        desk.open(agent={"skills": ["office"]}, spec=SKILLS)
    write_skill("mail", "name: mail\ndescription: Writes.")
    with pytest.raises(SpecError, match="Did you mean 'office'"):
        desk.open(agent={"skills": ["ofice"]}, spec=SKILLS)
