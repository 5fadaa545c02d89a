//! Charts over time. Lines are SVG that stretches to any width; labels are HTML, so they keep their size.

use tenon_sim::{Run, Sample};

use super::markup::{Html, html, join};
use crate::summary::{seconds, span};
use crate::text::with_commas;

/// The SVG's width and height, in its own units.
const CANVAS: f64 = 1000.0;
const MOST_TIME_TICKS: f64 = 6.0;
const MOST_VALUE_TICKS: f64 = 4.0;

/// What all charts of a page share.
pub(super) struct TimeAxis {
    pub seconds: f64,
    /// The length of a sample.
    pub step: f64,
    /// When, and what happened.
    pub events: Vec<(f64, String)>,
}

pub(super) struct Chart<'a> {
    pub title: String,
    pub caption: String,
    /// Goes before each figure.
    pub currency: &'a str,
    /// The scale reaches at least this high.
    pub at_least: f64,
    pub lines: Vec<Line>,
}

pub(super) struct Line {
    pub name: String,
    /// Classes that give its colour and manner.
    pub class: String,
    pub values: Vec<f64>,
}

impl Line {
    pub fn of(run: &Run, name: String, class: String, value: impl Fn(&Sample) -> f64) -> Self {
        Self { name, class, values: run.ledger.series.samples().iter().map(value).collect() }
    }

    /// Level within each sample, and closed below the canvas so that it can be filled.
    fn path(&self, axis: &TimeAxis, top: f64) -> String {
        let (mut path, mut index) = (format!("M-20 {}", CANVAS + 20.0), 0);
        let heights: Vec<f64> = self.values.iter().map(|value| (CANVAS * (1.0 - value / top)).round()).collect();
        for level in heights.chunk_by(|a, b| a == b) {
            index += level.len();
            let x = if index == heights.len() { CANVAS + 20.0 } else { CANVAS * axis.share(index as f64 * axis.step) };
            path += &format!("V{}H{x:.1}", level[0]);
        }
        path + &format!("V{}", CANVAS + 20.0)
    }
}

impl TimeAxis {
    pub fn of(run: &Run, events: Vec<(f64, String)>) -> Self {
        Self { seconds: seconds(run.duration).max(1.0), step: seconds(run.ledger.series.step()), events }
    }

    fn share(&self, seconds: f64) -> f64 {
        seconds / self.seconds
    }

    fn ticks(&self) -> Html {
        const STEPS: [f64; 12] = [1., 5., 15., 30., 60., 120., 300., 900., 1800., 3600., 7200., 21_600.];
        const DAY: f64 = 86_400.0;
        let least = self.seconds / MOST_TIME_TICKS;
        let step = STEPS.into_iter().find(|step| *step >= least).unwrap_or(DAY * round_up(least / DAY).max(1.0));
        let times = (0..=(self.seconds / step) as usize).map(|index| index as f64 * step);
        join(times.map(|time| {
            html!(r#"<span class="x" style="left:{:.5}%">{}</span>"#, 100.0 * self.share(time), span(time))
        }))
    }

    /// A marker too close to the last numbered one has no number of its own.
    fn markers(&self) -> Html {
        let mut numbered = f64::NEG_INFINITY;
        join(self.events.iter().zip(1..).map(|((time, what), number)| {
            let left = 100.0 * self.share(*time);
            let badge = (left - numbered >= 4.0).then(|| html!(r#"<b class="badge">{}</b>"#, number));
            numbered = if badge.is_some() { left } else { numbered };
            html!(
                r#"<span class="event" style="left:{:.5}%" title="{}: {}">{}</span>"#,
                left,
                span(*time),
                what,
                join(badge)
            )
        }))
    }
}

impl Chart<'_> {
    pub fn draw(&self, axis: &TimeAxis) -> Html {
        let highest = self.lines.iter().flat_map(|line| &line.values).fold(self.at_least, |most, own| most.max(*own));
        let step = round_up(highest / MOST_VALUE_TICKS);
        let steps = (highest / step).ceil();
        let grid = (0..=steps as usize).map(|index| {
            let (bottom, label) = (100.0 * index as f64 / steps, figure(index as f64 * step));
            html!(r#"<span class="y" style="bottom:{:.5}%"><span>{}{}</span></span>"#, bottom, self.currency, label)
        });
        // The first line is drawn last, on top.
        let paths = self.lines.iter().rev().map(|line| {
            let values: Vec<String> = line.values.iter().map(|value| figure(*value)).collect();
            let path = line.path(axis, steps * step);
            html!(
                r#"<path class="{}" d="{}" data-name="{}" data-values="{}"/>"#,
                line.class,
                path,
                line.name,
                values.join(" ")
            )
        });
        html!(
            r#"<figure class="card"><figcaption><h3>{0}</h3><span>{1}</span></figcaption>
<div class="plot" data-seconds="{2}" data-step="{3}" data-currency="{4}">{5}{6}
<svg viewBox="0 0 {7} {7}" preserveAspectRatio="none" role="img" aria-label="{0}">{8}</svg>{9}</div></figure>
"#,
            self.title,
            self.caption,
            axis.seconds,
            axis.step,
            self.currency,
            join(grid),
            axis.ticks(),
            CANVAS,
            join(paths),
            axis.markers(),
        )
    }
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|own| *own >= value).unwrap_or(10.0 * power)
}

/// With three significant digits, or more if it is whole, and no trailing zeros.
pub(super) fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|bound| value < **bound).count();
    let text = format!("{value:.decimals$}");
    with_commas(if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.') } else { &text })
}
