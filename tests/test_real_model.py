"""One short run on SmolLM2-135M-Instruct, which is downloaded if it is not cached."""

from engine.planning.machine import CPU_MODEL


def test_the_real_model_learns_to_search_and_quote(train, store):
    options = {"sft__epochs": 12, "sft__learning_rate": 1e-3, "rl__steps": 1, "episode__max_new_tokens": 48}
    report = train(model=CPU_MODEL, **options)
    assert report.status == "finished"
    assert report.scoreboard["base"].metrics["invalid"] > 0.8
    assert report.scoreboard["sft"].metrics["invalid"] < 0.2
    assert store.curves(report.id)["rl", "ratio_gap"][1][0] < 0.02  # 16-bit GPUs come nowhere near float32's 1e-5
