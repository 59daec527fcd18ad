//! A cluster under test, and a plain NATS client that knows only what the docs say.

use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, stream};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio_stream::StreamExt;

use crate::nats::Servers;
use crate::support::programs::eventually;
use crate::support::server::Server;
use crate::support::{Folder, command};

pub const COIN: &str = "nodes.coin.states = ['heads', 'tails']";
pub const HEADS: &str = r#"{"coin":"heads"}"#;
pub const FEW: [&str; 2] = ["--nats-partitions", "2"];

pub struct Fleet {
    pub servers: Servers,
    pub model: String,
    pub folder: Folder,
    jetstream: jetstream::Context,
    runtime: Runtime,
}

/// A message of the output stream.
#[derive(Debug)]
pub struct Output {
    pub kind: String,
    pub id: String,
    pub lines: Vec<Value>,
}

impl Fleet {
    pub fn new(servers: usize, model: &str) -> Self {
        Self::on(Servers::start(servers), model)
    }

    pub fn on(servers: Servers, model: &str) -> Self {
        let (folder, runtime) = (Folder::new(), Runtime::new().unwrap());
        let urls = servers.url();
        let options = async_nats::ConnectOptions::new()
            .request_timeout(Some(std::time::Duration::from_secs(2)));
        let connect = async {
            jetstream::new(options.connect(Vec::from_iter(urls.split(','))).await.unwrap())
        };
        Self {
            model: folder.file("model.toml", model),
            jetstream: runtime.block_on(connect),
            servers,
            folder,
            runtime,
        }
    }

    pub fn worker(&self, options: &[&str]) -> Server {
        let usual = ["serve", &self.model, "--nats", &self.servers.url()];
        Server::awaiting(&mut command(&[&usual, options].concat()), "joined as the worker ")
    }

    /// Tries until NATS answers, as it will once it has a leader.
    fn until<T, E>(&self, what: &str, attempt: impl AsyncFn() -> Result<T, E>) -> T {
        eventually(what, || self.runtime.block_on(attempt()).ok())
    }

    pub fn publish(&self, token: &str, id: &str, text: &str) {
        let message = PublishMessage::build().message_id(id).payload(text.to_owned().into());
        self.until("an event is stored", async || {
            let subject = format!("beliefd.events.{token}");
            let stored = self.jetstream.send_publish(subject, message.clone()).await?.await?;
            anyhow::ensure!(stored.sequence > 0, "an earlier try is still on its way");
            Ok(())
        });
    }

    pub fn request(&self, subject: &str, text: &str) -> Value {
        let client = self.jetstream.client();
        let reply = self.until(subject, async || {
            client.request(format!("beliefd.{subject}"), text.to_owned().into()).await
        });
        serde_json::from_slice(&reply.payload).unwrap()
    }

    /// One request, for as long as it takes.
    pub fn request_once(&self, subject: &str, text: &str) -> String {
        let request = async_nats::Request::new().payload(text.to_owned().into()).timeout(None);
        let client = self.jetstream.client();
        let reply =
            self.runtime.block_on(client.send_request(format!("beliefd.{subject}"), request));
        String::from_utf8(reply.unwrap().payload.into()).unwrap()
    }

    /// What the coin of a key has counted, with its prior.
    pub fn heads(&self, key: &str) -> Value {
        self.request(&format!("query.{key}"), "")["estimates"][0]["counts"]["heads"].clone()
    }

    pub fn record(&self, name: &str) -> Value {
        self.until("a record is there", async || {
            let records = self.jetstream.get_key_value("beliefd_partitions").await?;
            anyhow::Ok(serde_json::from_slice(&records.get(name).await?.unwrap_or_default())?)
        })
    }

    pub fn object(&self, name: &str) -> Vec<u8> {
        self.until("an object is there", async || {
            let (objects, mut bytes) =
                (self.jetstream.get_object_store("beliefd_snapshots").await?, Vec::new());
            tokio::io::copy(&mut objects.get(name).await?, &mut bytes).await?;
            anyhow::Ok(bytes)
        })
    }

    /// How many partitions each worker holds, in falling order.
    pub fn shares(&self) -> Vec<usize> {
        let stats = self.request("stats", "");
        let mut owners = Vec::from_iter(
            stats["partitions"].as_array().unwrap().iter().flat_map(|p| p["owner"].as_str()),
        );
        owners.sort_unstable();
        let mut shares = Vec::from_iter(owners.chunk_by(PartialEq::eq).map(<[_]>::len));
        shares.sort_unstable_by(|a, b| b.cmp(a));
        shares
    }

    pub fn stream(&self, role: &str) -> stream::Stream {
        self.until("a stream is there", async || {
            self.jetstream.get_stream(format!("beliefd_{role}")).await
        })
    }

    pub fn edit_stream(&self, role: &str, edit: impl FnOnce(&mut stream::Config)) {
        let mut config = self.stream(role).cached_info().config.clone();
        edit(&mut config);
        self.runtime.block_on(self.jetstream.update_stream(config)).unwrap();
    }

    pub fn put_record(&self, name: &str, record: &Value) {
        self.until("a record is stored", async || {
            let records = self.jetstream.get_key_value("beliefd_partitions").await?;
            anyhow::Ok(records.put(name, record.to_string().into()).await?)
        });
    }

    pub fn put_object(&self, name: &str, bytes: &[u8]) {
        self.until("an object is stored", async || {
            let objects = self.jetstream.get_object_store("beliefd_snapshots").await?;
            anyhow::Ok(objects.put(name, &mut &*bytes).await?)
        });
    }

    /// The whole output stream.
    pub fn outputs(&self) -> Vec<Output> {
        let stream = self.stream("replies");
        let count = stream.cached_info().state.messages as usize;
        let messages = self.until("the replies are read", async || {
            let consumer = stream.create_consumer(pull::OrderedConfig::default()).await?;
            anyhow::Ok(consumer.messages().await?.take(count).collect::<Result<Vec<_>, _>>().await?)
        });
        let output = |message: &jetstream::Message| Output {
            kind: message.subject.split('.').nth(1).unwrap().into(),
            id: message
                .headers
                .as_ref()
                .unwrap()
                .get("Beliefd-Id")
                .map_or("", |id| id.as_str())
                .into(),
            lines: serde_json::Deserializer::from_slice(&message.payload)
                .into_iter()
                .map(Result::unwrap)
                .collect(),
        };
        messages.iter().map(output).collect()
    }
}
