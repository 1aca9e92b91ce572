"""The one renderer: the model's own chat template, used so that a conversation only ever grows at its end.

Templates such as Qwen3's rewrite earlier turns. So only the opening is rendered whole; after that the template is
asked just for the joint between one reply and the next.
"""

import re
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from engine.chat.calls import PLAIN, CallFormat, Schemas, describe_plain, write_plain
from engine.episode import Message, ToolCall
from engine.errors import InputError

BREAK = "\u200b"  # zero-width; inside a control token's spelling, it makes that spelling ordinary text
MARK = "HONE-REPLY-MARK"
QUESTION = Message("user", "?")


class Renderer:
    def __init__(self, tokenizer: Any, thinking: bool = False) -> None:
        if not tokenizer.has_chat_template:
            raise InputError("This model has no chat template. Choose its instruct or chat version.")
        self.tokenizer, self.thinking = tokenizer, thinking
        self.stops: set[int] = tokenizer.eos_token_ids
        self.native = tokenizer.has_tool_calling
        self.format = (
            CallFormat(tokenizer.tool_call_start, tokenizer.tool_call_end, tokenizer.tool_parser)
            if self.native
            else PLAIN
        )
        added = tokenizer.added_tokens_decoder.values()
        controls = [t.content for t in added if len(t.content) > 1 and (t.special or t.content[0] in "<[")]
        self._controls = re.compile("|".join(f"{re.escape(c[0])}(?={re.escape(c[1:])})" for c in controls) or "(?!)")
        self._broken = re.compile("|".join(f"{BREAK}(?={re.escape(c[1:])})" for c in controls) or "(?!)")

    def opening(self, messages: Sequence[Message], tools: Schemas) -> list[int]:
        """A whole conversation, up to where the next reply begins."""
        return self._encode(self.opening_text(messages, tools))

    def opening_text(self, messages: Sequence[Message], tools: Schemas) -> str:
        if tools and not self.native:
            system = [m.content for m in messages[:1] if m.role == "system"]
            messages = [Message("system", "\n".join([*system, describe_plain(tools)])), *messages[len(system) :]]
        return self._render(messages, tools, prompt=True)

    def joint(self, reply: Sequence[int], following: Sequence[Message], tools: Schemas) -> list[int]:
        """What comes between a sampled reply and the next: the rest of its ending, `following`, and a new header."""
        ids = self._encode(self.joint_text(following, tools))
        return ids[1:] if self.stops.intersection(reply[-1:]) and ids[0] in self.stops else ids

    def joint_text(self, following: Sequence[Message], tools: Schemas) -> str:
        return self._render([QUESTION, Message("assistant", MARK), *following], tools, prompt=True).partition(MARK)[2]

    def spell(self, reply: Message, tools: Schemas) -> list[int]:
        """The ids that a model would sample to say this, stop token included. For demonstrations."""
        prompt, whole = self._render([QUESTION], tools, prompt=True), self._render([QUESTION, reply], tools)
        ids = self._encode(whole.removeprefix(prompt))
        end = next((at for at, token in enumerate(ids) if token in self.stops), None)
        if end is None or not whole.startswith(prompt):
            raise InputError("This model's chat template does not write a reply after its own prompt, so SFT cannot.")
        return ids[: end + 1]

    def words(self, text: str) -> list[int]:
        return self._encode(self._defuse(text))

    def call_opening(self, name: str | None, tools: Schemas) -> list[int]:
        """The ids that begin a call: up to its first argument, or up to its name if the model is to choose."""
        bare = any(
            tool["function"]["name"] == name and not tool["function"]["parameters"]["properties"] for tool in tools
        )
        ids = self.spell(Message("assistant", calls=(ToolCall(name or MARK, {} if bare else {MARK: ""}),)), tools)
        return ids if bare else self._encode(self.tokenizer.decode(ids).partition(MARK)[0].rstrip(" "))

    def read(self, sampled: Sequence[int], tools: Schemas, partial: bool = False) -> Message:
        text = self.tokenizer.decode([t for t in sampled if t not in self.stops], clean_up_tokenization_spaces=False)
        message = self.format.parse(text.rstrip("\ufffd") if partial else text, tools, partial)
        return Message("assistant", self._broken.sub("", message.content), message.calls)

    def _render(self, messages: Sequence[Message], tools: Schemas, prompt: bool = False) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                self._native(messages) if self.native else self._plain(messages),
                tools=list(tools) if self.native and tools else None,
                add_generation_prompt=prompt,
                enable_thinking=self.thinking,
                tokenize=False,
            )
        except TemplateError as error:
            raise InputError(f"This model's chat template refuses the conversation: {error}") from error

    def _native(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        for message in messages:
            rows.append({"role": message.role, "content": self._defuse(message.content)})
            if message.calls:
                functions = [self._defuse({"name": call.name, "arguments": call.arguments}) for call in message.calls]
                rows[-1]["tool_calls"] = [{"type": "function", "function": function} for function in functions]
        return rows

    def _plain(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        """Calls become lines of the reply, and their results one turn of the user's."""
        rows: list[dict[str, Any]] = []
        for message in messages:
            lines = [message.content, *(write_plain(call.name, call.arguments) for call in message.calls)]
            role, text = (
                ("user", f"Result:\n{message.content}")
                if message.role == "tool"
                else (message.role, "\n".join(filter(None, lines)))
            )
            if rows and rows[-1]["role"] == role:
                rows[-1]["content"] += f"\n{self._defuse(text)}"
            else:
                rows.append({"role": role, "content": self._defuse(text)})
        return rows

    def _defuse(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self._defuse(key): self._defuse(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self._defuse(item) for item in data]
        return self._controls.sub(rf"\g<0>{BREAK}", data) if isinstance(data, str) else data

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)  # the template has written any that belong
