//! Joining a cluster as a worker: setting it up if it is new, and changing its model if it is stopped.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::carry_over::{carry_over, is_stopped, unless_outdated};
use super::link::CONFIG_KEY;
use super::retry::{TIMEOUT, retry_at_start};
use super::stores::{Stores, WORKER_TTL};
use super::{Access, ClusterConfig, Link};
use crate::store::Model;

/// The cluster that a worker was started for.
pub struct JoinRequest<'a> {
    pub config: ClusterConfig,
    pub model: &'a Model,
    /// These two are for a new cluster.
    pub partitions: Option<usize>,
    pub replicas: Option<usize>,
}

impl Access {
    pub async fn join(self, servers: &str, request: JoinRequest<'_>) -> Result<Link> {
        let (jetstream, names) = (&self.connect(servers).await?, &self.nats_name);
        let stores = Stores::new(jetstream, names, request.replicas).await?;
        let records = stores.bucket("partitions", Duration::ZERO).await?;
        let mut wanted = request.config;
        wanted.partitions = request.partitions.unwrap_or(wanted.partitions);

        // Only the first worker's write succeeds, and every worker then reads that one.
        let text = serde_json::to_vec(&wanted)?;
        let agreed = retry_at_start("agree on the model", async || {
            _ = records.update(CONFIG_KEY, text.clone().into(), 0).await;
            records.get(CONFIG_KEY).await?.context("no answer yet")
        });
        let count = ClusterConfig::read(&agreed.await?)?.partitions;
        ensure!(
            request.partitions.is_none_or(|given| given == count),
            "the cluster has {count} partitions, which cannot change"
        );
        wanted.partitions = count;

        stores.bucket("workers", WORKER_TTL).await?;
        stores.events(count).await?;
        stores.replies().await?;
        let (objects, model) = (stores.objects().await?, serde_json::to_vec(&request.model.spec)?);
        let store_model = async || match objects.info(&wanted.model).await {
            Ok(_) => Ok(()),
            Err(_) => objects.put(wanted.model.as_str(), &mut &model[..]).await.map(drop),
        };

        let mut outdated = 0;
        loop {
            let link = Link::attach(names.clone(), jetstream.clone()).await?;
            // A server that is behind can still give the config that has just been replaced.
            if link.revision <= outdated {
                tokio::time::sleep(TIMEOUT / 8).await;
                continue;
            }
            let Err(difference) = link.config.admit(&wanted) else {
                return retry_at_start("store the model", store_model).await.map(|()| link);
            };
            let change = async {
                if !unless_outdated(&link, is_stopped(&link)).await? {
                    bail!(
                        "{difference}; give this worker the same, or stop every worker first to change it"
                    );
                }
                retry_at_start("store the model", store_model).await?;
                carry_over(&link, wanted.clone(), request.model).await
            };
            // Workers that start together each try, and the first to finish has done it for all.
            if let Err(error) = change.await
                && !link.is_outdated().await?
            {
                return Err(error);
            }
            outdated = link.revision;
        }
    }
}
