//! A backtest as one page that needs nothing else.

use itertools::Itertools;
use quick_xml::escape::escape;

use super::{Origin, Summary};

const HEAD: &str = r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 44rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
td, th { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #8884 }
svg { max-width: 24rem; font-size: 11px; fill: currentColor }
.warning { border-left: 4px solid #d80; padding-left: 1rem }
</style>
"#;

impl Summary {
    pub fn html(&self) -> String {
        let Origin { model, data, date, .. } = &self.origin;
        let [model, data, title] =
            [model, &data.join(", "), &self.title()].map(|text| escape(text).into_owned());
        let mut page = format!(
            "{HEAD}<title>Backtest of {model}</title>\n<h1>Backtest of {model}</h1>\n<p>On {data}, made on {date}.</p>\n<p>{title}.</p>\n"
        );
        let warning = |text: &String| format!("<p class=\"warning\">{}</p>\n", escape(text));
        page.extend(self.warnings.iter().map(warning));
        for (heading, terms, mut rows) in self.tables() {
            page += &format!("<h2>{heading}</h2>\n<p>{terms}</p>\n");
            if heading == "Calibration" {
                rows.iter_mut().for_each(|row| _ = row.pop());
                page += &self.plot();
            }
            let row = |(at, row): (usize, &Vec<String>)| {
                let tag = if at == 0 { "th" } else { "td" };
                let mut cells = row.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell)));
                format!("<tr>{}</tr>\n", cells.join(""))
            };
            page += &format!("<table>\n{}</table>\n", rows.iter().enumerate().map(row).join(""));
        }
        page + "</html>\n"
    }

    /// A well calibrated model's points lie on the diagonal. Their areas show how many events.
    fn plot(&self) -> String {
        let (x, y) = (|share: f64| 50.0 + 240.0 * share, |share: f64| 260.0 - 240.0 * share);
        let mut plot = String::from(
            r##"<svg viewBox="0 0 320 300" role="img" aria-label="How often it was right, against how sure it was">
<path d="M50 20V260H290M50 260L290 20" fill="none" stroke="#888"/>
<text x="170" y="294" text-anchor="middle">how sure it was</text>
<text transform="translate(12 140) rotate(-90)" text-anchor="middle">how often it was right</text>
"##,
        );
        for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
            let (x, y, text) = (x(share), y(share) + 4.0, share * 100.0);
            plot += &format!(
                "<text x=\"{x}\" y=\"276\" text-anchor=\"middle\">{text}%</text><text x=\"45\" y=\"{y}\" text-anchor=\"end\">{text}%</text>\n"
            );
        }
        let bins = self.predicted.as_ref().map_or(&[][..], |predicted| &predicted.calibration);
        for bin in bins {
            let (x, y, [low, high]) = (x(bin.confidence), y(bin.accuracy), bin.interval.map(y));
            plot += &format!("<path d=\"M{x:.1} {low:.1}V{high:.1}\" stroke=\"#27c\"/>\n");
            let radius = 3.0
                + 10.0
                    * (bin.events as f64 / bins.iter().map(|bin| bin.events).sum::<u64>() as f64)
                        .sqrt();
            plot += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius:.1}\" ");
            plot += "fill=\"#27c\" opacity=\".7\"/>\n";
        }
        plot + "</svg>\n"
    }
}
