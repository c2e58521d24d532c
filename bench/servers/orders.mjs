// The schemas and the work of the tool `invoice`, which the TypeScript SDK's peer shares.

/** Each side brings its own copy of zod. */
export function schemas(z) {
  const line = z.object({
    sku: z.string(),
    title: z.string(),
    quantity: z.int(),
    price: z.object({ cents: z.int(), currency: z.enum(["EUR", "GBP", "USD"]) }),
    tags: z.array(z.string()),
  });
  const shipment = z.object({
    address: z.object({ street: z.string(), city: z.string() }),
    express: z.boolean(),
    lines: z.array(line),
  });
  const customer = z.object({ name: z.string(), email: z.string() });
  const subtotal = z.object({ city: z.string(), units: z.int(), cents: z.int() });
  return {
    inputSchema: z.object({ order: z.object({ reference: z.string(), customer, shipments: z.array(shipment) }) }),
    outputSchema: z.object({ reference: z.string(), shipments: z.array(subtotal), cents: z.int() }),
  };
}

const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);

export function invoice({ order }) {
  const shipments = order.shipments.map(({ address, lines }) => ({
    city: address.city,
    units: sum(lines, (line) => line.quantity),
    cents: sum(lines, (line) => line.quantity * line.price.cents),
  }));
  return { reference: order.reference, shipments, cents: sum(shipments, (shipment) => shipment.cents) };
}
