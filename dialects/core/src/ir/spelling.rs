//! How attributes are written.

use std::fmt::{self, Display, Formatter, Write};

use runnel_tensor::{ElementType, Scalar};

use crate::{Attribute, Attributes, DenseElements, DialectAttribute, DialectBody, Separated};

/// A string literal.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for &byte in self.0 {
            match byte {
                b'\\' => f.write_str("\\\\")?,
                b' '..=b'~' if byte != b'"' => f.write_char(byte.into())?,
                _ => write!(f, "\\{byte:02X}")?,
            }
        }
        f.write_char('"')
    }
}

/// Whether `c` can continue an identifier.
pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '.')
}

/// A name, which is quoted unless it is an identifier.
struct Name<'a>(&'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let starts_well = self.0.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        if starts_well && self.0.chars().all(is_name_character) {
            f.write_str(self.0)
        } else {
            Quoted(self.0.as_bytes()).fmt(f)
        }
    }
}

/// A scalar without its type, in a form that reads back with the same bits.
pub struct Literal(pub Scalar);

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (value, ty) = (self.0, self.0.ty());
        if ty.is_complex() {
            let real = Scalar::from_bits(ty.real(), value.bits());
            return write!(f, "({},{})", Self(real), Self(value.imaginary()));
        }
        if !ty.is_float() {
            return value.fmt(f);
        }
        let text = value.to_string();
        let reads_back = |number: f64| number.is_finite() && Scalar::from_f64(ty, number) == value;
        if !text.parse().is_ok_and(reads_back) {
            write!(f, "0x{:0width$X}", value.bits(), width = 2 * ty.bytes())
        } else if text.contains('.') {
            f.write_str(&text)
        } else {
            // MLIR reads a number without a point as an integer.
            f.write_str(&text.replace('e', ".0e"))
        }
    }
}

/// An attribute inside another, where `i64` and `f64` go without saying.
struct Nested<'a>(&'a Attribute);

impl Display for Nested<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0.as_scalar() {
            Some(value) if value.ty() == ElementType::I64 => value.fmt(f),
            Some(value) if value.ty() == ElementType::F64 && value.to_f64().is_finite() => {
                Literal(value).fmt(f)
            }
            _ => self.0.fmt(f),
        }
    }
}

impl Display for Attribute {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit => f.write_str("unit"),
            Self::Scalar(value) if value.ty() == ElementType::Bool => value.fmt(f),
            Self::Scalar(value) => write!(f, "{} : {}", Literal(*value), value.ty()),
            Self::String(text) => Quoted(text.as_bytes()).fmt(f),
            Self::Bytes(bytes) => Quoted(bytes).fmt(f),
            Self::Type(ty) => ty.fmt(f),
            Self::Symbol(name) => write!(f, "@{}", Name(name)),
            Self::Array(items) => write!(f, "[{}]", Separated(items.iter().map(Nested))),
            Self::Integers(values) if values.is_empty() => f.write_str("array<i64>"),
            Self::Integers(values) => write!(f, "array<i64: {}>", Separated(values)),
            Self::DenseArray(values) => {
                let items = (0..values.ty().element_count()).map(|i| Literal(values.get(i)));
                let colon = if values.bytes().is_empty() { "" } else { ": " };
                write!(f, "array<{}{colon}{}>", values.ty().element, Separated(items))
            }
            Self::Dense(elements) => elements.fmt(f),
            Self::Dictionary(entries) => entries.fmt(f),
            Self::Dialect(attribute) => attribute.fmt(f),
            Self::Custom(payload) => payload.fmt(f),
            Self::Opaque(text) => f.write_str(text),
        }
    }
}

impl Display for Attributes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let entries = self.iter().map(|(name, value)| {
            fmt::from_fn(move |f| match value {
                Attribute::Unit => Name(name).fmt(f),
                _ => write!(f, "{} = {value}", Name(name)),
            })
        });
        write!(f, "{{{}}}", Separated(entries))
    }
}

impl Display for DialectAttribute {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.name)?;
        match &self.body {
            DialectBody::None => Ok(()),
            DialectBody::Text(text) => write!(f, "<{text}>"),
            DialectBody::Fields(fields) => {
                let fields = fields.iter().map(|(name, value)| {
                    fmt::from_fn(move |f| write!(f, "{name} = {}", Nested(value)))
                });
                write!(f, "<{}>", Separated(fields))
            }
        }
    }
}

impl Display for DenseElements {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        /// Beyond this many elements, or this rank, the data is written in hexadecimal.
        const LONGEST_LIST: usize = 100;
        const DEEPEST_LIST: usize = 16;
        let ty = self.ty();
        f.write_str("dense<")?;
        if let Some(value) = self.splat_value() {
            Literal(value).fmt(f)?;
        } else if ty.element_count() > LONGEST_LIST || ty.rank() > DEEPEST_LIST {
            write_hexadecimal(f, self)?;
        } else if ty.element_count() > 0 {
            write_rows(f, self, &ty.shape, 0)?;
        }
        write!(f, "> : {ty}")
    }
}

fn write_hexadecimal(f: &mut Formatter<'_>, elements: &DenseElements) -> fmt::Result {
    let tensor = elements.to_tensor();
    let pack = |bits: &[u8]| bits.iter().rfold(0, |byte, bit| byte << 1 | bit & 1);
    let packed: Vec<u8>;
    let bytes = if tensor.ty().element == ElementType::Bool {
        packed = tensor.bytes().chunks(8).map(pack).collect();
        &packed
    } else {
        tensor.bytes()
    };
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let text: String = digits.map(|digit| b"0123456789ABCDEF"[digit as usize] as char).collect();
    write!(f, "\"0x{text}\"")
}

fn write_rows(
    f: &mut Formatter<'_>,
    elements: &DenseElements,
    shape: &[usize],
    outer: usize,
) -> fmt::Result {
    let Some((&size, inner)) = shape.split_first() else {
        return Literal(elements.get(outer)).fmt(f);
    };
    let row = |i| fmt::from_fn(move |f| write_rows(f, elements, inner, outer * size + i));
    write!(f, "[{}]", Separated((0..size).map(row)))
}
