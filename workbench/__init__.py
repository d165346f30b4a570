"""Controlled comparisons of LLM agents."""
