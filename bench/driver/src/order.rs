//! The nested argument: an order of 4 kB, and the invoice that is the right answer to it.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::exchange::FIRST_ID;

const CITIES: [&str; 4] = ["Oslo", "Lyon", "Graz", "Cork"];
const LINES_A_SHIPMENT: u64 = 7;

#[derive(Deserialize, PartialEq)]
pub struct Invoice {
    reference: String,
    shipments: Vec<Subtotal>,
    cents: u64,
}

#[derive(Deserialize, PartialEq)]
struct Subtotal {
    city: String,
    units: u64,
    cents: u64,
}

/// The quantity and the price of each line of a shipment.
fn lines(shipment: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..LINES_A_SHIPMENT).map(move |line| (1 + (shipment + line) % 5, 1250 + 731 * shipment + 97 * line))
}

/// The arguments of `invoice`. The order's reference is the request's id.
pub fn arguments() -> Value {
    let shipments = (0..).zip(CITIES).map(|(shipment, city)| {
        let lines = lines(shipment).map(|(quantity, cents)| {
            json!({
                "sku": format!("TR-{cents}"),
                "title": "Bronze bearing, 40 mm",
                "quantity": quantity,
                "price": {"cents": cents, "currency": "EUR"},
                "tags": ["spare", "oiled"],
            })
        });
        json!({
            "address": {"street": "12 Foundry Lane", "city": city},
            "express": shipment % 2 == 0,
            "lines": lines.collect::<Vec<_>>(),
        })
    });
    json!({"order": {
        "reference": FIRST_ID.to_string(),
        "customer": {"name": "Example Works", "email": "orders@example.com"},
        "shipments": shipments.collect::<Vec<_>>(),
    }})
}

/// The same, but for a currency in the last line that no handler reads and the schema forbids.
pub fn spoiled_arguments() -> Value {
    let mut arguments = arguments();
    let shipment = &mut arguments["order"]["shipments"][CITIES.len() - 1];
    shipment["lines"][LINES_A_SHIPMENT as usize - 1]["price"]["currency"] = "XXX".into();
    arguments
}

pub fn invoice(id: u64) -> Invoice {
    let subtotal = |(shipment, city): (u64, &str)| Subtotal {
        city: city.into(),
        units: lines(shipment).map(|(quantity, _)| quantity).sum(),
        cents: lines(shipment).map(|(quantity, cents)| quantity * cents).sum(),
    };
    let shipments: Vec<_> = (0..).zip(CITIES).map(subtotal).collect();
    Invoice { reference: id.to_string(), cents: shipments.iter().map(|it| it.cents).sum(), shipments }
}
