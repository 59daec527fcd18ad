//! A pass over all keys that takes the engine for only a slice at a time.

use std::sync::Arc;

use super::{EngineHandle, Stopped};
use crate::engine::{self, Among};
use crate::text::Name;
use crate::wire::Batch;

#[derive(Debug)]
pub struct Survey {
    engine: EngineHandle,
    wanted: engine::Survey,
    cursor: Option<u32>,
}

impl EngineHandle {
    /// Starts to list keys, with their raised alerts and their beliefs in `nodes`, or else in the
    /// watched ones.
    pub fn survey(&self, among: Among, nodes: Option<Arc<[Name]>>) -> Survey {
        Survey {
            engine: self.clone(),
            wanted: engine::Survey { among, nodes, estimates: false, surprise: None },
            cursor: Some(0),
        }
    }
}

impl Survey {
    /// Makes it list those nodes' learning rows too, or the recent surprise that an alert goes by.
    #[cfg(feature = "http")]
    pub fn with(mut self, estimates: bool, surprise: Option<usize>) -> Self {
        (self.wanted.estimates, self.wanted.surprise) = (estimates, surprise);
        self
    }

    /// The next slice, whose keys are its [`news`](Batch::news).
    pub async fn next(&mut self) -> Result<Option<Batch>, Stopped> {
        let Some(cursor) = self.cursor else { return Ok(None) };
        let wanted = self.wanted.clone();
        let batch;
        let slice = self.engine.visit(move |service| service.survey(&wanted, cursor));
        (batch, self.cursor) = slice.await?;
        Ok(Some(batch))
    }
}
