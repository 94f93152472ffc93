//! One page that draws each stage of a module. It has no script and loads nothing.

use runnel_exec::Bytes;

use super::Stage;
use super::graph::{Graph, Kind, Node};
use super::layout::{self, Slot};

const STYLE: &str = include_str!("page.css");
const NODE_HEIGHT: f64 = 42.0;
const ROW_HEIGHT: f64 = 68.0;
const MARGIN: f64 = 14.0;
const CHARACTER_WIDTH: f64 = 7.3;
const MAX_LABEL: usize = 40;

pub(super) fn render(name: &str, stages: &[Stage]) -> String {
    let values = stages.iter().flat_map(|stage| &stage.graph.nodes);
    let largest = values.filter_map(|node| node.bytes).max().unwrap_or(0);
    let sections: String = stages.iter().map(|stage| section(stage, largest)).collect();
    let name = escape(name);
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name} · Runnel</title>
<style>
{STYLE}</style>
<h1>{name}</h1>
<p class="legend">
<span class="key given">input, constant or result</span>
<span class="key op">op</span>
<span class="key kernel">kernel</span>
<span class="key stored">stored value</span>
A value's border grows with its size, and is red for the largest ones. Point at a node for its source.
</p>
<main>
{sections}</main>
</html>
"#
    )
}

fn section(Stage { title, graph, text }: &Stage, largest: usize) -> String {
    let count = |kind| graph.nodes.iter().filter(move |node| node.kind == kind);
    let most = |kind| Bytes(count(kind).filter_map(|node| node.bytes).max().unwrap_or(0));
    let mut summary = match (count(Kind::Op).count(), count(Kind::Kernel).count()) {
        (0, kernels) => {
            format!("Kernels: {kernels}. Largest stored value: {}.", most(Kind::Stored))
        }
        (ops, _) => format!("Ops: {ops}. Largest value: {}.", most(Kind::Op)),
    };
    if graph.truncated {
        summary += " The graph is too large to draw, so this is only its start.";
    }
    let (title, (drawing, width), text) = (escape(title), drawing(graph, largest), escape(text));
    format!(
        "<section style=\"--width: {width:.0}\">\n<h2>{title}</h2>\n<p>{summary}</p>\n\
         <div class=\"drawing\">{drawing}</div>\n\
         <details><summary>Text</summary><pre>{text}</pre></details>\n</section>\n"
    )
}

fn lines(node: &Node) -> [String; 2] {
    let size = node.bytes.map(|bytes| format!(" · {}", Bytes(bytes))).unwrap_or_default();
    let shorten = |text: &str| match text.char_indices().nth(MAX_LABEL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    };
    [shorten(&node.title), shorten(&node.subtitle) + &size]
}

/// The picture, and its natural width.
fn drawing(graph: &Graph, largest: usize) -> (String, f64) {
    let characters = |node| lines(node).iter().map(|line| line.chars().count()).fold(0, usize::max);
    let widths = graph.nodes.iter().map(|node| characters(node) as f64 * CHARACTER_WIDTH + 28.0);
    let slots = layout::place(graph, &widths.collect::<Vec<_>>());
    let top = |slot: &Slot| MARGIN + slot.row as f64 * ROW_HEIGHT;
    let width = slots.iter().map(|slot| slot.x + slot.width / 2.0).fold(0.0, f64::max) + MARGIN;
    let height = slots.iter().map(top).fold(0.0, f64::max) + NODE_HEIGHT + MARGIN;

    let mut edges = String::new();
    for (id, slot) in slots.iter().enumerate() {
        let (x, y) = (slot.x, top(slot));
        for upper in slot.above.iter().map(|&upper| &slots[upper]) {
            let (from_x, from_y) = (upper.x, top(upper) + NODE_HEIGHT);
            let middle = (from_y + y) / 2.0;
            edges +=
                &format!("M{from_x:.0} {from_y}C{from_x:.0} {middle} {x:.0} {middle} {x:.0} {y}");
        }
        if id >= graph.nodes.len() {
            edges += &format!("M{x:.0} {y}v{NODE_HEIGHT}");
        } else if !slot.above.is_empty() {
            edges += &format!("M{x:.0} {y}m-4 -7l4 6l4 -6");
        }
    }
    let nodes =
        graph.nodes.iter().zip(&slots).map(|(node, slot)| shape(node, slot, top(slot), largest));
    let picture = format!(
        "<svg viewBox=\"0 0 {width:.0} {height:.0}\" role=\"img\" aria-label=\"data flow\">\n\
         <path class=\"edges\" d=\"{edges}\"/>\n{}</svg>",
        nodes.collect::<String>()
    );
    (picture, width)
}

fn shape(node: &Node, slot: &Slot, y: f64, largest: usize) -> String {
    let (class, radius) = match node.kind {
        Kind::Given => ("given", NODE_HEIGHT / 2.0),
        Kind::Op => ("op", NODE_HEIGHT / 2.0),
        Kind::Kernel => ("kernel", 0.0),
        Kind::Stored => ("stored", NODE_HEIGHT / 2.0),
    };
    // One pixel up to a kibibyte, and one more for each factor of 32.
    let bytes = node.bytes.unwrap_or(0);
    let border = ((bytes as f64).log2() / 5.0 - 1.0).clamp(1.0, 7.0);
    let large = if bytes >= 1024 && bytes >= largest / 4 { " large" } else { "" };
    let ([title, subtitle], details) =
        (lines(node).map(|line| escape(&line)), escape(&node.details));
    let title_y = if subtitle.is_empty() { 25 } else { 18 };
    let (x, width, left) = (slot.x, slot.width, -slot.width / 2.0);
    format!(
        "<g class=\"{class}{large}\" transform=\"translate({x:.0} {y})\"><title>{details}</title>\
         <rect x=\"{left:.0}\" width=\"{width:.0}\" height=\"{NODE_HEIGHT}\" rx=\"{radius}\" \
         stroke-width=\"{border:.1}\"/><text class=\"title\" y=\"{title_y}\">{title}</text>\
         <text y=\"33\">{subtitle}</text></g>\n"
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
