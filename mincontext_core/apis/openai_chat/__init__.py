"""OpenAI Chat Completions, and the endpoints that copy it."""
