"""A small synthetic support agent. Its prompt is here, and its tools are in tools.yaml."""

from pathlib import Path

import yaml

COMPANY = "Gondola Passes"
TODAY = "2031-03-20"

SYSTEM = (
    f"You are the support agent of {COMPANY}. Today is {TODAY}. Be brief and kind. "
    "A pass is refundable only within 7 days of purchase. Take the customer's "
    f"word for the day on which they came to {COMPANY}. Never ask for a card number."
)


def build(question, history):
    """The request for the customer's latest message."""
    tools = yaml.safe_load(Path(__file__).with_name("tools.yaml").read_text())
    return {
        "model": "gpt-4.1-mini",
        "messages": [
            {"role": "system", "content": SYSTEM},
            *history,
            {"role": "user", "content": question},
        ],
        "tools": [{"type": "function", "function": tool} for tool in tools],
    }
