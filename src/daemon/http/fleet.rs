//! Reads across all keys. Each takes the engine for a slice at a time, so events go on meanwhile.

use std::cmp::Ordering;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusal::{Answer, Params, Refusal};
use super::shared::Context;
use crate::engine::Among;
use crate::engine::{AlertLevel, Code, Result};
use crate::network::{Network, NodeId, Spelled, Subject};
use crate::posterior::beta_quantile;
use crate::text::Name;
use crate::wire::News;

const MAX_LIMIT: usize = 10_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Ranking {
    node: Option<String>,
    state: Option<String>,
    by: Option<By>,
    /// The row of a rate, as in `parent:state,other:state`.
    given: Option<String>,
    #[serde(default)]
    order: Order,
    /// Part of a key, in any case.
    #[serde(default)]
    contains: String,
    limit: Option<usize>,
}

/// Keys come in rising order of this number times their belief or rate, and then by name.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Highest = -1,
    Lowest = 1,
    Key = 0,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

fn limit(given: Option<usize>, default: usize) -> Result<usize, Refusal> {
    Some(given.unwrap_or(default))
        .filter(|limit| (1..=MAX_LIMIT).contains(limit))
        .ok_or_else(|| Refusal::bad_request(format!("`limit` must be from 1 to {MAX_LIMIT}")))
}

/// What keys are ranked by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum By {
    Belief,
    /// The posterior mean of the learned rate.
    Rate,
    /// The end of that rate's interval that ranks it less well.
    Cautious,
    /// The recent surprise that an alert goes by.
    Surprise,
}

impl Ranking {
    /// By default it is what the first alert is on, or else the first watched node's first state.
    fn target(&self, network: &Network) -> Result<(NodeId, usize, By, usize)> {
        let alerted = network.alerts().iter().filter_map(|alert| alert.state());
        let usual = alerted.clone().map(|(node, _)| node).chain(network.watched().iter().copied());
        let node = match &self.node {
            Some(name) => crate::input::node(network, name)?,
            None => usual.chain(network.ids()).next().expect("a model has a node"),
        };
        let state = match &self.state {
            // All keys rank the same by a normal node, which leaves their names and alerts.
            _ if self.by == Some(By::Surprise)
                || (network[node].is_normal() && self.by.is_none()) =>
            {
                return Ok((node, 0, self.by.unwrap_or(By::Belief), 0));
            }
            None if !network[node].is_normal() => {
                alerted.filter(|(other, _)| *other == node).map(|(_, s)| s).next().unwrap_or(0)
            }
            name => network
                .state(node, name.as_deref().unwrap_or(""))
                .map_err(|m| Code::UnknownState.because(m))?,
        };
        let alert = network.alerts().iter().find(|alert| alert.node() == Some(node));
        let alerted_row = alert.and_then(|alert| Some(alert.rate()?.0.1 as usize));
        // The belief in a node that stands alone is only its last reading.
        let is_alone = network.children(node).is_empty()
            && network[node].parents.is_empty()
            && network.dwelling().is_none();
        let has_rate =
            network[node].learns() && !network[node].shared && (is_alone || alerted_row.is_some());
        let by =
            self.by.unwrap_or(if has_rate || self.given.is_some() { By::Rate } else { By::Belief });
        let pair = |pair: &str| {
            pair.split_once([':', '='])
                .map(|(parent, state)| (parent.into(), Spelled(state.into())))
                .unwrap_or((pair.into(), Spelled("".into())))
        };
        let row = match (by, &self.given, alerted_row) {
            (By::Belief, ..) => 0,
            (_, None, Some(row)) => row,
            (_, given, _) => {
                let given =
                    Vec::from_iter(given.iter().flat_map(|given| given.split(',')).map(pair));
                network.learning_row(node, &given).map_err(|why| Code::BadOp.because(why))?
            }
        };
        Ok((node, state, by, row))
    }
}

/// A key, with the number that it is ranked by.
struct Ranked {
    score: f64,
    key: Option<Name>,
    belief: f64,
    /// The shapes of its rate, if that is wanted.
    shapes: Option<[f64; 2]>,
    surprise: Option<f64>,
    alerts: usize,
}

/// The order of keys in which k2 comes before k10.
fn by_name(a: &Option<Name>, b: &Option<Name>) -> Ordering {
    fn parts(key: &Option<Name>) -> impl Iterator<Item = (u8, usize, &[u8])> {
        let parts = key
            .as_deref()
            .unwrap_or("")
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        parts.map(|part| (if part[0].is_ascii_digit() { b'0' } else { part[0] }, part.len(), part))
    }
    parts(a).cmp(parts(b)).then(a.cmp(b))
}

/// The first few keys in order of one belief or rate.
pub(super) async fn keys(
    State(shared): Context,
    Params(asked): Params<Ranking>,
) -> Answer<Json<Value>> {
    let (engine, limit) = (&shared.conversation.engine, limit(asked.limit, 10)?);
    let network = engine.schema().network.clone();
    let (node, state, by, row) = asked.target(&network)?;
    let (node, sign) = (&network[node], f64::from(asked.order as i8));
    let on_surprise = network
        .alerts()
        .iter()
        .position(|alert| alert.subject == Subject::Surprise)
        .filter(|_| by == By::Surprise);
    if by == By::Surprise && on_surprise.is_none() {
        return Err(Refusal::bad_request(
            "ranking by surprise needs an alert with `surprise_over`",
        ));
    }
    let (wanted, is_rate) =
        (asked.contains.trim().to_lowercase(), matches!(by, By::Rate | By::Cautious));
    let mut survey =
        engine.survey(Among::All, Some([node.name.clone()].into())).with(is_rate, on_surprise);
    let (mut best, mut matching) = (Vec::<Ranked>::new(), 0);
    while let Some(batch) = survey.next().await? {
        let now = batch.network().id(&node.name).map(|id| &batch.network()[id]);
        if now.is_none_or(|now| {
            (now.domain.states(), now.rows(), now.learns())
                != (node.domain.states(), node.rows(), node.learns())
        }) {
            return Err(Refusal::unavailable("the model changed meanwhile; ask again"));
        }
        let last = best.get(limit - 1).map_or(f64::INFINITY, |last| last.score);
        let rank = |news: News| {
            let update = news.update?;
            let belief = news.report.beliefs(update.beliefs).next()?.1[state];
            let shapes = news
                .report
                .estimates(update.estimates, batch.network())
                .nth(row)
                .and_then(|(.., row)| row.marginals().nth(state));
            let value = match by {
                By::Surprise => update.surprise.unwrap_or(sign * f64::MAX),
                _ => shapes.map_or(belief, |[a, b]| a / (a + b)),
            };
            // The cautious end, which is slow to find, ranks no better than the mean.
            let value = match shapes.filter(|_| by == By::Cautious && sign * value <= last) {
                Some([a, b]) => beta_quantile(a, b, 0.5 + 0.475 * sign),
                None => value,
            };
            let is_exact = !wanted.is_empty()
                && news.key.is_some_and(|key| Name::from_str_to_lowercase(key) == wanted);
            let score = if is_exact { f64::NEG_INFINITY } else { sign * value };
            (score <= last).then(|| Ranked {
                score,
                surprise: update.surprise,
                key: news.key.map(Name::from),
                belief,
                shapes,
                alerts: news.alerts.len(),
            })
        };
        let found = batch.news().filter(|news| {
            wanted.is_empty()
                || Name::from_str_to_lowercase(news.key.unwrap_or("")).contains(&wanted)
        });
        tokio::task::block_in_place(|| {
            best.extend(found.inspect(|_| matching += 1).filter_map(rank))
        });
        best.sort_by(|a, b| a.score.total_cmp(&b.score).then_with(|| by_name(&a.key, &b.key)));
        best.truncate(limit);
    }
    let precision = shared.conversation.renderer.precision();
    let keys = best.into_iter().map(|Ranked { key, belief, shapes, surprise, alerts, .. }| {
        let mut listed = json!({"key": key, "belief": precision.round(belief), "alerts": alerts});
        if by == By::Surprise {
            listed["surprise"] = surprise.map(|surprise| precision.round(surprise)).into();
        }
        if let Some([a, b]) = shapes {
            listed["rate"] = precision.round(a / (a + b)).into();
            listed["interval"] =
                [0.025, 0.975].map(|mass| precision.round(beta_quantile(a, b, mass))).into();
        }
        listed
    });
    let keys = tokio::task::block_in_place(|| Value::from_iter(keys));
    Ok(Json(
        json!({"node": node.name, "state": node.domain.states()[state], "by": by, "total": matching, "keys": keys}),
    ))
}

/// The alerts that stand raised, with the highest level first.
pub(super) async fn alerts(
    State(shared): Context,
    Params(asked): Params<Listing>,
) -> Answer<Json<Value>> {
    let (engine, end) =
        (&shared.conversation.engine, limit(asked.limit, 1000)?.saturating_add(asked.offset));
    let (mut survey, mut total) = (engine.survey(Among::Alerted, Some([].into())), 0);
    let mut worst = Vec::<Raised>::new();
    let keep_worst = |worst: &mut Vec<Raised>| {
        worst.sort_by(|a, b| b.level.total_cmp(&a.level).then_with(|| by_name(&a.key, &b.key)));
        worst.truncate(end);
    };
    while let Some(batch) = survey.next().await? {
        for news in batch.news() {
            let raised =
                news.update.into_iter().flat_map(|update| news.report.alerts(update.alerts));
            worst.extend(raised.inspect(|_| total += 1).map(
                |&AlertLevel { index, level, readings, .. }| {
                    let alert = &batch.network().alerts()[index];
                    Raised {
                        name: alert.name.clone(),
                        key: news.key.map(Name::from),
                        level: shared.conversation.renderer.precision().round(level),
                        on: alert.subject.name(),
                        readings: news
                            .report
                            .nodes(readings)
                            .iter()
                            .map(|&node| batch.network()[node].name.clone())
                            .collect(),
                    }
                },
            ));
        }
        if worst.len() / 2 > end {
            tokio::task::block_in_place(|| keep_worst(&mut worst));
        }
    }
    tokio::task::block_in_place(|| keep_worst(&mut worst));
    Ok(Json(json!({"total": total, "alerts": worst.get(asked.offset..).unwrap_or_default()})))
}

#[derive(serde::Serialize)]
struct Raised {
    name: Name,
    key: Option<Name>,
    level: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    on: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    readings: Vec<Name>,
}
