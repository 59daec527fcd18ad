//! `/metrics`, in Prometheus's text format.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use itertools::{Itertools, izip};
use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

use super::refusal::Refusal;
use super::shared::{Context, Shared};
use crate::daemon::meters::HISTOGRAMS;
use crate::daemon::{Figures, Health};
use crate::engine::Among;
use crate::network::SECOND;
use crate::wire::News;

const VALID: &str = "the names are valid, and each is used once";

/// The metrics of one scrape, and the partition that the next ones are about, if any.
#[derive(Clone, Default)]
struct Scrape(Registry, Option<usize>);

impl Scrape {
    fn add<C: Collector + Clone + 'static>(&self, family: prometheus::Result<C>) -> C {
        let family = family.expect(VALID);
        self.0.register(Box::new(family.clone())).expect(VALID);
        family
    }

    fn options(&self, name: &str, help: &str) -> Opts {
        let partition = self.1.map(|partition| ("partition".into(), partition.to_string()));
        Opts::new(name, help).namespace("beliefd").const_labels(partition.into_iter().collect())
    }

    fn ready(&self, health: &Health) {
        self.gauge("ready", health.obstacles.is_empty().into(), "0 while /readyz answers 503.");
    }

    fn response(&self) -> Response {
        let text = TextEncoder.encode_to_string(&self.0.gather()).expect(VALID);
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
    }

    fn counters(&self, name: &str, labels: &[&str], help: &str) -> CounterVec {
        self.add(CounterVec::new(self.options(name, help), labels))
    }

    fn gauges(&self, name: &str, labels: &[&str], help: &str) -> GaugeVec {
        self.add(GaugeVec::new(self.options(name, help), labels))
    }

    fn counter(&self, name: &str, value: u64, help: &str) {
        self.counters(name, &[], help).with_label_values::<&str>(&[]).inc_by(value as f64);
    }

    fn gauge(&self, name: &str, value: usize, help: &str) {
        self.gauges(name, &[], help).with_label_values::<&str>(&[]).set(value as f64);
    }

    fn totals(&self, figures: &Figures) {
        let rejected = self.counters("rejected_total", &["code"], "Lines that were rejected.");
        for (code, &lines) in &figures.rejected {
            rejected.with_label_values(&[code.as_str()]).inc_by(lines as f64);
        }
        self.counter("skipped_total", figures.skipped, "Lines that the model has no interest in.");
        let stats = figures.stats;
        self.counter("events_total", stats.events, "Accepted events, over the life of the state.");
        self.counter("messages_total", stats.messages, "Lambda and pi messages computed.");
        self.counter("late_events_total", stats.late_events, "Late events since start-up.");
        self.gauge("late_keys", stats.late_keys, "Keys whose last five events were all late.");
        self.gauge("pending_keys", stats.pending_keys, "Keys with a deferred replay.");
        self.gauge("keys", stats.keys, "Keys that are held.");
        self.gauge(
            "history_bytes",
            stats.history_bytes,
            "The memory that the keys' histories take.",
        );
        let reach =
            stats.history_span.map_or(0, |(oldest, newest)| newest.saturating_sub(oldest) / SECOND);
        self.gauge(
            "history_seconds",
            reach as usize,
            "How far back from the newest event they reach.",
        );
        let active = self.gauges("active_alerts", &["alert"], "Keys for which an alert is raised.");
        for (alert, keys) in &figures.alerts {
            active.with_label_values(&[alert]).set(*keys as f64);
        }
        if let Some((queued, dropped)) = figures.webhook {
            self.gauge("webhook_queued", queued, "Changes of alerts that wait for the webhook.");
            self.counter("webhook_dropped_total", dropped, "Changes that were given up.");
        }
        let labels = self.counters("labels_total", &["node"], "Labels that were scored.");
        let sums = self.counters("log_loss_total", &["node"], "The sum of -ln P(label).");
        let means =
            self.gauges("mean_log_loss", &["node"], "The mean of -ln P(label) since start-up.");
        for (node, loss) in &figures.losses.0 {
            labels.with_label_values(&[node]).inc_by(loss.labels as f64);
            sums.with_label_values(&[node]).inc_by(loss.total.max(0.0));
            means.with_label_values(&[node]).set(loss.total / loss.labels as f64);
        }
    }

    /// The beliefs of the first keys, each whole, for as long as they fit.
    async fn beliefs(&self, shared: &Shared) -> Result<(), Refusal> {
        let gauges = self.gauges("belief", &["key", "node", "state"], "The belief in a state.");
        let mut survey = shared.conversation.engine.survey(Among::All, None);
        let (mut room, mut is_cut) = (shared.settings.belief_gauges, false);
        while !is_cut && let Some(batch) = survey.next().await? {
            for (news, update) in batch.news().filter_map(|news| Some((news, news.update?))) {
                let beliefs = || news.report.beliefs(update.beliefs);
                let series: usize = beliefs().map(|(_, belief)| belief.len()).sum();
                is_cut = series > room;
                if is_cut {
                    break;
                }
                room -= series;
                for (node, belief) in beliefs().map(|(id, belief)| (&batch.network()[id], belief)) {
                    for (state, &value) in node.domain.states().iter().zip(belief) {
                        gauges
                            .with_label_values(&[news.key.unwrap_or(""), &node.name, state])
                            .set(value);
                    }
                }
            }
        }
        self.gauge("beliefs_truncated", is_cut.into(), "1 if --metrics-beliefs left keys out.");
        Ok(())
    }

    /// The same for the watched nodes' learned rates, each with the ends of its interval.
    async fn rates(&self, shared: &Shared) -> Result<(), Refusal> {
        let gauges = [
            ("rate", "A learned rate."),
            ("rate_low", "The low end of its central 95%."),
            ("rate_high", "The high end."),
        ]
        .map(|(name, help)| self.gauges(name, &["key", "node", "given", "state"], help));
        let mut survey = shared.conversation.engine.survey(Among::All, None).with(true, None);
        let mut room = Some(shared.settings.rate_gauges);
        while room.is_some()
            && let Some(batch) = survey.next().await?
        {
            let network = batch.network();
            let mut add = |news: News| {
                let rows = || {
                    news.update
                        .into_iter()
                        .flat_map(|update| news.report.estimates(update.estimates, network))
                };
                room = room?.checked_sub(rows().map(|(node, ..)| network[node].width()).sum());
                for (node, row, posterior) in room.map(|_| rows())? {
                    let given = network
                        .given(node, row)
                        .map(|(parent, state)| {
                            format!(
                                "{}={}",
                                network[parent].name,
                                network[parent].domain.states()[state]
                            )
                        })
                        .join(",");
                    for (state, mean, [low, high]) in izip!(
                        network[node].domain.states(),
                        posterior.mean(),
                        posterior.intervals()
                    ) {
                        let labels = [news.key.unwrap_or(""), &network[node].name, &given, state];
                        gauges
                            .iter()
                            .zip([mean, low, high])
                            .for_each(|(gauge, value)| gauge.with_label_values(&labels).set(value));
                    }
                }
                Some(())
            };
            tokio::task::block_in_place(|| batch.news().try_for_each(&mut add));
        }
        self.gauge("rates_truncated", room.is_none().into(), "1 if --metrics-rates left keys out.");
        Ok(())
    }
}

pub(super) async fn metrics(State(shared): Context) -> Result<Response, Refusal> {
    let (scrape, engine) = (Scrape::default(), &shared.conversation.engine);
    scrape.gauge("queue_depth", engine.queue_depth(), "Batches with the engine or the store.");
    scrape.gauge(
        "buffered_bytes",
        engine.budget.leased(),
        "What clients hold of the buffers' budget.",
    );
    scrape.ready(&shared.health.borrow());
    scrape.counter(
        "unpublished_total",
        shared.health.borrow().unpublished,
        "Messages that the MQTT broker refused.",
    );
    scrape.totals(&engine.visit(|service| Figures::of(&service.dispatcher)).await?);
    HISTOGRAMS.iter().for_each(|histogram| _ = scrape.add(Ok(histogram.clone())));
    if shared.settings.belief_gauges > 0 {
        scrape.beliefs(&shared).await?;
    }
    if shared.settings.rate_gauges > 0 {
        scrape.rates(&shared).await?;
    }
    Ok(scrape.response())
}

/// A worker's metrics, by the partitions that it holds.
#[cfg(feature = "nats")]
pub(super) fn of_worker(health: &Health) -> Response {
    let scrape = Scrape::default();
    scrape.ready(health);
    scrape.gauge("partitions", health.partitions.len(), "Partitions that this worker holds.");
    for (&partition, (figures, lag)) in &health.partitions {
        let scrape = Scrape(scrape.0.clone(), Some(partition));
        scrape.totals(figures);
        scrape.gauge(
            "lag",
            *lag as usize,
            "Messages from where it is to the end of the whole log.",
        );
    }
    scrape.response()
}
