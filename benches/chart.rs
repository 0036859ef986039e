//! A bar chart of times.

use std::fmt::{Error, Write};
use std::path::Path;

use crate::harness::{self, duration};

const COLOURS: [&str; 3] = ["#8c959f", "#0969da", "#1a7f37"];
const LEFT: f64 = 170.0;
const DECADE: f64 = 115.0;

/// The axis is logarithmic, and starts at 10 ms.
fn width(seconds: f64) -> f64 {
    (seconds.log10() + 2.0).max(0.02) * DECADE
}

pub struct Chart {
    pub title: &'static str,
    /// What each group's bars show.
    pub bars: [&'static str; 3],
}

impl Chart {
    pub fn save(&self, file: &Path, groups: &[(String, [f64; 3])]) -> harness::Result<()> {
        eprintln!("the chart is {}", file.display());
        Ok(std::fs::write(file, draw(self, groups)?)?)
    }
}

fn draw(Chart { title, bars }: &Chart, groups: &[(String, [f64; 3])]) -> Result<String, Error> {
    let bottom = 40 + 100 * groups.len();
    let mut svg = String::new();
    let size = format!(r#"width="720" height="{}""#, bottom + 30);
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">"#
    )?;
    writeln!(svg, r#"<rect {size} fill="white"/>"#)?;
    writeln!(svg, r#"<text x="10" y="22" font-size="15">{title}</text>"#)?;
    for (seconds, label) in [(0.01, "10 ms"), (0.1, "100 ms"), (1.0, "1 s"), (10.0, "10 s"), (100.0, "100 s")]
    {
        let x = LEFT + width(seconds);
        writeln!(svg, r##"<path d="M{x:.0} 60V{bottom}" stroke="#d8dee4"/>"##)?;
        writeln!(svg, r#"<text x="{x:.0}" y="{}" text-anchor="middle">{label}</text>"#, bottom + 18)?;
    }
    for (group, (name, times)) in groups.iter().enumerate() {
        let top = 54 + 100 * group;
        writeln!(svg, r#"<text x="10" y="{top}" font-weight="bold">{name}</text>"#)?;
        for (bar, ((label, colour), &seconds)) in bars.iter().zip(COLOURS).zip(times).enumerate() {
            let (y, width) = (top + 10 + 23 * bar, width(seconds));
            writeln!(svg, r#"<text x="20" y="{}">{label}</text>"#, y + 14)?;
            writeln!(svg, r#"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="18" fill="{colour}"/>"#)?;
            writeln!(
                svg,
                r#"<text x="{:.0}" y="{}">{}</text>"#,
                LEFT + width + 6.0,
                y + 14,
                duration(seconds)
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}
