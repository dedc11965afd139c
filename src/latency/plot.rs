//! The report as a bar chart: a panel for each case, each on its own scale from zero.

use std::fmt::{self, Display, Formatter};

use cushim::machine::cuda;
use cushim::study::{Clock, Measured, Report};

/// What every plot starts with.
pub const MARK: &str = "<!-- cushim latency -->\n";

const MARGIN: usize = 24;
const PANEL: usize = 540;
const LABEL: usize = 110;
const BAR: f64 = 250.0;
const ROW: usize = 18;
const HEADING: usize = 22;
const GAP: usize = 16;

pub struct Svg<'a>(pub &'a Report);

impl Display for Svg<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { machine, cases, .. } = self.0;
        let top = 84 + ROW * self.0.warnings().count();
        let whole: usize = cases.iter().map(height).sum();
        let (mut panels, mut columns) = (Vec::new(), [0, 0]);
        for case in cases {
            let column = usize::from(cases.len() > 3 && 2 * columns[0] >= whole);
            panels.push((MARGIN + column * PANEL, top + columns[column], case));
            columns[column] += height(case);
        }
        let width = 2 * MARGIN + if columns[1] == 0 { PANEL + 120 } else { 2 * PANEL };
        let bottom = top + columns[0].max(columns[1]) + GAP;
        writeln!(
            f,
            "{MARK}<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{bottom}' \
             viewBox='0 0 {width} {bottom}' font-family='Helvetica, Arial, sans-serif' font-size='12' fill='#222'>\n\
             <rect width='{width}' height='{bottom}' fill='#fff'/>"
        )?;
        let title = format!("{}, driver for {}", machine.device, cuda(machine.driver_version));
        text(f, MARGIN, 36, "font-size='18' font-weight='bold'", &title)?;
        let key = "Time per operation; shorter is better. Bars are medians, whiskers p99. Each panel has its own scale.";
        text(f, MARGIN, 58, "fill='#555'", key)?;
        for (line, warning) in self.0.warnings().enumerate() {
            text(f, MARGIN, 78 + line * ROW, "fill='#b3261e' font-weight='bold'", warning)?;
        }
        panels.into_iter().try_for_each(|(x, y, case)| panel(f, x, y, case))?;
        writeln!(f, "</svg>")
    }
}

fn height(case: &Measured) -> usize {
    HEADING + ROW * case.variants.len() + GAP
}

fn panel(f: &mut Formatter<'_>, x: usize, y: usize, case: &Measured) -> fmt::Result {
    let clock = if case.clock == Clock::Finished { ", until finished" } else { "" };
    text(f, x, y + 14, "font-weight='bold'", &format!("{}{clock}", case.title))?;
    // One slow run must not flatten the bars, so a whisker that leaves the panel is cut, and has no cap.
    let full = 1.25 * case.variants.iter().map(|row| row.median_ns).fold(0.0, f64::max);
    let left = x + LABEL;
    for (index, row) in case.variants.iter().enumerate() {
        let (y, is_baseline) = (y + HEADING + index * ROW, index == 0);
        let colour = match row.id {
            _ if is_baseline => "#9aa0a6",
            "c" => "#1f6fb2",
            "cuda_sys" => "#e9b44c",
            _ => "#d1622b",
        };
        let [median, p99] = [row.median_ns, row.p99_ns].map(|ns| BAR * (ns / full).min(1.0));
        text(f, left - 8, y + 11, "text-anchor='end'", row.id)?;
        writeln!(
            f,
            "<rect x='{left}' y='{y}' width='{:.1}' height='14' fill='{colour}'/>",
            median.max(1.0)
        )?;
        let cap = if row.p99_ns <= full { "m0 -3v6" } else { "" };
        let start = left as f64 + median;
        writeln!(
            f,
            "<path d='M{start:.1} {}h{:.1}{cap}' stroke='#444' fill='none'/>",
            y + 7,
            p99 - median
        )?;
        let right = left + BAR as usize + 72;
        text(f, right, y + 11, "text-anchor='end'", &time(row.median_ns))?;
        let note = if is_baseline {
            format!("noise {:.1}%", 100.0 * case.noise_floor)
        } else {
            row.comparison()
        };
        text(f, right + 10, y + 11, if is_baseline { "fill='#777'" } else { "" }, &note)?;
    }
    Ok(())
}

fn time(ns: f64) -> String {
    match ns {
        ..1e3 => format!("{ns:.1} ns"),
        ..1e6 => format!("{:.2} µs", ns / 1e3),
        _ => format!("{:.2} ms", ns / 1e6),
    }
}

fn text(f: &mut Formatter<'_>, x: usize, y: usize, style: &str, content: &str) -> fmt::Result {
    let content = content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    writeln!(f, "<text x='{x}' y='{y}' {style}>{content}</text>")
}
