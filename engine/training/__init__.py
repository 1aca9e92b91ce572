"""Rollouts, SFT, RL, evaluation, the gate and the pipeline."""
