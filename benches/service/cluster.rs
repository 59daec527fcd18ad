//! Workers beside bare NATS consumers of the same batches, and how long a failover takes.

use std::process::Command;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self, Context};
use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use rustix::process::{Pid, Signal, kill_process};

use crate::Bench;
use crate::nats::Servers;
use crate::programs::Program;
use crate::support::BINARY;

const PARTITIONS: usize = 16;
const BATCH_LINES: usize = 2000;

/// A cluster whose log is full, and which no worker has yet touched.
struct Backlog<'a> {
    bench: &'a Bench,
    jetstream: Context,
    url: String,
    name: String,
    emit: &'a str,
    batches: Vec<usize>,
}

impl Backlog<'_> {
    fn worker(&self) -> Program {
        let mut command = Command::new(BINARY);
        command.args([
            "serve",
            "--log-level=error",
            "--nats",
            &self.url,
            "--nats-name",
            &self.name,
        ]);
        Program::start(command.args(["--emit", self.emit]).arg(&self.bench.fixed)).unwrap()
    }

    async fn ask(&self, subject: &str) -> serde_json::Value {
        loop {
            let request = async_nats::Request::new().timeout(Some(Duration::from_millis(200)));
            match self
                .jetstream
                .client()
                .send_request(format!("{}.{subject}", self.name), request)
                .await
            {
                Ok(reply) => return serde_json::from_slice(&reply.payload).unwrap(),
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    async fn store(&self, subject: String, text: String) {
        self.jetstream.publish(subject, text.into()).await.unwrap().await.unwrap();
    }

    /// Has a worker set the cluster up and go, and then stores the batches.
    async fn fill(&mut self, lines: &[Vec<&str>]) {
        let mut founder = self.worker();
        self.ask("query.first").await;
        kill_process(Pid::from_child(&founder.0), Signal::TERM).unwrap();
        founder.0.wait().unwrap();
        let stores = lines.iter().enumerate().map(async |(partition, lines)| {
            for batch in lines.chunks(BATCH_LINES) {
                let subject = format!("{}.log.{partition}.batch.bench", self.name);
                self.store(subject, batch.concat()).await;
            }
            lines.len().div_ceil(BATCH_LINES)
        });
        self.batches = join_all(stores).await;
    }

    /// Waits until every batch has its replies, and returns their size and the seconds from the
    /// first to the last, which leaves out start-up.
    async fn answered(&self) -> (usize, f64) {
        let replies = self.jetstream.get_stream(format!("{}_replies", self.name)).await.unwrap();
        loop {
            let state = replies.get_info().await.unwrap().state;
            if state.messages as usize >= self.batches.iter().sum() {
                let seconds = (state.last_timestamp - state.first_timestamp).as_seconds_f64();
                return (state.bytes as usize / state.messages as usize, seconds);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Reads every batch, counts its lines, and stores `reply` bytes for it, if any.
    async fn consume(&self, reply: Option<usize>) -> f64 {
        let events = self.jetstream.get_stream(format!("{}_events", self.name)).await.unwrap();
        let consumers = (0..PARTITIONS).map(|partition| {
            events.create_consumer(pull::Config {
                filter_subject: format!("{}.log.{partition}.>", self.name),
                ack_policy: AckPolicy::None,
                memory_storage: true,
                num_replicas: 1,
                ..Default::default()
            })
        });
        let consumers = try_join_all(consumers).await.unwrap();
        // A new consumer takes a moment to be known to every server.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (reply, start) = (reply.map(|bytes| "x".repeat(bytes)), Instant::now());
        let partitions = consumers.iter().zip(&self.batches).enumerate();
        let partitions = partitions.map(async |(partition, (consumer, &batches))| {
            let mut messages = consumer
                .stream()
                .max_messages_per_batch(32)
                .messages()
                .await
                .unwrap()
                .take(batches);
            while let Some(message) = messages.next().await {
                std::hint::black_box(memchr::memchr_iter(b'\n', &message.unwrap().payload).count());
                if let Some(reply) = &reply {
                    let subject = format!("{}.replies.{partition}.bare", self.name);
                    self.store(subject, reply.clone()).await;
                }
            }
        });
        join_all(partitions).await;
        start.elapsed().as_secs_f64()
    }
}

impl Bench {
    #[tokio::main]
    pub async fn cluster(&self) {
        let (text, mut lines) =
            (std::fs::read_to_string(self.keyed(10_000)).unwrap(), vec![Vec::new(); PARTITIONS]);
        for line in text.split_inclusive('\n') {
            lines[partition(line.split('"').nth(3).unwrap(), PARTITIONS)].push(line);
        }
        println!(
            "millions of events a second:  each worker  all  bare, same output  bare, reading only"
        );
        for (servers, workers, emit) in
            [(1, 1, "all"), (3, 1, "all"), (3, 1, "alerts"), (3, 3, "all")]
        {
            let nats = Servers::start(servers);
            let jetstream = jetstream::new(
                async_nats::connect(format!("127.0.0.1:{}", nats.ports[0])).await.unwrap(),
            );
            let mut backlog = Backlog {
                bench: self,
                jetstream,
                url: nats.url(),
                name: "bench".into(),
                emit,
                batches: Vec::new(),
            };
            backlog.fill(&lines).await;
            let mut running = Vec::from_iter((0..workers).map(|_| backlog.worker()));
            let (reply, ours) = backlog.answered().await;
            let [ours, relay, bare] =
                [ours, backlog.consume(Some(reply)).await, backlog.consume(None).await]
                    .map(|seconds| Self::EVENTS as f64 / seconds / 1e6);
            let each = ours / workers as f64;
            println!(
                "{servers} servers, {workers} workers, {emit:6}{each:13.2}{ours:6.2}{relay:18.2}{bare:20.2}"
            );
            if workers > 1 {
                drop(running.pop());
                let start = Instant::now();
                for key in 0..100 {
                    backlog.ask(&format!("query.pump-{key:07}")).await;
                }
                println!("every partition answers again {:.1?} after a kill", start.elapsed());
            }
        }
    }
}

/// What the server's `partition` function gives for a token: 32-bit FNV-1a, modulo the count.
fn partition(token: &str, partitions: usize) -> usize {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    (token.bytes().fold(0x811c_9dc5, step) % partitions as u32) as usize
}
