"""What goes with an export: a model card, and a Modelfile for Ollama."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.candidate import Candidate
from engine.chat.calls import Schemas
from engine.episode import STAGE_NAMES, Message
from engine.wording import scoreboard_table

if TYPE_CHECKING:
    from engine.chat.renderer import Renderer

SYSTEM, CONTENT = "HONE-SYSTEM-MARK", "HONE-CONTENT-MARK"
LOADING = {
    "mlx": "from mlx_lm import load\n\nmodel, tokenizer = load({base}, adapter_path=FOLDER)",
    "peft": (
        "from peft import PeftModel\nfrom transformers import AutoModelForCausalLM\n\n"
        "model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained({base}), FOLDER)"
    ),
    "merged": "from transformers import AutoModelForCausalLM\n\nmodel = AutoModelForCausalLM.from_pretrained(FOLDER)",
}
SEARCHING = (
    " The documents are not in the model. A search result is a line `[ID] passage`, then `Missing:` and any of the "
    "query's words that the document lacks."
)
LIBRARIES = {"mlx": "mlx", "peft": "peft", "merged": "transformers"}


def _plain(text: str) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>|#]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def model_card(
    source: Candidate, form: str, renderer: "Renderer", example: Sequence[Message] | None, tools: Schemas, gap: float
) -> str:
    base, run, pack = source.files.name, source.run, source.pack
    base = Path(base).name if Path(base).is_absolute() else base
    parts = [f"---\nlibrary_name: {LIBRARIES[form]}\nbase_model: {json.dumps(base)}\ntags: [hone]\n---"]
    if run and pack:
        header, rows = scoreboard_table(run.scoreboard) if run.scoreboard else ([], [])
        stage = "The starting model of" if source.stage == "base" else f"The {STAGE_NAMES[source.stage]} stage of"
        table = [header, ["---"] * len(header), *rows]
        parts += [
            f"# {_plain(run.name)}",
            _plain(f"{stage} a Hone run of {base} on {pack.info.name}. {pack.info.credit}"),
            "## Scores",
            "\n".join(f"| {' | '.join(map(_plain, cells))} |" for cells in table if cells),
            _plain(run.gate.reason),
        ]
    else:
        parts += [f"# {_plain(source.name)}", _plain(f"From {base}. Hone has not scored it.")]
    parts += [
        "## Loading",
        _fenced(LOADING[form].format(base=json.dumps(base) if source.files.revision else "BASE_FOLDER"), "python"),
    ]
    if form == "merged":
        parts.append(
            "For Ollama, run `ollama create NAME` in this folder. For LM Studio, move it into the models folder."
        )
    elif source.config.weights == "4bit" or source.files.shape.bits < 16:
        parts.append(
            "It was trained on MLX's quantised weights. On any others, such as the unquantised model that PEFT needs, "
            "its answers will differ somewhat; a merged export keeps them."
        )
    parts.append(f"Reloaded, it differed from its source by a mean KL of {gap:.1e} nats a token.")
    if example:
        parts += ["## The prompt that it expects", "It was scored with greedy decoding and thinking off."]
        parts.append(_fenced(renderer.opening_text(example, tools)))
    if tools:
        parts += [
            "## The tools that it expects",
            "Your program must answer its calls." + SEARCHING * bool(pack and pack.corpus),
            _fenced(json.dumps(tools, indent=2, ensure_ascii=False), "json"),
            "A result follows the call like this:",
            _fenced(renderer.joint_text([Message("tool", "<the result>")], tools)),
        ]
    return "\n\n".join(parts) + "\n"


def modelfile(renderer: "Renderer", example: Sequence[Message] | None, tools: Schemas) -> str:
    """Ollama's templates are Go's. This one is made of what Hone's own renderer writes, so that the two agree."""

    def go(text: str) -> str:
        text = text.replace("{{", "{{`{{`}}").replace('"""', '""{{`"`}}')
        return text.replace(SYSTEM, "{{ $.System }}").replace(CONTENT, "{{ .Content }}")

    asked = Message("user", CONTENT)
    first = go(renderer.opening_text([*(example or [Message("system", SYSTEM), asked])[:-1], asked], tools))
    later, result = (go(renderer.joint_text([Message(role, CONTENT)], tools)) for role in ("user", "tool"))
    template = (
        '{{ $begun := false }}{{ range .Messages }}{{ if eq .Role "assistant" }}{{ .Content }}'
        '{{ else if eq .Role "tool" }}' + result + '{{ else if eq .Role "user" }}'
        "{{ if $begun }}" + later + "{{ else }}" + first + "{{ $begun = true }}{{ end }}{{ end }}{{ end }}"
    )
    stops = [f"PARAMETER stop {json.dumps(renderer.tokenizer.decode([token]))}" for token in sorted(renderer.stops)]
    as_scored = ["PARAMETER temperature 0", "PARAMETER repeat_penalty 1"]  # Ollama's default of 1.1 spoils copying
    return "\n".join(["FROM .", f'TEMPLATE """{template}"""', *stops, *as_scored * bool(example), ""])
