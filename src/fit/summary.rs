//! The result of a backtest, which serialises as the JSON report.

use itertools::Itertools;
use serde::Serialize;

use super::alert_tally::AlertTally;
use super::predictions::{BINS, Predictions};
use super::score::{Score, Weighing};
use crate::network::Network;
use crate::posterior::beta_quantile;
use crate::text::{Name, quoted};

/// What was scored.
#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    pub model: String,
    pub data: Vec<String>,
    pub date: String,
    /// How many rows were rejected, and so are in no figure.
    pub rejected: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub(super) origin: Origin,
    pub(super) label: Name,
    pub(super) labelled: u64,
    pub(super) unlabelled: u64,
    pub(super) weighed_by: Weighing,
    /// Unless only alerts were judged.
    #[serde(flatten)]
    pub(super) predicted: Option<Predicted>,
    pub(super) alerts: Vec<AlertRecord>,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Predicted {
    pub states: Vec<Name>,
    #[serde(flatten)]
    pub model: Measures,
    /// Of two states the rarer one's, and of more their mean.
    #[serde(flatten)]
    pub ranking: Ranking,
    pub by_state: Vec<Ranking>,
    pub baseline: Measures,
    /// In events or in seconds.
    pub confusion: Vec<Vec<u64>>,
    pub calibration: Vec<Bin>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Measures {
    pub accuracy: f64,
    pub log_loss: f64,
    pub brier: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Ranking {
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub auc: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Bin {
    pub from: f64,
    pub events: u64,
    pub confidence: f64,
    pub accuracy: f64,
    /// Jeffreys' 95% for that, if the events were independent.
    pub interval: [f64; 2],
}

/// All but `raised` need the alert to be on the label, or a truth.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct AlertRecord {
    pub name: Name,
    pub raised: u64,
    pub hits: Option<u64>,
    pub misses: Option<u64>,
    pub false_alarms: Option<u64>,
    pub false_alarms_a_day: Option<f64>,
    /// By whether it stood raised in each event, or second.
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    pub false_alarm_rate: Option<f64>,
    /// Medians over the hits.
    pub delay_events: Option<u64>,
    pub delay_seconds: Option<f64>,
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl Score {
    /// The result, unless no event had the label or the truth.
    pub fn summary(
        self,
        network: &Network,
        weighing: Option<Weighing>,
        origin: Origin,
    ) -> Option<Summary> {
        let weighed_by = weighing.unwrap_or_else(|| self.weighing(network));
        let predictions = &self.predictions[weighed_by as usize];
        let bias = network.ids().zip(&self.readings).filter(|(_, seen)| weighed_by == Weighing::Events && differ(seen)).map(|(node, _)| {
format!(
"{} reads very differently in labelled and unlabelled events, which biases these figures and \
 the counts; label events at random, or use `learn = \"inferred\"`",
quoted(&network[node].name)
)
});
        let rejected = (origin.rejected > 0).then(|| {
            format!(
                "{} rows were rejected, and no figure has them; the log says why",
                origin.rejected
            )
        });
        let one_sided = (self.nodes[1].is_some() && self.truths.contains(&0)).then(|| {
let how = if self.truths[0] == 0 { "never" } else { "always" };
format!("the truth {how} holds, so it cannot judge an alert; give every row one, and name the value for a fault with --truth FIELD=VALUE")
});
        Some(Summary {
            label: network[self.nodes[0].or(self.nodes[1])?].name.clone(),
            labelled: Some(self.events[1]).filter(|&count| count > 0)?,
            unlabelled: self.events[0],
            predicted: self.nodes[0]
                .and_then(|label| predicted(predictions, network[label].domain.states())),
            alerts: (0..network.alerts().len())
                .map(|alert| self.record(network, predictions, alert))
                .collect(),
            warnings: rejected.into_iter().chain(one_sided).chain(bias.take(10)).collect(),
            weighed_by,
            origin,
        })
    }

    fn record(&self, network: &Network, predictions: &Predictions, alert: usize) -> AlertRecord {
        let tallies = || self.keys.values().map(|standing| &standing.tallies[alert]);
        let total = |count: fn(&AlertTally) -> u64| tallies().map(count).sum::<u64>();
        let (name, raised) = (network.alerts()[alert].name.clone(), total(|tally| tally.raised));
        if self.judge_of(network, alert).is_none() {
            return AlertRecord { name, raised, ..AlertRecord::default() };
        }
        let days = self.span.map_or(0.0, |(first, last)| last.abs_diff(first) as f64 / 86_400e9);
        let ([[quiet, wrong], [missed, right]], false_alarms) =
            (predictions.alerts[alert], total(|tally| tally.false_alarms));
        let delays = Vec::from_iter(tallies().flat_map(|tally| &tally.delays));
        AlertRecord {
            name,
            raised,
            hits: Some(delays.len() as u64),
            misses: Some(total(|tally| tally.episodes) - delays.len() as u64),
            false_alarms: Some(false_alarms),
            false_alarms_a_day: ratio(false_alarms as f64, days),
            precision: ratio(right, right + wrong),
            recall: ratio(right, right + missed),
            f1: ratio(2.0 * right, 2.0 * right + wrong + missed),
            false_alarm_rate: ratio(wrong, wrong + quiet),
            delay_events: delays.iter().map(|delay| delay.0).sorted().nth(delays.len() / 2),
            delay_seconds: delays
                .iter()
                .filter_map(|delay| delay.1)
                .sorted_by(f64::total_cmp)
                .nth(delays.len() / 2),
        }
    }
}

fn predicted(predictions: &Predictions, states: &[Name]) -> Option<Predicted> {
    let Predictions { confusion, log_loss, squared_error, calibration, .. } = predictions;
    let totals = Vec::from_iter(confusion.iter().map(|row| row.iter().sum::<f64>()));
    let all = Some(totals.iter().sum::<f64>()).filter(|&all| all > 0.0)?;
    let shares = totals.iter().filter(|&&total| total > 0.0).map(|total| total / all);
    // With two states, the usual Brier score counts the error in only one of them.
    let halving = if states.len() == 2 { 0.5 } else { 1.0 };
    let by_state = Vec::from_iter((0..states.len()).map(|state| Ranking {
        precision: ratio(confusion[state][state], confusion.iter().map(|row| row[state]).sum()),
        recall: ratio(confusion[state][state], totals[state]),
        auc: predictions.auc(state),
    }));
    let mean = |of: fn(&Ranking) -> Option<f64>| {
        ratio(by_state.iter().filter_map(of).sum(), by_state.iter().filter_map(of).count() as f64)
    };
    let bin = |(at, &(events, [weight, confidence, right])): (usize, &(u64, [f64; 3]))| {
        let (accuracy, count) = (ratio(right, weight)?, events as f64);
        let interval = [0.025, 0.975].map(|mass| {
            beta_quantile(count * accuracy + 0.5, count * (1.0 - accuracy) + 0.5, mass)
        });
        let interval = [interval[0].min(accuracy), interval[1].max(accuracy)];
        Some(Bin {
            from: at as f64 / BINS as f64,
            events,
            confidence: confidence / weight,
            accuracy,
            interval,
        })
    };
    Some(Predicted {
        states: states.into(),
        model: Measures {
            accuracy: (0..states.len()).map(|state| confusion[state][state]).sum::<f64>() / all,
            log_loss: log_loss / all,
            brier: halving * squared_error / all,
        },
        ranking: match totals[..] {
            [first, second] => by_state[usize::from(second < first)],
            _ => Ranking {
                precision: mean(|state| state.precision),
                recall: mean(|state| state.recall),
                auc: mean(|state| state.auc),
            },
        },
        baseline: Measures {
            accuracy: shares.clone().fold(0.0, f64::max),
            log_loss: shares.clone().map(|share| share * share.recip().ln()).sum(),
            brier: halving * (1.0 - shares.map(|share| share * share).sum::<f64>()),
        },
        confusion: confusion
            .iter()
            .map(|row| row.iter().map(|weight| weight.round() as u64).collect())
            .collect(),
        calibration: calibration.iter().enumerate().filter_map(bin).collect(),
        by_state,
    })
}

/// Whether two tallies are further apart than chance, by a fifth of their mass.
fn differ([first, second]: &[Vec<f64>; 2]) -> bool {
    let (m, n) = (first.iter().sum::<f64>(), second.iter().sum::<f64>());
    let distance = first.iter().zip(second).map(|(a, b)| (a / m - b / n).abs()).sum::<f64>() / 2.0;
    distance > 0.2 + (first.len() as f64 / m.min(n)).sqrt()
}
