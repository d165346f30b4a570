"""Talking to a Phoenix server, and starting one."""
