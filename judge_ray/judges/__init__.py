"""Prompts become answers here: through an engine's tokens, or a chat endpoint's replies."""
