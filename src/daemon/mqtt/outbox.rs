//! From updates to the messages that publish them. It does no I/O.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use itertools::chain;
use serde_json::json;
use tracing::warn;

use super::discovery::entities;
use super::{Bridge, Topics};
use crate::engine::{AlertLevel, Update};
use crate::network::Network;
use crate::text::Name;
use crate::wire::{Batch, Emit, EmitFilter, News, Precision, Renderer};

/// With more updates than this waiting, only each key's last beliefs are published.
const COALESCE_OVER: usize = 1000;

/// The most entities that Home Assistant is told of.
const MAX_ENTITIES: usize = 10_000;

/// What a topic is to retain. An empty payload removes what is there.
#[derive(Debug)]
pub(super) struct Retained {
    pub topic: String,
    pub payload: Vec<u8>,
    /// Whether it is an alert that is raised.
    pub raises: bool,
}

pub(super) struct Outbox<'a> {
    topics: &'a Topics,
    filter: EmitFilter,
    renderer: Renderer,
    /// By topic, whether the broker has an alert as raised or as cleared.
    alerts: HashMap<String, bool>,
    /// What the broker retains that no key has yet turned out to own.
    unclaimed: HashSet<String>,
    /// The topics of each key's entities, and how many those are in all.
    discovered: HashMap<Option<Name>, Vec<String>>,
    entities: usize,
    /// The topics on which the broker may have a raised alert, as they are stored.
    pub maybe_raised: HashSet<String>,
    /// Whether the broker is known to hide what it retains, so that any alert may be raised there.
    hides_retained: bool,
    pub messages: VecDeque<Retained>,
}

impl<'a> Outbox<'a> {
    pub fn new(bridge: &'a Bridge, precision: Precision) -> Self {
        let (topics, filter) = (&bridge.topics, EmitFilter::new(Emit::Changes, bridge.min_change));
        let (alerts, unclaimed, discovered, entities, messages) = Default::default();
        let renderer = Renderer::brief(precision);
        let (maybe_raised, hides_retained) = Default::default();
        Self {
            topics,
            filter,
            renderer,
            maybe_raised,
            hides_retained,
            alerts,
            unclaimed,
            discovered,
            entities,
            messages,
        }
    }

    /// Starts to bring the broker into line, given what it was `found` to retain, if it shows that.
    /// Then [`restate`](Self::restate) every key, and [`sweep`](Self::sweep).
    pub fn start_over(&mut self, found: Option<HashMap<String, Option<bool>>>) {
        (self.hides_retained, self.discovered, self.entities) =
            (found.is_none(), HashMap::new(), 0);
        // A broker cannot have raised an alert by itself, though it can have lost one.
        let is_sure = self.hides_retained && self.topics.discovery.is_none();
        self.alerts.retain(|_, raised| is_sure && !*raised);
        self.unclaimed = self.maybe_raised.iter().chain(self.alerts.keys()).cloned().collect();
        for (topic, raised) in found.into_iter().flatten() {
            self.alerts.extend(raised.map(|raised| (topic.clone(), raised)));
            self.unclaimed.insert(topic);
        }
    }

    /// Takes note that the broker does not have the last that was sent on a topic. What it has is then
    /// out of date, and is removed if `clears` and nothing newer is on its way.
    pub fn refused(&mut self, topic: String, clears: bool) {
        self.alerts.remove(&topic);
        if clears && !self.messages.iter().any(|later| later.topic == topic) {
            self.clear(topic);
        }
    }

    /// Takes in a slice of a survey.
    pub fn restate(&mut self, batch: &Batch) {
        for (news, update) in batch.news().filter_map(|news| Some((news, news.update?))) {
            self.discover(batch.network(), news.key);
            self.filter.forget(news.key);
            self.beliefs(batch, news, update);
            for index in 0..batch.network().alerts().len() {
                let raised = news.report.alerts(update.alerts).iter().find(|a| a.index == index);

                self.alert(batch.network(), news, index, raised.copied());
            }
        }
    }

    /// Clears what belongs to keys, alerts and nodes that are no more.
    pub fn sweep(&mut self) {
        std::mem::take(&mut self.unclaimed).into_iter().for_each(|topic| self.clear(topic));
    }

    /// Takes in what has changed. No alert is passed over.
    pub fn follow(&mut self, batches: &[Arc<Batch>]) {
        let all = || batches.iter().flat_map(|batch| batch.news().map(move |news| (batch, news)));
        let behind = all().nth(COALESCE_OVER).is_some();
        let places = all().enumerate().map(|(at, (_, news))| (news.key, at));
        let last: HashMap<_, _> = places.take_while(|_| behind).collect();
        for (at, (batch, news)) in all().enumerate() {
            let (network, Some(update)) = (batch.network(), news.update) else {
                // Home Assistant and other listeners pass over an empty payload.
                news.alerts
                    .iter()
                    .for_each(|&alert| self.alert(batch.network(), news, alert.index, Some(alert)));
                self.withdraw(batch.network(), news.key);
                continue;
            };
            if behind && update.alerts.is_empty() && last[&news.key] != at {
                continue;
            }
            let is_new = self.discover(network, news.key) || self.hides_retained;
            self.beliefs(batch, news, update);
            for &alert in news.report.alerts(update.alerts) {
                self.alert(network, news, alert.index, Some(alert));
            }
            for (index, alert) in network.alerts().iter().enumerate().filter(|_| is_new) {
                if !self.alerts.contains_key(&self.topics.alert(&alert.name, news.key)) {
                    self.alert(network, news, index, None);
                }
            }
        }
    }

    fn push(&mut self, topic: String, payload: Vec<u8>) {
        self.unclaimed.remove(&topic);
        let raises = self.alerts.get(&topic) == Some(&true);
        self.messages.push_back(Retained { topic, payload, raises });
    }

    fn clear(&mut self, topic: String) {
        self.alerts.remove(&topic);
        self.push(topic, Vec::new());
    }

    fn beliefs(&mut self, batch: &Batch, news: News, update: &Update) {
        if self.filter.passes(news.key, update, news.report) {
            let mut payload = Vec::new();
            self.renderer.render_news(batch, news.index, &mut payload);
            self.push(self.topics.beliefs(news.key), payload);
        }
    }

    /// Publishes an alert unless the broker has it so. One with no `state` is simply not raised,
    /// which goes without saying unless the broker may have it as raised,
    /// or Home Assistant would show it as unknown.
    fn alert(&mut self, network: &Network, news: News, index: usize, state: Option<AlertLevel>) {
        let name = &network.alerts()[index].name;
        let (topic, raised) =
            (self.topics.alert(name, news.key), state.is_some_and(|alert| alert.raised));
        self.unclaimed.remove(&topic);
        let is_doubtful = self.hides_retained || self.maybe_raised.contains(&topic);
        let is_implied = state.is_none() && self.topics.discovery.is_none() && !is_doubtful;
        if self.alerts.get(&topic).map_or(is_implied, |&known| known == raised) {
            return;
        }
        let mut payload = json!({
            "seq": news.seq,
            "key": news.key,
            "name": name,
            "state": if raised { "raised" } else { "cleared" },
            "level": state.map(|alert| self.renderer.precision().round(alert.level)), });
        if let Some(alert) = state.filter(|alert| !alert.readings.is_empty()) {
            let blamed = news.report.nodes(alert.readings).iter();
            payload["readings"] = blamed.map(|&node| network[node].name.as_str()).collect();
        }
        if let Some(change) = state.and_then(|alert| alert.change) {
            let [from, to] =
                [change.from, change.to].map(|rate| self.renderer.precision().round(rate));
            (payload["from"], payload["to"]) = (from.into(), to.into());
            if change.time != 0.0 {
                payload["since"] = (change.time.round() as i64).into();
            }
        }
        if state.is_some_and(|alert| alert.expired) {
            payload["expired"] = true.into();
        }
        self.alerts.insert(topic.clone(), raised);
        self.push(topic, payload.to_string().into());
    }

    /// Announces a key's entities, and says whether that was still to be done.
    fn discover(&mut self, network: &Network, key: Option<&str>) -> bool {
        let is_wanted = self.topics.discovery.is_some() && self.entities < MAX_ENTITIES;
        if !is_wanted || self.discovered.contains_key(&key.map(Name::from)) {
            return false;
        }
        let mut wanted = entities(self.topics, network, key);
        wanted.truncate(MAX_ENTITIES - self.entities);
        self.entities += wanted.len();
        if self.entities == MAX_ENTITIES {
            warn!("Home Assistant has been told of {MAX_ENTITIES} entities, and gets no more");
        }
        self.discovered
            .insert(key.map(Name::from), wanted.iter().map(|(topic, _)| topic.clone()).collect());
        wanted.into_iter().for_each(|(topic, entity)| self.push(topic, entity.to_string().into()));
        true
    }

    fn withdraw(&mut self, network: &Network, key: Option<&str>) {
        self.filter.forget(key);
        let (topics, entities) =
            (self.topics, self.discovered.remove(&key.map(Name::from)).unwrap_or_default());
        self.entities -= entities.len();
        let alerts = network.alerts().iter().map(|alert| topics.alert(&alert.name, key));
        chain!(entities, alerts, [topics.beliefs(key)]).for_each(|topic| self.clear(topic));
    }
}
