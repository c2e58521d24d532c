//! Finding the numbers that `JSON.parse` would change.

use trunnion::host::json::{self, Raw, Type};

/// Every integer of this many digits is a double.
const SAFE_DIGITS: usize = 15;

/// The JSON Pointer to the first number in `value` that a JavaScript number cannot hold.
pub fn first_inexact(value: Raw<'_>) -> Option<String> {
    let found = json::find_scalar(value, |scalar| scalar.is(Type::Number) && !survives(scalar));
    found.map(|number| pointer_to(number, value))
}

fn survives(number: Raw<'_>) -> bool {
    let Some(double) = number.as_f64() else { return false };
    let Some(digits) = number.as_integer().filter(|digits| digits.len() > SAFE_DIGITS) else { return true };
    // `6.02e23` is an integer that no double equals, but it is also how that double is written.
    let is_spelt_as_double = || number.text().contains(['.', 'e', 'E']) && double.to_string() == digits;
    format!("{double:.0}") == digits || is_spelt_as_double()
}

/// `part` is a slice of the text of `whole`.
fn pointer_to(part: Raw<'_>, mut whole: Raw<'_>) -> String {
    let holds_part = |child: &Raw<'_>| child.text().as_bytes().as_ptr_range().contains(&part.text().as_ptr());
    let mut pointer = String::new();
    loop {
        let members = whole.members().map(|(key, child)| (json::pointer_step(&key), child));
        let items = whole.items().enumerate().map(|(index, child)| (index.to_string(), child));
        let Some((step, child)) = members.chain(items).find(|(_, child)| holds_part(child)) else {
            return pointer;
        };
        pointer.extend(["/", &step]);
        whole = child;
    }
}
