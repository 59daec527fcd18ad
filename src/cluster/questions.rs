//! Requests that any worker takes, and passes to the owner of their key.

use std::sync::Arc;

use async_nats::{Message, StatusCode};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::Link;
use super::names::partition;
use super::owner::View;
use super::retry::{ANSWER_TIMEOUT, TIMEOUT};
use crate::input::MAX_KEY_BYTES;
use crate::text::quoted;
use crate::wire::Renderer;

/// How many questions may wait at once.
const AT_ONCE: usize = 1024;

/// Subscribes, and returns the work of answering.
pub(super) async fn listen(
    link: Arc<Link>,
    view: watch::Receiver<View>,
) -> anyhow::Result<impl Future<Output = ()>> {
    let mut subscriptions = Vec::new();
    for subject in ["query.>", "stats", "events.*.>"] {
        subscriptions.push(
            link.client.queue_subscribe(link.names.subject(subject), "workers".into()).await?,
        );
    }
    link.client.flush().await?;
    let requests = futures_util::stream::select_all(subscriptions);
    Ok(requests.for_each_concurrent(AT_ONCE, move |request| {
        let (link, view) = (link.clone(), view.clone());
        async move {
            let reply = answer(&link, &view, &request).await;
            if let Some(inbox) = request.reply {
                _ = link.client.publish(inbox, reply.into()).await;
            }
        }
    }))
}

async fn answer(link: &Link, view: &watch::Receiver<View>, request: &Message) -> Vec<u8> {
    let Some(token) = request.subject.splitn(3, '.').nth(2) else { return stats(&view.borrow()) };
    if token.contains(['.', '*', '>']) || token.len() > 3 * MAX_KEY_BYTES {
        let subject = quoted(&request.subject);
        let cause = format!("{subject} does not end in one key; write a dot in a key as %2E");
        warn!("refused a message: {cause}");
        // The number makes it an error that a JetStream client understands too.
        return json!({"error": {"code": 400, "err_code": 10003, "description": cause}})
            .to_string()
            .into();
    }
    let subject =
        link.names.subject(format!("owner.{}.{token}", partition(token, link.config.partitions)));
    let unavailable =
        || Renderer::refusal("unavailable", "no worker answers for this key yet; ask again");
    forward(link, subject, request).await.unwrap_or_else(unavailable)
}

/// Passes a request on, again and again under one inbox. So the owner can tell that it has it
/// already, and says by an empty message that it is still at work.
async fn forward(link: &Link, subject: String, request: &Message) -> Option<Vec<u8>> {
    let inbox = link.client.new_inbox();
    let (mut replies, mut heard) =
        (link.client.subscribe(inbox.clone()).await.ok()?, Instant::now());
    while heard.elapsed() < ANSWER_TIMEOUT {
        link.client
            .publish_with_reply(subject.clone(), inbox.clone(), request.payload.clone())
            .await
            .ok()?;
        let mut again = Instant::now() + TIMEOUT;
        while let Ok(reply) = timeout_at(again, replies.next()).await {
            match reply? {
                Message { status: Some(StatusCode::NO_RESPONDERS), .. } => {
                    again = Instant::now() + ANSWER_TIMEOUT / 100
                }
                reply if reply.payload.is_empty() => heard = Instant::now(),
                reply => return Some(reply.payload.into()),
            }
        }
    }
    None
}

fn stats(View { records, end }: &View) -> Vec<u8> {
    let partitions = records.iter().map(|record| {
        json!({"owner": record.owner, "keys": record.keys, "lag": end.saturating_sub(record.answered)})
    });
    let stats = json!({
        "events": records.iter().map(|record| record.events).sum::<u64>(),
        "keys": records.iter().map(|record| record.keys).sum::<usize>(),
        "partitions": Value::from_iter(partitions),
    });
    format!("{stats}\n").into()
}
