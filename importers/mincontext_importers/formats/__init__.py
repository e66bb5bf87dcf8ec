"""The containers of spans: JSON, tables and OTLP. Each is told by its content."""
