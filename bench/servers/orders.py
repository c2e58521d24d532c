"""The tool `invoice`, which the Python peers share. Of pydantic's records, a TypedDict is the fastest."""

from typing import Literal

from typing_extensions import TypedDict


class Price(TypedDict):
    cents: int
    currency: Literal["EUR", "GBP", "USD"]


class Line(TypedDict):
    sku: str
    title: str
    quantity: int
    price: Price
    tags: list[str]


class Address(TypedDict):
    street: str
    city: str


class Shipment(TypedDict):
    address: Address
    express: bool
    lines: list[Line]


class Customer(TypedDict):
    name: str
    email: str


class Order(TypedDict):
    reference: str
    customer: Customer
    shipments: list[Shipment]


class Subtotal(TypedDict):
    city: str
    units: int
    cents: int


class Invoice(TypedDict):
    reference: str
    shipments: list[Subtotal]
    cents: int


async def invoice(order: Order) -> Invoice:
    shipments: list[Subtotal] = [
        {
            "city": shipment["address"]["city"],
            "units": sum(line["quantity"] for line in shipment["lines"]),
            "cents": sum(line["quantity"] * line["price"]["cents"] for line in shipment["lines"]),
        }
        for shipment in order["shipments"]
    ]
    cents = sum(shipment["cents"] for shipment in shipments)
    return {"reference": order["reference"], "shipments": shipments, "cents": cents}
