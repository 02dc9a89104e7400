"""An MCP server on standard input and output."""

import base64

from mcp.server.fastmcp import FastMCP, Image
from mcp.types import BlobResourceContents, CallToolResult, EmbeddedResource, ResourceLink, TextContent
from typing_extensions import TypedDict

PNG = b"\x89PNG\r\n\x1a\n"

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


class Total(TypedDict):
    result: int


@server.tool()
def late(count: int) -> list[dict]:
    """Late orders."""
    return [{"id": f"A-{number}"} for number in range(count)]


@server.tool()
def labels() -> list[str]:
    """An order's labels."""
    return ["42"]


@server.tool()
def grid() -> list[list[int]]:
    """Sales by shop and day."""
    return [[1, 2], [3, 4]]


@server.tool()
def stock() -> int:
    """How many are left."""
    return 7


@server.tool()
def coupon() -> str | None:
    """The coupon, if there is one."""


@server.tool()
def total() -> Total:
    """An object that looks like MCP's own wrapper."""
    return {"result": 5}


@server.tool()
def weather(said: str = "") -> CallToolResult:
    """Structured data, and perhaps a sentence."""
    content = [TextContent(type="text", text=said)] if said else []
    return CallToolResult(content=content, structuredContent={"celsius": 21})


@server.tool()
def greeting() -> list[TextContent]:
    """Blocks of its own."""
    return [TextContent(type="text", text="Hello")]


@server.tool()
def invoice(kind: str) -> ResourceLink:
    """A link to a resource."""
    return ResourceLink(type="resource_link", name="invoice", uri="shop://invoices/7", mimeType=kind)


@server.tool()
def export() -> EmbeddedResource:
    """A text file as bytes."""
    blob = base64.b64encode(b"id,cents\nA-1,500").decode()
    return EmbeddedResource(
        type="resource", resource=BlobResourceContents(uri="shop://a", mimeType="text/csv", blob=blob)
    )


@server.tool()
def photo():
    """A picture with a caption."""
    return ["The parcel", Image(data=PNG, format="png")]


@server.tool(name="orders.cancel")
def cancel(order: str) -> str:
    """Cancel an order."""
    return f"cancelled {order}"


if __name__ == "__main__":
    server.run()
