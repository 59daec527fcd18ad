//! The JSON of normal nodes' rows and predictions. Their numbers always have all their digits.

use super::digits::Digits;
use super::json::Json;
use crate::engine::MASSES;
use crate::network::Node;
use crate::posterior::NormalRow;

pub(super) fn estimate(
    json: &mut Json,
    node: &Node,
    row: NormalRow,
    in_full: bool,
    digits: &mut Digits,
) {
    json.raw(r#","count":"#).count(row.count(), digits);
    moments(json.raw(r#","mean":"#), row.mean(), row.variance(), digits);
    moments(json.raw(r#","map":"#), row.mean(), row.mode_variance(), digits);
    if let Some(normal) = node.normal().filter(|normal| !normal.follows.is_empty()) {
        json.raw(r#","slopes":"#).object(|json| {
            for (name, slope) in normal.follows.iter().zip(row.slopes()) {
                optional(json.raw(",").string(name).raw(":"), Some(slope), digits);
            }
        });
    }
    if !in_full {
        return;
    }
    let (mean, variance) = row.mle().map(|[mean, variance]| (mean, variance)).unzip();
    moments(json.raw(r#","mle":"#), mean, variance, digits);
    json.raw(r#","interval":"#);
    match row.intervals() {
        None => json.raw("null"),
        Some(intervals) => json.object(|json| {
            for (name, ends) in [r#","mean":"#, r#","variance":"#].into_iter().zip(intervals) {
                json.raw(name).array(|json| {
                    ends.into_iter().for_each(|end| optional(json.raw(","), Some(end), digits))
                });
            }
        }),
    };
    json.raw(r#","quantiles":"#);
    match row.next(None) {
        None => _ = json.raw("null"),
        Some(next) => quantiles(json, &MASSES.map(|mass| next.quantile(mass)), digits),
    }
}

pub(super) fn quantiles(json: &mut Json, values: &[f64], digits: &mut Digits) {
    json.object(|json| {
        for (mass, &value) in MASSES.into_iter().zip(values) {
            optional(json.raw(",\"").count(mass, digits).raw("\":"), Some(value), digits);
        }
    });
}

fn moments(json: &mut Json, mean: Option<f64>, variance: Option<f64>, digits: &mut Digits) {
    if mean.is_none() {
        json.raw("null");
        return;
    }
    optional(json.raw(r#"{"mean":"#), mean, digits);
    optional(json.raw(r#","variance":"#), variance, digits);
    json.raw("}");
}

fn optional(json: &mut Json, number: Option<f64>, digits: &mut Digits) {
    match number.filter(|number| number.is_finite()) {
        Some(number) => json.count(number, digits),
        None => json.raw("null"),
    };
}
