//! The types and the work of the tool `invoice`, which the `rmcp` peer shares.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    order: Order,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "some fields are only validated")]
struct Order {
    reference: String,
    customer: Customer,
    shipments: Vec<Shipment>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Customer {
    name: String,
    email: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Shipment {
    address: Address,
    express: bool,
    lines: Vec<Line>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Address {
    street: String,
    city: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Line {
    sku: String,
    title: String,
    quantity: i64,
    price: Price,
    tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Price {
    cents: i64,
    currency: Currency,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Currency {
    Eur,
    Gbp,
    Usd,
}

#[derive(Serialize, JsonSchema)]
pub struct Invoice {
    reference: String,
    shipments: Vec<Subtotal>,
    cents: i64,
}

#[derive(Serialize, JsonSchema)]
struct Subtotal {
    city: String,
    units: i64,
    cents: i64,
}

pub fn invoice(Arguments { order }: Arguments) -> Invoice {
    let subtotal = |Shipment { address, lines, .. }| Subtotal {
        city: address.city,
        units: lines.iter().map(|line| line.quantity).sum(),
        cents: lines.iter().map(|line| line.quantity * line.price.cents).sum(),
    };
    let shipments: Vec<_> = order.shipments.into_iter().map(subtotal).collect();
    Invoice { reference: order.reference, cents: shipments.iter().map(|it| it.cents).sum(), shipments }
}
