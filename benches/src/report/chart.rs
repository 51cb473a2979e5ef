//! The headline chart: a panel of bars for each workload. It has no background, and mid-tone
//! colours that can be read on a light page and on a dark one.

use crate::harness::{Outcome, POOLWORKS, SEQUENTIAL};

const OURS: &str = "#2f81f7";
const GREY: &str = "#768390";

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 430;
const NAME_WIDTH: usize = 165;
const LONGEST_BAR: f64 = 180.0;
const LINE: usize = 22;
const MOST_PEERS: usize = 3;

pub(super) fn draw(outcomes: &[&Outcome], caption: &str) -> String {
    let (mut panels, mut y) = (String::new(), 0);
    for row in outcomes.chunks(COLUMNS) {
        for (outcome, x) in row.iter().zip((0..).step_by(PANEL_WIDTH)) {
            panels += &format!(
                "<g transform='translate({x} {y})'>\n{}</g>\n",
                panel(outcome)
            );
        }
        let most_bars = row.iter().map(|outcome| bars(outcome).len()).max();
        y += (most_bars.unwrap_or(0) + 2) * LINE;
    }
    let (width, baseline, height) = (COLUMNS * PANEL_WIDTH, y + LINE / 2, y + LINE);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' role='img' fill='{GREY}' font-size='13' \
         font-family='system-ui, Helvetica, Arial, sans-serif'>\n\
         <title>poolworks beside its peers</title>\n{panels}\
         <text x='8' y='{baseline}' font-size='12'>{caption}</text>\n</svg>\n"
    )
}

/// poolworks, then the best variant of each of its closest peers.
fn bars(outcome: &Outcome) -> Vec<(&'static str, f64)> {
    let metric = outcome.metrics()[0];
    let mut scores: Vec<_> = (outcome.scores.iter())
        .filter(|score| {
            score.name == POOLWORKS || ![POOLWORKS, SEQUENTIAL].contains(&score.library())
        })
        .filter_map(|score| Some((score.library(), score.median(metric)?)))
        .collect();
    scores.sort_by(|a, b| a.1.total_cmp(&b.1));
    scores.sort_by_key(|&(name, _)| name != POOLWORKS);
    let mut bars: Vec<(&str, f64)> = Vec::new();
    for (name, value) in scores {
        if bars.len() <= MOST_PEERS && bars.iter().all(|&(shown, _)| shown != name) {
            bars.push((name, value));
        }
    }
    bars
}

fn panel(outcome: &Outcome) -> String {
    let title = outcome.headline.unwrap_or(&outcome.name);
    let title = title.replace('&', "&amp;").replace('<', "&lt;");
    let mut svg =
        format!("<text x='8' y='{LINE}' font-size='14' font-weight='600'>{title}</text>\n");
    let (bars, unit) = (bars(outcome), outcome.metrics()[0].unit);
    let longest = bars
        .iter()
        .fold(f64::MIN_POSITIVE, |max, bar| max.max(bar.1));
    for (index, (name, value)) in bars.into_iter().enumerate() {
        let (colour, weight, opacity) = match name {
            POOLWORKS => (OURS, 600, 1.0),
            _ => (GREY, 400, 0.55),
        };
        let baseline = (index + 2) * LINE;
        let length = (value / longest * LONGEST_BAR).max(1.0);
        svg += &format!(
            "<g fill='{colour}' font-weight='{weight}'>\
             <text x='{}' y='{baseline}' text-anchor='end'>{name}</text>\
             <rect x='{NAME_WIDTH}' y='{}' width='{length:.1}' height='15' rx='2' opacity='{opacity}'/>\
             <text x='{:.1}' y='{baseline}'>{}</text></g>\n",
            NAME_WIDTH - 8,
            baseline - 12,
            NAME_WIDTH as f64 + length + 6.0,
            unit.format(value),
        );
    }
    svg
}
