"""HTTP: the console, the chat widget, and the OpenAI and MCP doors. A client of the services."""
