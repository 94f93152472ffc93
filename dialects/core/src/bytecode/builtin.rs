//! The attributes, types and ops of the `builtin` dialect.

use runnel_tensor::{ElementType, Tensor, TensorType};

use super::cursor::lookup;
use super::decoder::dense;
use super::{Decoded, Decoder, Encoding, StoredOp, damaged};
use crate::{Attribute, Builtin, DenseElements, Dialect, Type, ensure};

pub(crate) const BUILTIN: Encoding =
    Encoding { dialect: "builtin", attribute, ty, op, finish: |_| {} };

fn op(name: &str) -> Option<StoredOp> {
    (name == "module").then(|| StoredOp {
        name: Builtin::Module.name().into(),
        properties: "sym_name? sym_visibility?",
        convert: |_| Ok(()),
    })
}

fn attribute(decoder: &mut Decoder<'_>, code: u64) -> Decoded<Option<Attribute>> {
    Ok(Some(match code {
        0 => Attribute::Array(decoder.list(Decoder::attribute)?),
        1 => decoder.dictionary()?.into(),
        2 => decoder.string()?,
        3 => (decoder.string()?, decoder.ty()?).0,
        4 => Attribute::Symbol(decoder.name()?),
        5 => {
            let path = [vec![decoder.name()?], decoder.list(Decoder::name)?].concat();
            let path: Vec<_> =
                path.into_iter().map(|it| Attribute::Symbol(it).to_string()).collect();
            Attribute::Opaque(path.join("::").into())
        }
        6 => decoder.ty()?.into(),
        7 => Attribute::Unit,
        8 | 9 => decoder.typed_scalar()?.into(),
        16 => resource(decoder)?.into(),
        17 => array(decoder)?,
        18 => decoder.dense()?.into(),
        19 => return Err("tensors of strings are not supported".into()),
        20 => return Err("sparse tensors are not supported".into()),
        _ => return Ok(None),
    }))
}

fn resource(decoder: &mut Decoder<'_>) -> Decoded<DenseElements> {
    let (ty, index) = (decoder.ty()?, decoder.unsigned()?);
    let resource = lookup(&decoder.sections.resources, index, "resource")?;
    let mut data = resource.data;
    ensure!(!data.is_empty(), "no resource holds '{}'", resource.name.escape_ascii());
    let (alignment, length) = (data.unsigned()?, data.unsigned()?);
    data.align(alignment)?;
    let bytes = data.take(length)?.rest;
    // Any number of attributes may name one resource, and each has its own copy.
    decoder.spend(bytes.len())?;
    dense(ty, bytes)
}

fn array(decoder: &mut Decoder<'_>) -> Decoded<Attribute> {
    let ty = TensorType::new(decoder.element()?, [decoder.unsigned()? as usize]);
    let values = Tensor::from_bytes(ty, decoder.cursor.blob()?.rest).map_err(damaged)?;
    decoder.spend(values.bytes().len())?;
    Ok(match values.ty().element {
        ElementType::I64 => {
            values.elements().map(|it| it.to_int() as i64).collect::<Vec<_>>().into()
        }
        _ => Attribute::DenseArray(Tensor::from_fn(values.ty().clone(), |i| values.get(i))),
    })
}

fn ty(decoder: &mut Decoder<'_>, code: u64) -> Decoded<Option<Type>> {
    use ElementType::*;
    const SMALL_FLOATS: [ElementType; 11] = [
        F8E5M2,
        F8E4M3,
        F8E4M3FN,
        F8E5M2FNUZ,
        F8E4M3FNUZ,
        F8E4M3B11FNUZ,
        F8E3M4,
        F4E2M1FN,
        F6E2M3FN,
        F6E3M2FN,
        F8E8M0FNU,
    ];
    Ok(Some(match code {
        0 => integer_type(decoder.unsigned()?),
        1 => Type::Index,
        2 => decoder.function_type()?,
        3..=6 => Type::Scalar([BF16, F16, F32, F64][code as usize - 3]),
        7 => Type::Opaque("f80".into()),
        8 => Type::Opaque("f128".into()),
        9 => decoder.complex_type()?,
        12 => Type::Opaque("none".into()),
        13 => decoder.ranked_type(None)?,
        14 => decoder.attribute().and_then(|encoding| decoder.ranked_type(Some(encoding)))?,
        15 => Type::Tuple(decoder.list(Decoder::ty)?),
        18 => decoder.unranked_type()?,
        10 | 11 | 16 | 17 | 19 | 20 => return Err("memrefs and vectors are not supported".into()),
        21 => Type::Opaque("tf32".into()),
        22..=32 => Type::Scalar(SMALL_FLOATS[code as usize - 22]),
        _ => return Ok(None),
    }))
}

/// The low two bits say whether the type is signless, signed or unsigned.
fn integer_type(description: u64) -> Type {
    let (bits, is_unsigned) = (description >> 2, description & 3 == 2);
    let element = match u32::try_from(bits) {
        Ok(1) if !is_unsigned => Some(ElementType::Bool),
        bits => bits.ok().and_then(|bits| ElementType::integer(bits, !is_unsigned)),
    };
    let name = || format!("{}i{bits}", if is_unsigned { "u" } else { "" });
    element.map_or_else(|| Type::Opaque(name().into()), Type::Scalar)
}
