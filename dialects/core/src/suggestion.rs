//! What a mistyped name may have been meant to be.

/// No known name comes near this length, and comparing takes time in proportion to it.
const LONGEST: usize = 100;

/// `; did you mean 'NAME'?` for the nearest of `known`, or nothing if none is near.
///
/// A name is near if it has a few slips, is cut short, or differs only before a dot.
///
/// ```
/// use runnel_core::did_you_mean;
///
/// let known = ["stablehlo.exponential", "stablehlo.multiply", "chlo.erf"];
/// assert_eq!(did_you_mean("stablehlo.mulitply", known), "; did you mean 'stablehlo.multiply'?");
/// assert_eq!(did_you_mean("stablehlo.exp", known), "; did you mean 'stablehlo.exponential'?");
/// assert_eq!(did_you_mean("stablehlo.erf", known), "; did you mean 'chlo.erf'?");
/// assert_eq!(did_you_mean("stablehlo.softmax", known), "");
/// ```
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    fn last_part(name: &str) -> &str {
        name.split_once('.').map_or(name, |(_, last)| last)
    }
    let typed = last_part(name);
    let nearness = |candidate: &'a str| {
        let meant = last_part(candidate);
        let slips = strsim::osa_distance(typed, meant);
        let cut_short = typed.len() >= 3 && meant.starts_with(typed);
        let rank = if cut_short { slips.min(1) } else { slips };
        (rank <= typed.len() / 3).then(|| (rank, !cut_short, strsim::osa_distance(name, candidate)))
    };
    let known = known.into_iter().filter(|_| name.len() <= LONGEST);
    let nearest = known.filter_map(|candidate| Some((nearness(candidate)?, candidate))).min();
    nearest.map_or_else(String::new, |(_, candidate)| format!("; did you mean '{candidate}'?"))
}
