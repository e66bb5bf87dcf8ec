"""`mincontext mcp`: the use cases as tools for a coding agent, which is not trusted either."""
