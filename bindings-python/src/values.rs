//! JSON text to Python values, and Python strings to UTF-8.

use std::borrow::Cow;

use pyo3::IntoPyObjectExt as _;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyInt, PyList, PyString};
use trunnion::host::json::{Raw, Type};

pub fn decode<'py>(py: Python<'py>, value: Raw<'_>) -> PyResult<Bound<'py, PyAny>> {
    match value.kind() {
        Type::Null => Ok(py.None().into_bound(py)),
        Type::Boolean => value.as_bool().into_bound_py_any(py),
        Type::Number => number(py, value),
        Type::String => string(py, value).map(Bound::into_any),
        Type::Array => {
            let list = PyList::empty(py);
            value.items().try_for_each(|item| list.append(decode(py, item)?))?;
            Ok(list.into_any())
        }
        Type::Object => {
            let dict = PyDict::new(py);
            value.entries().try_for_each(|(key, item)| dict.set_item(string(py, key)?, decode(py, item)?))?;
            Ok(dict.into_any())
        }
    }
}

/// A lone surrogate becomes its `\u` escape. In JSON text that is the same value, and in a message it is legible.
pub fn escaped<'a>(text: &'a Bound<'_, PyString>) -> PyResult<Cow<'a, str>> {
    text.to_str().map(Cow::Borrowed).or_else(|_| {
        let bytes =
            text.py().get_type::<PyString>().call_method1("encode", (text, "utf-8", "backslashreplace"))?;
        Ok(String::from_utf8_lossy(bytes.cast::<PyBytes>()?.as_bytes()).into_owned().into())
    })
}

fn string<'py>(py: Python<'py>, value: Raw<'_>) -> PyResult<Bound<'py, PyString>> {
    let bytes = value.as_wtf8().unwrap_or_default();
    PyString::from_bytes(py, &bytes)
        .or_else(|_| PyString::from_encoded_object(&PyBytes::new(py, &bytes), None, Some(c"surrogatepass")))
}

/// A number keeps the type that its spelling gives it, unless it is whole and a float would change it.
fn number<'py>(py: Python<'py>, value: Raw<'_>) -> PyResult<Bound<'py, PyAny>> {
    let integer = |digits: &str| match digits.parse::<i64>() {
        Ok(small) => small.into_bound_py_any(py),
        Err(_) => py.get_type::<PyInt>().call1((digits,)).map_err(|_| too_large()),
    };
    if !value.text().contains(['.', 'e', 'E']) {
        return integer(value.text());
    }
    let float = value.as_f64();
    if let Some(exact) = float.filter(|float| float.abs() < 2_f64.powi(53)) {
        return exact.into_bound_py_any(py);
    }
    // Below 2^64, validators turn a float into an integer by its bits, and so may find a neighbour.
    let is_faithful =
        |digits: &str| float.is_some_and(|f| f.abs() >= 2_f64.powi(64) && f.to_string() == digits);
    match value.as_integer() {
        Some(digits) if !is_faithful(&digits) => integer(&digits),
        _ => float.ok_or_else(too_large)?.into_bound_py_any(py),
    }
}

fn too_large() -> PyErr {
    PyValueError::new_err("a number is too large")
}
