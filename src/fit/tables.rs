//! The result of a backtest as tables, and as the text report.

use std::fmt;

use itertools::chain;

use super::score::Weighing;
use super::summary::{Predicted, Summary};
use crate::text::quoted;

/// A table's heading, what its terms mean, and its rows, the first of which names the columns.
pub(super) type Table = (&'static str, &'static str, Vec<Vec<String>>);

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or("-".into(), show)
}

impl Summary {
    pub(super) fn title(&self) -> String {
        let (Self { labelled, unlabelled, origin, .. }, label) = (self, quoted(&self.label));
        let weighing = if self.weighed_by == Weighing::Time {
            ". States last, so the figures are weighed by time, in seconds"
        } else {
            ""
        };
        format!(
            "{labelled} labelled events of {label}, {unlabelled} with no label, and {} rejected{weighing}",
            origin.rejected
        )
    }

    pub(super) fn tables(&self) -> Vec<Table> {
        let name = |name: &str| name.escape_debug().to_string();
        let episodes = self.alerts.iter().map(|alert| {
            let counts = [Some(alert.raised), alert.hits, alert.misses, alert.false_alarms]
                .map(|count| or_dash(count, |count| count.to_string()));
            let rate = or_dash(alert.false_alarms_a_day, |rate| format!("{rate:.2}"));
            let seconds =
                alert.delay_seconds.map_or(String::new(), |seconds| format!(", {seconds} s"));
            chain!(
                [name(&alert.name)],
                counts,
                [rate, or_dash(alert.delay_events, |events| format!("{events} events{seconds}"))]
            )
            .collect()
        });
        let standing = self.alerts.iter().filter(|alert| alert.hits.is_some()).map(|alert| {
            chain!(
                [name(&alert.name)],
                [alert.precision, alert.recall, alert.f1, alert.false_alarm_rate]
                    .map(|share| or_dash(share, percent))
            )
            .collect()
        });
        let mut tables = self.predicted.as_ref().map_or(Vec::new(), Predicted::tables);
        tables.push((
"Alerts",
"A hit is a run of the truth during which the alert stood, and the delay is the median wait for that. A false alarm met no such run.",
table(["", "raised", "hits", "misses", "false", "false a day", "delay"], episodes),
));
        tables.push((
"Alerts, as they stood",
"Precision is how often the truth held while it stood, recall how often it stood while the truth held, and F1 their harmonic mean. The last is how often it stood otherwise.",
table(["", "precision", "recall", "F1", "false"], standing),
));
        tables.retain(|(.., rows)| rows.len() > 1);
        tables
    }
}

impl Predicted {
    fn tables(&self) -> Vec<Table> {
        let measures =
            [("model", &self.model), ("commonest", &self.baseline)].map(|(name, measures)| {
                let [loss, brier] =
                    [measures.log_loss, measures.brier].map(|score| format!("{score:.4}"));
                vec![name.into(), percent(measures.accuracy), loss, brier]
            });
        let states = || self.states.iter().map(|state| state.escape_debug().to_string());
        let by_state = states().zip(&self.by_state).map(|(state, of)| {
            vec![
                state,
                or_dash(of.precision, percent),
                or_dash(of.recall, percent),
                or_dash(of.auc, |auc| format!("{auc:.3}")),
            ]
        });
        let confusion = states()
            .zip(&self.confusion)
            .map(|(state, row)| chain([state], row.iter().map(u64::to_string)).collect());
        let calibration = self.calibration.iter().map(|bin| {
            // The mark is how sure it was, and the bar how often it was right.
            let cell = |share: f64| ((share * 20.0).round() as usize).max(1) - 1;
            let bar = |at| if at <= cell(bin.accuracy) { '█' } else { '░' };
            let plot = (0..20).map(|at| if at == cell(bin.confidence) { '|' } else { bar(at) });
            let range =
                format!("{:.0} to {:.0}%", 100.0 * bin.interval[0], 100.0 * bin.interval[1]);
            vec![
                percent(bin.confidence),
                bin.events.to_string(),
                percent(bin.accuracy),
                range,
                plot.collect(),
            ]
        });
        vec![
            (
                "Predictions",
                "Accuracy is how often the likeliest state was the label. Log loss and Brier also count how sure it was, and lower is better. Commonest is always guessing each state's share.",
                table(["", "accuracy", "log loss", "Brier"], measures),
            ),
            (
                "States",
                "Precision is how often a guess of the state was right, and recall how often the state was guessed. AUC is 0.5 for chance, and 1 if one threshold would pick it out.",
                table(["", "precision", "recall", "AUC"], by_state),
            ),
            (
                "Confusion",
                "Each row is a true state, and each column a guess.",
                table(chain(["truth \\ guess".into()], states()), confusion),
            ),
            (
                "Calibration",
                "A model that is as often right as it is sure lies on the diagonal. A point's area shows its events, and its line the range that so few allow.",
                table(["sure", "events", "right", "95% range", "right █ sure |"], calibration),
            ),
        ]
    }
}

fn table(
    head: impl IntoIterator<Item: Into<String>>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Vec<Vec<String>> {
    chain!([head.into_iter().map(Into::into).collect()], rows).collect()
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.title())?;
        for (heading, _, rows) in self.tables() {
            writeln!(f, "\n{heading}")?;
            let width = |column: usize| {
                rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
            };
            let widths = Vec::from_iter((0..rows[0].len()).map(width));
            for row in &rows {
                row.iter()
                    .zip(&widths)
                    .try_for_each(|(cell, &width)| write!(f, "  {cell:>width$}"))?;
                writeln!(f)?;
            }
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "\nwarning: {warning}"))
    }
}
