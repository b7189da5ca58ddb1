"""Items become prompts here, and prompts become tokens and labels."""
