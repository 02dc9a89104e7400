"""An MCP server on standard input and output."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("shop", log_level="ERROR")


@server.tool()
def customer(name: str) -> dict:
    """Find a customer."""
    if name != "Ann":
        raise ValueError(f"no customer {name}")
    return {"id": "C7"}


@server.tool()
def city(id: str) -> str:
    """Where a customer lives."""
    return {"C7": "Paris"}[id]


@server.tool()
def shops(where: str) -> list[dict]:
    """The shops in a place."""
    return [{"name": f"first {where}"}, {"name": f"second {where}"}]


if __name__ == "__main__":
    server.run()
