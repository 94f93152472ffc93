//! The angle of a point, as a multiple of `pi/4` plus or minus a small arctangent.

use crate::coefficients::{ATAN, HALF_PI};
use crate::pair::Pair;
use crate::value::Value;

/// `precise` makes up for the rounding of the quotient.
pub(crate) fn atan2<'a>(y: Value<'a>, x: Value<'a>, precise: bool) -> Value<'a> {
    let steep = y.abs().gt(x.abs());
    let (lesser, greater) = (steep.select(x.abs(), y.abs()), steep.select(y.abs(), x.abs()));
    let angle =
        |lesser, greater| upper_angle(lesser, greater, steep, x.is_sign_negative(), precise);

    // An infinity stands for a direction, and the origin counts as a point on the x axis. Large
    // numbers are scaled so that their sum does not overflow.
    let (infinite, origin) = (greater.eq(f64::INFINITY), greater.eq(0.0));
    let direction = (lesser * 0.0).unless(lesser.eq(f64::INFINITY), 1.0);
    let rare = angle(
        (lesser * 0.25).unless(infinite, direction),
        (greater * 0.25).unless(infinite | origin, 1.0),
    );
    let usual = greater.gt(0.0) & greater.lt(x.by_type(1e38, 1e307));
    angle(lesser, greater).unless_rarely(!usual, rare).copy_sign(y)
}

/// The angle in the upper half plane of a point whose coordinates have these sizes.
fn upper_angle<'a>(
    lesser: Value<'a>,
    greater: Value<'a>,
    steep: Value<'a>,
    left: Value<'a>,
    precise: bool,
) -> Value<'a> {
    // Near the diagonal, the angle is measured from there.
    let diagonal = (lesser * 2.0).gt(greater);
    let numerator = lesser.unless(diagonal, lesser - greater);
    let denominator = Pair::ordered_sum(greater, diagonal.select(lesser, 0.0));
    let eighths = diagonal.select(lesser.constant(1.0), 0.0);
    let eighths = eighths.unless(steep, 2.0 - eighths);
    let eighths = eighths.unless(left, 4.0 - eighths);
    let quotient = Pair::exact(numerator.negated_if(steep ^ left)) / denominator;

    let (a, square) = (quotient.high, quotient.high * quotient.high);
    let quarter_pi = Pair::constant(a, &HALF_PI).map(|part| part * 0.5);
    let tail = |small| (a * square).fma(square.polynomial(&ATAN), small);
    if precise {
        let base = quarter_pi.times(eighths);
        let sum = Pair::ordered_sum(base.high, a);
        sum.high + tail(quotient.low.fma(1.0 - square, sum.low + base.low))
    } else {
        eighths.fma(quarter_pi.high, a + tail(eighths * quarter_pi.low))
    }
}
