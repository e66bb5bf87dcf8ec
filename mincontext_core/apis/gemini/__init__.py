"""Gemini's generateContent, on AI Studio and Vertex AI."""
