//! Serializing to JSON without `serde_json`'s silent change of NaN and infinity into null.

use serde::ser::{self, Error as _, Serialize};
use serde_json::Error;

pub(super) fn to_json<T: Serialize + ?Sized>(value: &T) -> Result<String, Error> {
    let text = serde_json::to_string(value)?;
    if text.contains("null") {
        value.serialize(Finite)?;
    }
    Ok(text)
}

/// Walks a value, and fails at a number that JSON cannot hold.
struct Finite;

type Checked = Result<(), Error>;

macro_rules! ignore {
    ($($method:ident($($kind:ty),*) -> $result:ty = $value:expr;)*) => {
        $(fn $method(self, $(_: $kind),*) -> Result<$result, Error> { Ok($value) })*
    };
}

macro_rules! descend {
    ($($method:ident($($kind:ty),*);)*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $kind,)* value: &T) -> Checked { value.serialize(self) })*
    };
}

macro_rules! compound {
    ($($name:ident { $($method:ident($($kind:ty),*);)* })*) => {$(
        impl ser::$name for Finite {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $kind,)* value: &T) -> Checked {
                value.serialize(Finite)
            })*

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}

impl ser::Serializer for Finite {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Checked {
        if number.is_finite() {
            Ok(())
        } else {
            Err(Error::custom(format!("JSON cannot hold the number {number}")))
        }
    }

    ignore! {
        serialize_bool(bool) -> () = ();
        serialize_i8(i8) -> () = ();
        serialize_i16(i16) -> () = ();
        serialize_i32(i32) -> () = ();
        serialize_i64(i64) -> () = ();
        serialize_i128(i128) -> () = ();
        serialize_u8(u8) -> () = ();
        serialize_u16(u16) -> () = ();
        serialize_u32(u32) -> () = ();
        serialize_u64(u64) -> () = ();
        serialize_u128(u128) -> () = ();
        serialize_char(char) -> () = ();
        serialize_str(&str) -> () = ();
        serialize_bytes(&[u8]) -> () = ();
        serialize_none() -> () = ();
        serialize_unit() -> () = ();
        serialize_unit_struct(&'static str) -> () = ();
        serialize_unit_variant(&'static str, u32, &'static str) -> () = ();
        serialize_seq(Option<usize>) -> Self = Self;
        serialize_tuple(usize) -> Self = Self;
        serialize_tuple_struct(&'static str, usize) -> Self = Self;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self = Self;
        serialize_map(Option<usize>) -> Self = Self;
        serialize_struct(&'static str, usize) -> Self = Self;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self = Self;
    }

    descend! {
        serialize_some();
        serialize_newtype_struct(&'static str);
        serialize_newtype_variant(&'static str, u32, &'static str);
    }
}

compound! {
    SerializeSeq { serialize_element(); }
    SerializeTuple { serialize_element(); }
    SerializeTupleStruct { serialize_field(); }
    SerializeTupleVariant { serialize_field(); }
    SerializeMap { serialize_key(); serialize_value(); }
    SerializeStruct { serialize_field(&'static str); }
    SerializeStructVariant { serialize_field(&'static str); }
}
