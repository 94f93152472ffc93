//! Short ways to write an op's attributes.

use runnel_core::{
    Attribute, CustomAttribute, Diagnostic, Directive, Operation, Parser, Printer, Separated,
};
use runnel_tensor::{ElementType, Scalar, Tensor, TensorType};

use crate::{ConvolutionDimensions, DotDimensions};

pub fn parse_constant(parser: &mut Parser<'_>, op: &mut Operation) -> Result<(), Diagnostic> {
    if parser.peek("(") {
        return parser.generic_syntax(op);
    }
    parser.attributes(op)?;
    let value = parser.attribute()?;
    let ty = value.as_dense().ok_or_else(|| op.error("needs a dense tensor"))?.ty().clone();
    op.attributes.insert("value", value);
    parser.add_results(op, [ty.into()]);
    Ok(())
}

pub fn print_constant(printer: &mut Printer<'_>, op: &Operation) {
    printer.attributes(op, &["value"]);
    op.attribute("value").into_iter().for_each(|value| printer.word(value));
}

/// `e5m10`.
pub const BITS: Directive = Directive {
    name: "bits",
    attributes: &["exponent_bits", "mantissa_bits"],
    parse: |parser, op| {
        let error = parser.expected("a format such as e5m10");
        let parts = parser.identifier()?.strip_prefix('e').and_then(|rest| rest.split_once('m'));
        let (exponent, mantissa) = parts.unwrap_or_default();
        for (name, digits) in [("exponent_bits", exponent), ("mantissa_bits", mantissa)] {
            let bits: i32 = digits.parse().map_err(|_| error.clone())?;
            op.attributes.insert(name, Scalar::from_int(ElementType::I32, bits.into()));
        }
        Ok(())
    },
    print: |printer, op| {
        let bits = |name| op.integer(name).unwrap_or_default();
        printer.word(format_args!("e{}m{}", bits("exponent_bits"), bits("mantissa_bits")));
    },
};

const RANGE_PARTS: [&str; 3] = ["start_indices", "limit_indices", "strides"];

/// `[start:limit:stride, ...]`.
pub const RANGES: Directive = Directive {
    name: "ranges",
    attributes: &RANGE_PARTS,
    parse: |parser, op| {
        let ranges = parser.list("[", "]", |parser| {
            let start = parser.integer()?;
            parser.expect(":")?;
            Ok([start, parser.integer()?, if parser.eat(":") { parser.integer()? } else { 1 }])
        })?;
        for (part, name) in RANGE_PARTS.into_iter().enumerate() {
            op.attributes.insert(name, ranges.iter().map(|range| range[part]).collect::<Vec<_>>());
        }
        Ok(())
    },
    print: |printer, op| {
        let [starts, limits, strides] = RANGE_PARTS.map(|name| op.integers(name));
        let ranges = starts.iter().zip(&limits).zip(&strides).map(|((start, limit), &stride)| {
            if stride == 1 {
                format!("{start}:{limit}")
            } else {
                format!("{start}:{limit}:{stride}")
            }
        });
        printer.word(format_args!("[{}]", Separated(ranges)));
    },
};

/// `batching_dims = [0] x [0], contracting_dims = [2] x [1]`.
pub const DOT_DIMENSIONS: Directive = Directive {
    name: "dimensions",
    attributes: &["dot_dimension_numbers"],
    parse: |parser, op| {
        let mut dot = DotDimensions::default();
        if parser.eat("batching_dims") {
            (dot.lhs_batching_dimensions, dot.rhs_batching_dimensions) = dimension_pair(parser)?;
            parser.expect(",")?;
        }
        parser.expect("contracting_dims")?;
        (dot.lhs_contracting_dimensions, dot.rhs_contracting_dimensions) = dimension_pair(parser)?;
        op.attributes.insert("dot_dimension_numbers", dot.to_attribute());
        Ok(())
    },
    print: |printer, op| {
        let dot = DotDimensions::of(op);
        let (lhs, rhs) = (&dot.lhs_batching_dimensions, &dot.rhs_batching_dimensions);
        if !lhs.is_empty() {
            printer.word(format_args!("batching_dims = {lhs:?} x {rhs:?},"));
        }
        let (lhs, rhs) = (&dot.lhs_contracting_dimensions, &dot.rhs_contracting_dimensions);
        printer.word(format_args!("contracting_dims = {lhs:?} x {rhs:?}"));
    },
};

fn dimension_pair(parser: &mut Parser<'_>) -> Result<(Vec<usize>, Vec<usize>), Diagnostic> {
    let mut after = |token| -> Result<Vec<usize>, Diagnostic> {
        parser.expect(token)?;
        Ok(parser.integers()?.into_iter().map(|dimension| dimension as usize).collect())
    };
    Ok((after("=")?, after("x")?))
}

/// A directive for an attribute `#record<...>` that is written `<...>`.
macro_rules! without_name {
    ($name:literal, $record:literal) => {
        Directive {
            name: $name,
            attributes: &[$name],
            parse: |parser, op| {
                let value = if parser.peek("<") {
                    parser.attribute_body($record)?
                } else {
                    parser.attribute()?
                };
                op.attributes.insert($name, value);
                Ok(())
            },
            print: |printer, op| {
                let text = op.attribute($name).map(Attribute::to_string).unwrap_or_default();
                let body =
                    text.strip_prefix(concat!("#", $record)).filter(|it| it.starts_with('<'));
                printer.word(body.unwrap_or(&text));
            },
        }
    };
}

pub const DOT_ALGORITHM: Directive = without_name!("algorithm", "stablehlo.dot_algorithm");
pub const MESH: Directive = without_name!("mesh", "sdy.mesh");
pub const SHARDING: Directive = without_name!("sharding", "sdy.sharding");

/// `[b, 0, f]x[0, i, o]->[b, 0, f]`.
pub const LAYOUTS: Directive = Directive {
    name: "layouts",
    attributes: &["dimension_numbers"],
    parse: |parser, op| {
        let location = parser.location();
        let mut text = String::new();
        for separator in ["", "x", "->"] {
            parser.expect(separator)?;
            let labels = parser.list("[", "]", |parser| {
                match ["b", "f", "i", "o"].into_iter().find(|letter| parser.eat(letter)) {
                    Some(letter) => Ok(letter.to_owned()),
                    None => parser.integer().map(|spatial| spatial.to_string()),
                }
            })?;
            text += &format!("{separator}[{}]", Separated(&labels));
        }
        let dimensions = ConvolutionDimensions::parse(&text)
            .map_err(|error| Diagnostic::new(&location, error.message))?;
        op.attributes.insert("dimension_numbers", Attribute::custom(dimensions));
        Ok(())
    },
    print: |printer, op| {
        let dimensions = op.custom::<ConvolutionDimensions>("dimension_numbers");
        dimensions.into_iter().for_each(|dimensions| printer.word(dimensions));
    },
};

const WINDOW_KEYS: [&str; 5] = ["stride", "pad", "lhs_dilate", "rhs_dilate", "reverse"];
const WINDOW_ATTRIBUTES: [&str; 5] =
    ["window_strides", "padding", "lhs_dilation", "rhs_dilation", "window_reversal"];

/// `{stride = [1], pad = [[0, 0]], ...}`.
pub const WINDOW: Directive = Directive {
    name: "window",
    attributes: &WINDOW_ATTRIBUTES,
    parse: |parser, op| parser.list("{", "}", |parser| parse_window_entry(parser, op)).map(drop),
    print: |printer, op| {
        let entries = WINDOW_KEYS.into_iter().zip(WINDOW_ATTRIBUTES).filter_map(|(key, name)| {
            let values = op.attribute(name)?.to_integers()?;
            Some(match key {
                "pad" => format!("pad = {:?}", values.chunks(2).collect::<Vec<_>>()),
                "reverse" => format!("reverse = [{}]", Separated(values.iter().map(|&it| it != 0))),
                _ => format!("{key} = {values:?}"),
            })
        });
        printer.word(format_args!("{{{}}}", Separated(entries)));
    },
};

fn parse_window_entry(parser: &mut Parser<'_>, op: &mut Operation) -> Result<(), Diagnostic> {
    let mut unseen = WINDOW_KEYS.into_iter().zip(WINDOW_ATTRIBUTES);
    let entry = unseen.find(|(key, name)| op.attribute(name).is_none() && parser.eat(key));
    let expected = || parser.expected(&format!("one of {}, once each", Separated(WINDOW_KEYS)));
    let (key, name) = entry.ok_or_else(expected)?;
    parser.expect("=")?;
    let value = match key {
        "pad" => {
            let error = parser.expected("pairs of low and high padding");
            let pairs = parser.list("[", "]", Parser::integers)?;
            if pairs.iter().any(|pair| pair.len() != 2) {
                return Err(error);
            }
            let ty = TensorType::new(ElementType::I64, [pairs.len(), 2]);
            Tensor::from_fn(ty, |i| Scalar::from_int(ElementType::I64, pairs[i / 2][i % 2].into()))
                .into()
        }
        "reverse" => {
            let flags = parser.list("[", "]", |parser| {
                Ok(parser.eat("true") || (!parser.eat("false") && parser.integer()? != 0))
            })?;
            let ty = TensorType::new(ElementType::Bool, [flags.len()]);
            Attribute::DenseArray(Tensor::from_fn(ty, |i| Scalar::from_bool(flags[i])))
        }
        _ => parser.integers()?.into(),
    };
    op.attributes.insert(name, value);
    Ok(())
}
