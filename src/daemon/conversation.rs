//! One stream of lines in and replies out, over any transport.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::hub::{Delivery, Mailbox};
use super::intake::{Intake, Parcels};
use super::parcel::{Parcel, Pending};
use super::{EngineHandle, Stop, Stopped, Tally};
use crate::wire::{DEFAULT_LINE_LIMIT, Lines, Precision, Renderer, Rights};

/// How often a subscriber that has been sent nothing is checked for having gone.
const PROBE: Duration = Duration::from_secs(1);

/// How lines are read and replies are written.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub engine: EngineHandle,
    pub line_limit: usize,
    /// Each stream writes with a copy of this.
    pub renderer: Renderer,
    pub rights: Rights,
}

impl Conversation {
    pub fn new(engine: EngineHandle) -> Self {
        let renderer = Renderer::new(Precision::default());
        Self { engine, line_limit: DEFAULT_LINE_LIMIT, renderer, rights: Rights::Subscriptions }
    }

    #[cfg(feature = "page")]
    /// Applies every line of a stream whose replies nobody wants.
    pub async fn absorb(&self, input: impl AsyncRead + Unpin + Send + 'static) -> io::Result<()> {
        let intake = Intake::new(input, Lines::new(self.line_limit), watch::channel(false).1);
        self.hold(intake, &mut tokio::io::sink(), &mut Tally::default()).await.map(drop)
    }

    /// Answers every line, in order, until the input ends or the output fails. A subscriber is
    /// then sent updates until it goes or intake is stopped. Gives the input back.
    ///
    /// Each read becomes a batch at once. So a busy stream has large batches, and a lone line
    /// gets its reply without waiting for more.
    pub(super) async fn hold<R: AsyncRead + Unpin + Send + 'static>(
        &self,
        intake: Intake<R>,
        output: &mut (impl AsyncWrite + Unpin),
        tally: &mut Tally,
    ) -> io::Result<R> {
        let (pending, answers) = mpsc::unbounded_channel();
        let (used, spare) = mpsc::unbounded_channel();
        let (mailbox, mut stop) = (self.engine.hub.join(), intake.stop.clone());
        let mut reader = tokio::task::JoinSet::new();
        let parcels = Parcels::new(self.engine.clone(), mailbox.client, self.rights, spare);
        reader.spawn(intake.read(parcels, pending));

        let renderer = self.renderer.clone();
        let mut writer = Writer { engine: &self.engine, output, renderer, subscribed: false };
        let mut answers = UnboundedReceiverStream::new(answers);
        loop {
            tokio::select! {
                pending = answers.next() => {
                    let Some(pending) = pending else { break };
                    _ = used.send(writer.answer(pending, tally).await?);
                }
                delivery = mailbox.next(), if writer.subscribed => writer.deliver(delivery).await?,
            }
            if answers.as_ref().is_empty() {
                writer.output.flush().await?;
            }
        }
        let input = reader.join_next().await.expect("the reader was spawned")??;
        if writer.subscribed {
            writer.follow(&mailbox, &mut stop).await?;
        }
        Ok(input)
    }
}

struct Writer<'a, W> {
    engine: &'a EngineHandle,
    output: &'a mut W,
    renderer: Renderer,
    subscribed: bool,
}

impl<W: AsyncWrite + Unpin> Writer<'_, W> {
    /// Writes every round of a parcel's replies, and returns it for reuse.
    async fn answer(&mut self, mut pending: Pending, tally: &mut Tally) -> io::Result<Box<Parcel>> {
        loop {
            let mut parcel = pending.await.map_err(|_| Stopped)?;
            tally.add(&parcel.batch);
            self.subscribed |= parcel.batch.subscription().is_some();
            self.write_round(&mut parcel).await?;
            if parcel.batch.is_finished() {
                return Ok(parcel);
            }
            pending = self.engine.submit(parcel).await?;
        }
    }

    async fn write_round(&mut self, Parcel { batch, text, .. }: &mut Parcel) -> io::Result<()> {
        let slow = batch.is_slow_to_render();
        loop {
            text.clear();
            let mut render = || self.renderer.render(batch, text);
            if !(if slow { tokio::task::block_in_place(render) } else { render() }) {
                return Ok(());
            }
            self.output.write_all(text).await?;
        }
    }

    async fn deliver(&mut self, delivery: Delivery) -> io::Result<()> {
        self.output.write_all(&delivery.text(&mut self.renderer)).await
    }

    /// Sends updates to a subscriber that has no more to say.
    async fn follow(&mut self, mailbox: &Mailbox, stop: &mut Stop) -> io::Result<()> {
        let mut probe = tokio::time::interval(PROBE);
        loop {
            tokio::select! {
                delivery = self.engine.next_update(mailbox, stop) => match delivery {
                    Some(delivery) => self.deliver(delivery).await?,
                    None => return Ok(()),
                },
                // Writing nothing fails once the peer has gone.
                _ = probe.tick() => self.output.write(&[]).await.map(drop)?,
            }
            self.output.flush().await?;
        }
    }
}
