//! The geometry of charts. They are SVG with widths in percent, so they fit any screen and need no inline style.

use std::fmt;
use std::time::Duration;

use domain::build::Build;
use jiff::Timestamp;
use protocol::BuildId;

use super::show;
use super::status::Status;

/// Of a plot's tallest bar, and of the room above it for a glyph, in pixels.
const TALLEST: f64 = 84.0;
const HEADROOM: f64 = 16.0;
/// A plot has room for at least this many bars, so that a few do not become slabs.
const FEWEST_BARS: usize = 14;

/// A share of a chart's width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(f64);

impl Percent {
    pub fn of(part: f64, whole: f64) -> Self {
        Self(if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}%", self.0)
    }
}

/// Where a bar stands across a chart.
#[derive(Debug, PartialEq)]
pub struct Place {
    pub x: Percent,
    pub width: Percent,
    pub middle: Percent,
}

impl Place {
    /// Even the thinnest bar can be seen.
    fn new(start: f64, length: f64, whole: f64) -> Self {
        let width = Percent::of(length, whole).0.max(0.4);
        let x = Percent::of(start, whole).0.min(100.0 - width);
        Self { x: Percent(x), width: Percent(width), middle: Percent(x + width / 2.0) }
    }

    /// One of `count` equal columns, counted from 0.
    pub fn column(index: usize, count: usize) -> Self {
        Self::new(index as f64 + 0.14, 0.72, count as f64)
    }

    /// The stretch of time `part` within `whole`.
    pub fn during(part: (Timestamp, Timestamp), whole: (Timestamp, Timestamp)) -> Self {
        let seconds = |start, end| show::between(start, end).as_secs_f64();
        Self::new(seconds(whole.0, part.0), seconds(part.0, part.1), seconds(whole.0, whole.1))
    }
}

/// A length of time for each of some builds, oldest first.
pub struct Plot {
    pub title: &'static str,
    pub bars: Vec<Bar>,
    pub median: String,
    pub median_y: u32,
    pub longest: String,
}

pub struct Bar {
    pub build: BuildId,
    pub place: Place,
    pub y: u32,
    pub height: u32,
    /// Absent where the outcome has no bearing.
    pub status: Option<Status>,
    pub label: String,
}

impl Plot {
    /// Absent with nothing to plot.
    pub fn new(title: &'static str, times: &[(&Build, Duration, Option<Status>)]) -> Option<Self> {
        let mut sorted = Vec::from_iter(times.iter().map(|&(_, time, _)| time));
        sorted.sort();
        let (longest, median) = (*sorted.last()?, sorted[sorted.len() / 2]);
        let height = |time: Duration| (time.div_duration_f64(longest) * TALLEST).max(2.0) as u32;
        let y = |time| (HEADROOM + TALLEST) as u32 - height(time);
        let bar =
            |(index, &(build, time, status)): (usize, &(&Build, Duration, Option<Status>))| Bar {
                build: build.id,
                place: Place::column(index, times.len().max(FEWEST_BARS)),
                y: y(time),
                height: height(time),
                label: format!(
                    "#{} {}: {}",
                    build.number,
                    Status::of_build(build),
                    show::duration(time)
                ),
                status,
            };
        Some(Self {
            title,
            bars: times.iter().enumerate().map(bar).collect(),
            median: show::duration(median),
            median_y: y(median),
            longest: show::duration(longest),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_stays_inside_its_chart_whatever_the_clocks_say() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let place = |start, end, last| {
            let Place { x, width, .. } = Place::during((at(start), at(end)), (at(0), at(last)));
            format!("{x} {width}")
        };
        assert_eq!(place(25, 75, 100), "25.00% 50.00%");
        assert_eq!(place(100, 100, 100), "99.60% 0.40%");
        assert_eq!(place(-50, 500, 100), "0.00% 100.00%");
        assert_eq!(place(0, 0, 0), "0.00% 0.40%");
    }
}
