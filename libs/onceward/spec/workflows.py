"""Workflows: agents and other workflows, composed."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, PositiveInt, Tag, model_validator

from onceward.spec.agents import AgentSpec, BudgetSpec
from onceward.spec.base import Count, Id, ProviderName, SpecModel, Texts


class Ref(SpecModel):
    """A step that runs a top-level agent or, where there is no agent of that id, a workflow."""

    ref: Id


class WorkflowRef(SpecModel):
    """A step that runs a top-level workflow."""

    workflow: Id


class PromptSpec(SpecModel):
    """A task's prompt. The loader reads `{path: FILE}` into this form."""

    messages: Texts = Field(min_length=1)
    provider: ProviderName | None = Field(None, description="It must be the agent's.")
    model: str | None = Field(None, description="Replaces the agent's.")
    system_instructions: Texts = ()
    options: dict[str, Any] = Field({}, description="For the driver, over the agent's.")
    max_output_tokens: PositiveInt | None = Field(None, lt=2**31)
    response_format: dict[str, Any] | None = Field(None, description="A JSON Schema.")

    def applied_to(self, agent: AgentSpec) -> AgentSpec:
        """The agent with this prompt's model, instructions, options and cap."""
        instructions = filter(None, [agent.system_prompt, *self.system_instructions])
        return agent.model_copy(
            update={
                "model": self.model or agent.model,
                "system_prompt": "\n\n".join(instructions),
                "options": agent.options | self.options,
                "max_output_tokens": self.max_output_tokens or agent.max_output_tokens,
            }
        )


class PromptFile(SpecModel):
    """A prompt in a file of its own."""

    path: str = Field(description="From the spec's folder, or else the working directory.")


class TaskSpec(SpecModel):
    noun = "Task"

    id: Id
    agent: Id | None = None
    workflow: Id | None = None
    prompt: str | PromptSpec
    dependencies: tuple[Id, ...] = ()
    max_retries: Count = Field(
        3, description="Retries after a provider's error, or a reply that fails its schema."
    )

    @model_validator(mode="after")
    def _runs_one_thing(self) -> Self:
        if (self.agent is None) == (self.workflow is None):
            raise ValueError("give a task either an `agent` or a `workflow`")
        return self


class BaseWorkflow(SpecModel):
    noun = "Workflow"

    id: Id
    description: str | None = None
    budget: BudgetSpec | None = None


class SequentialSpec(BaseWorkflow):
    type: Literal["sequential"]
    steps: tuple["Step", ...]
    pass_output: bool = Field(False, description="Each step gets the one before's response.")


class ParallelSpec(BaseWorkflow):
    type: Literal["parallel"]
    steps: tuple["Step", ...]
    merge_strategy: Literal["collect_all", "first"] = "collect_all"


class DagSpec(BaseWorkflow):
    type: Literal["workflow"]
    tasks: tuple[TaskSpec, ...]


WorkflowSpec = Annotated[SequentialSpec | ParallelSpec | DagSpec, Field(discriminator="type")]


_OF_WORKFLOWS = {"type", "steps", "tasks"}


def _step_kind(step: Any) -> str:
    keys = step if isinstance(step, dict) else getattr(step, "__dict__", {})
    if "ref" in keys:
        return "ref"
    if "workflow" in keys:
        return "workflow_ref"
    return (
        "inline_workflow"
        if "provider" not in keys and keys.keys() & _OF_WORKFLOWS
        else "inline_agent"
    )


Step = Annotated[
    Annotated[Ref, Tag("ref")]
    | Annotated[WorkflowRef, Tag("workflow_ref")]
    | Annotated[AgentSpec, Tag("inline_agent")]
    | Annotated[WorkflowSpec, Tag("inline_workflow")],
    Discriminator(_step_kind),
]
