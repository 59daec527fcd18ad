//! The body that a webhook is sent for a change of an alert.

use itertools::Itertools;

use super::alerts;
use super::digits::{Digits, Precision};
use super::json::Json;
use crate::engine::{AlertLevel, Influence, Span};
use crate::hash::stable_hash;
use crate::network::{Nanos, Network, SECOND, Subject};
use crate::service::Notification;
use crate::text::instant;
use crate::wire::{News, Schema};

/// One for each alert in some news, which is told at `now`.
pub fn notifications<'a>(
    news: News<'a>,
    words: &'a Schema,
    now: Nanos,
) -> impl Iterator<Item = Notification> + 'a {
    news.alerts.iter().enumerate().map(move |(place, alert)| {
        let id = stable_hash(
            format!("{:?}", (news.key, news.seq, now, place, alert.index, alert.raised)).as_bytes(),
        );
        let (mut body, influences) = (Vec::new(), news.report.influences(alert.influences));
        let members = |json: &mut Json, digits: &mut Digits| {
            json.raw(r#","id":"#).string(&format!("{id:016x}")).raw(r#","seq":"#).integer(news.seq);
            let format_time = |time| format!("{:.3}", instant(time));
            json.raw(r#","time":"#).string(&format_time(alert.late_time.unwrap_or(now)));
            if alert.late_time.is_some() {
                json.raw(r#","late":true"#);
            }
            if let Some(until) = alert.until {
                json.raw(r#","until":"#).string(&format_time(until));
            }
            json.raw(r#","key":"#);
            match news.key {
                Some(key) => json.string(key),
                None => json.raw("null"),
            };
            alerts::members(
                json,
                &AlertLevel { readings: Span::default(), late_time: None, until: None, ..*alert },
                news.report,
                words,
                digits,
            );
            json.raw(r#","readings":"#).array(|json| {
                influences.iter().for_each(|&found| {
                    _ = json
                        .raw(",")
                        .object(|json| super::reply::influence(json, found, words, digits))
                })
            });
            json.raw(if news.update.is_none() { r#","forgotten":true"# } else { "" });
            json.raw(r#","text":"#).string(&sentence(&words.network, news, alert));
        };
        Digits::with(Precision::Single, |digits| {
            Json::append(&mut body, |json| json.object(|json| members(json, digits)))
        });
        Notification { id, body: String::from_utf8_lossy(&body).into() }
    })
}

/// Users' text as code in a chat's markup. It can mention nobody, link nowhere and start no line.
fn code(text: &str) -> String {
    let tame = |letter: char| match letter {
        '<' => '＜',
        '>' => '＞',
        '@' => '＠',
        '&' => '＆',
        '`' => '\'',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ if letter.is_control() || letter.is_whitespace() => ' ',
        _ => letter,
    };
    format!("`{}`", String::from_iter(text.chars().map(tame)))
}

/// With two digits that matter, or more near 100%.
fn percent(share: f64) -> String {
    let decimals = (-(100.0 * share.min(1.0 - share)).log10()).floor().clamp(-2.0, 4.0) + 2.0;
    format!(
        "{:.*}%",
        if share > 0.0 && share < 0.9995 { decimals as usize } else { 0 },
        100.0 * share
    )
}

fn sentence(network: &Network, news: News, alert: &AlertLevel) -> String {
    let (spec, level) = (&network.alerts()[alert.index], alert.level);
    let state = |node, state: usize| {
        code(&format!("{} = {}", network[node].name, network[node].domain.states()[state]))
    };
    let node = spec.node().map_or("it".into(), |node| code(&network[node].name));
    let cause = match (spec.subject, alert.change) {
        _ if news.update.is_none() => "the key was forgotten".into(),
        _ if alert.expired => "its readings are gone, so nothing shows that all is well".into(),
        (Subject::Belief(node, at), _) => {
            format!("{} is {} likely", state(node, at), percent(level))
        }
        (Subject::Rate(node, at, _, rate), _) => format!(
            "the rate of {} is over {} with a probability of {}",
            state(node, at),
            percent(rate),
            percent(level)
        ),
        (Subject::Changed(node, at, ..), Some(change)) => {
            let when = match change.time {
                0.0 => format!("{} observations ago", change.observations),
                time => format!("{}", instant((time as Nanos).saturating_mul(SECOND))),
            };
            format!(
                "the rate of {} went from {} to {}, about {when}",
                state(node, at),
                percent(change.from),
                percent(change.to)
            )
        }
        (Subject::Changed(node, at, ..), None) => {
            format!("the usual rate of {} is {}", state(node, at), percent(level))
        }
        (Subject::Surprise, _) if alert.raised => format!("recent surprise is {level:.1}"),
        (Subject::Surprise, _) => "its readings count as usual again".into(),
        (Subject::Silent(_), _) => format!(
            "{node} {}",
            if alert.raised { "has gone silent" } else { "is heard from again" }
        ),
        (Subject::Stuck(_), _) => format!(
            "{node} {}",
            if alert.raised { "keeps giving the same value" } else { "has moved" }
        ),
    };
    let reading = |found: &Influence| match (found.state, found.value) {
        (Some(at), _) => state(found.node, at),
        (None, Some(value)) => code(&format!("{} = {}", network[found.node].name, value as f32)),
        (None, None) => code(&network[found.node].name),
    };
    let readings = news.report.influences(alert.influences).iter().map(reading).join(", ");
    let readings = if readings.is_empty() { readings } else { format!(" ({readings})") };
    let when = alert
        .late_time
        .map_or(String::new(), |time| format!(" at {:.0}, as late data shows", instant(time)));
    let key = news.key.map_or(String::new(), |key| format!(" for {}", code(key)));
    format!(
        "{} {}{key}{when}: {cause}{readings}",
        code(&spec.name),
        if alert.raised { "raised" } else { "cleared" }
    )
}
