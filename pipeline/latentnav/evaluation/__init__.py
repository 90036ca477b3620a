"""Evaluation of policies and baselines in simulation: metrics, statistics, plots and reports."""
