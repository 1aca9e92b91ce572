"""A tiny random model of each kind that Hone treats differently."""

from engine.model import tiny

# Behaves as Qwen3's does: only the last reply keeps its think block, so no turn is a prefix of the next; tool results
# share one user turn; and a newline that the model never samples follows each end token.
REWRITING = r"""
{%- if tools %}{{ '<|im_start|>system\nTools, to be used in <tool_call></tool_call>:\n' }}{{ tools | tojson }}
  {{- '<|im_end|>\n' }}{% endif %}
{%- for m in messages %}
  {%- if m.role == 'tool' %}
    {%- if loop.previtem.role != 'tool' %}{{ '<|im_start|>user' }}{% endif %}
    {{- '\n<tool_response>\n' + m.content + '\n</tool_response>' }}
    {%- if loop.last or loop.nextitem.role != 'tool' %}{{ '<|im_end|>\n' }}{% endif %}
  {%- else %}
    {{- '<|im_start|>' + m.role + '\n' }}
    {%- if m.role == 'assistant' and loop.last %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
    {{- m.content }}
    {%- for call in m.tool_calls or [] %}{% set tool_call = call.function %}
      {{- '<tool_call>\n' }}{{ {'name': tool_call.name, 'arguments': tool_call.arguments} | tojson }}
      {{- '\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}
  {%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- endif %}"""

KINDS = {
    "llama": tiny.LLAMA,
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True},
    "qwen3": tiny.QWEN3,
    "sliding": {
        "model_type": "llama",
        "sliding_window": 16,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    },
}


def make_model(folder, kind):
    if kind != "qwen3":
        return tiny.make_model(folder, KINDS[kind])
    tags = [f"<{slash}{tag}>" for tag in ("think", "tool_call", "tool_response") for slash in ("", "/")]
    return tiny.make_model(folder, KINDS[kind], REWRITING, tags)
