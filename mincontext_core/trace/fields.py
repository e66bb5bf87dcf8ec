"""The names that the model APIs know, to tell a request's fields from those of a log."""

REQUEST_FIELDS = {
    *("model", "messages", "input", "system", "instructions", "prompt", "conversation", "tools"),
    *("tool_choice", "parallel_tool_calls", "max_tool_calls", "functions", "function_call"),
    *("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed", "n"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "stop", "stop_sequences"),
    *("logit_bias", "logprobs", "top_logprobs", "prediction", "modalities", "audio", "image"),
    *("response_format", "text", "output_config", "verbosity", "truncation", "include"),
    *("reasoning", "reasoning_effort", "thinking", "context_management", "web_search_options"),
    *("mcp_servers", "container", "previous_response_id", "background", "background_options"),
    *("stream", "stream_options", "store", "metadata", "user", "safety_identifier", "moderation"),
    *("service_tier", "speed", "inference_geo", "diagnostics", "storage_routing", "workspace_id"),
    *("cache_control", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("access_programs", "user_profile_id", "anthropic_version", "anthropic_beta"),
    # Servers and gateways that follow Chat Completions add these.
    *("min_p", "repetition_penalty", "repeat_penalty", "chat_template_kwargs", "grammar"),
    *("continue_final_message", "add_generation_prompt", "structured_outputs", "guided_json"),
    *("provider", "transforms", "enable_thinking"),
}
"""What OpenAI's and Anthropic's APIs take at the top of a body."""
GEMINI_FIELDS = ("toolConfig", "safetySettings", "cachedContent", "labels", "serviceTier")
GEMINI_SETTINGS = (
    *("thinkingConfig", "responseMimeType", "responseSchema", "responseJsonSchema"),
    *("responseModalities", "mediaResolution", "responseLogprobs", "speechConfig", "imageConfig"),
)
"""Those of `generationConfig` that Chat Completions has no name for."""
CONVERSE_FIELDS = (
    *("guardrailConfig", "outputConfig", "promptVariables", "performanceConfig", "serviceTier"),
    *("requestMetadata", "additionalModelResponseFieldPaths"),
)
KEYED_FIELDS = {
    *("contents", "systemInstruction", "generationConfig", *GEMINI_FIELDS),
    *("inferenceConfig", "additionalModelRequestFields", *CONVERSE_FIELDS),
}
"""What Gemini and Converse take at the top of a body. Gemini takes snake case too."""
