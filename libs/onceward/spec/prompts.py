"""Prompt files, in potatohead's two shapes: simple, and saved from a vendor's request."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from onceward.spec.base import SpecModel, Texts
from onceward.spec.problems import Problem, SpecError
from onceward.spec.reading import Reader, read_bounded
from onceward.spec.report import Report
from onceward.spec.wording import complaint
from onceward.spec.workflows import PromptFile, PromptSpec

KIND = "prompt_load"
_SUFFIXES = (".yaml", ".yml", ".json")
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_SCHEMAS = ("response_json_schema", "responseJsonSchema")


def load_prompt(path: str | PathLike[str]) -> PromptSpec:
    """A prompt file, for a spec that is built in Python. Raises SpecError."""
    report = Report()
    prompt = PromptFiles(Path(), report).read(PromptFile(path=str(path)))
    report.raise_errors()
    assert prompt
    return prompt


class PromptFiles:
    """Reads each file of one spec once."""

    def __init__(self, folder: Path, report: Report) -> None:
        self._folder = folder
        self._report = report
        self._read: dict[Path, PromptSpec | None] = {}

    def read(self, file: PromptFile) -> PromptSpec | None:
        try:
            path = self._find(Path(file.path))
            if path not in self._read:
                self._read[path] = self._parse(path)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            message = f"Cannot read the prompt '{file.path}': {reason}.{self._hint(file.path)}"
            self._report.error(KIND, message, file, "path")
            return None
        return self._read[path]

    def _find(self, path: Path) -> Path:
        if ".." in path.parts:
            raise ValueError("its path may not hold '..'")
        if path.suffix.lower() not in _SUFFIXES:
            raise ValueError(f"its name must end in {', '.join(_SUFFIXES)}")
        return self._folder / path if (self._folder / path).exists() else path

    def _hint(self, given: str) -> str:
        near = (self._folder / given).parent.glob("*.*") if given.isprintable() else ()
        return self._report.suggest(
            given, {str(Path(given).parent / p.name) for p in near} - {given}
        )

    def _parse(self, path: Path) -> PromptSpec | None:
        own = Report(str(path))
        try:
            prompt = _prompt(_PromptReader(read_bounded(path), own))
        except SpecError as error:
            prompt = None
            for problem in error.problems:
                self._report.add_error(problem)
        for problem in own.warnings:
            self._report.add_warning(problem)
        return prompt


class _PromptReader(Reader):
    kind = KIND


class _Simple(SpecModel):
    model: str
    provider: str
    messages: Texts = Field(min_length=1)
    system_instructions: Texts = ()
    settings: dict[str, Any] = {}
    response_format: dict[str, Any] | None = None

    def parts(self) -> dict[str, Any]:
        fields = dict(self)
        return _with_settings(fields.pop("settings"), fields)


def _texts(content: Any) -> list[str]:
    """The texts of a message, in any vendor's nesting."""
    if isinstance(content, str):
        return [content]
    if isinstance(content, list):
        return [text for part in content for text in _texts(part)]
    for key in ("text", "content", "parts"):
        if isinstance(content, dict) and content.get(key) is not None:
            return _texts(content[key])
    raise ValueError("a prompt may hold only text")


_Content = Annotated[tuple[str, ...], BeforeValidator(_texts)]


class _Message(SpecModel):
    model_config = ConfigDict(extra="allow")

    role: Literal["user", "system", "developer"] = "user"
    content: _Content = ()
    parts: _Content = ()


class _Request(SpecModel):
    """Keys beyond these are settings too."""

    model_config = ConfigDict(extra="allow")

    model: str | None = None
    messages: tuple[_Message, ...] = ()
    contents: tuple[_Message, ...] = ()
    system: _Content = ()
    system_instruction: _Content = Field((), alias="systemInstruction")
    response_format: dict[str, Any] = {}
    settings: dict[str, Any] = {}


class _Saved(SpecModel):
    request: _Request
    model: str
    provider: Literal["OpenAI", "Anthropic", "Gemini", "Google", "Vertex", "GoogleAdk"]
    version: str
    parameters: tuple[str, ...] = ()
    response_type: Any = None

    def parts(self) -> dict[str, Any]:
        request = self.request
        system, messages = [*request.system, *request.system_instruction], []
        for message in (*request.messages, *request.contents):
            if message.role == "user":
                messages.append("\n".join(message.content + message.parts))
            else:
                system += message.content + message.parts
        wrapped = request.response_format.get("json_schema", request.response_format)
        return _with_settings(
            (request.model_extra or {}) | request.settings,
            {
                "model": self.model,
                "provider": self.provider.replace("Adk", "_adk"),
                "messages": messages,
                "system_instructions": system,
                "response_format": wrapped.get("schema") if isinstance(wrapped, dict) else wrapped,
            },
        )


def _with_settings(settings: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """Budgets and checks need the cap and the schema, so those two do not stay options."""
    options = {}
    for key, value in settings.items():
        if key in ("generation_config", "generationConfig") and isinstance(value, dict):
            fields = _with_settings(value, fields)
            value = fields.pop("options") or None
        if value is None:
            continue
        if key in _CAPS:
            fields["max_output_tokens"] = value
        elif key in _SCHEMAS:
            fields["response_format"] = value
        else:
            options[key] = value
    return fields | {"options": options}


def _prompt(reader: Reader) -> PromptSpec:
    value = reader.document.value
    is_saved = isinstance(value, dict) and "request" in value
    file = reader.read(_Saved) if is_saved else reader.read(_Simple)
    reader.report.raise_errors()
    assert file
    try:
        return PromptSpec.model_validate(file.parts())
    except ValidationError as error:
        messages = (complaint(detail, str(detail["loc"][0])) for detail in error.errors())
        raise SpecError([Problem(KIND, text, reader.report.file, 1) for text in messages]) from None
