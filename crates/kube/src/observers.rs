//! What a replica shows of itself, and the ports that it shows it on.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::health::Health;
use crate::metrics::{self, Metrics};
use crate::serve::{listen, serve};
use crate::window::{Look, Window};
use crate::{Cluster, Error, Options, page};

#[derive(Clone)]
pub(crate) struct Observers {
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
    pub window: Window,
}

impl Observers {
    /// The driver answers the looks.
    pub fn new(cluster: &Cluster, options: &Options) -> (Self, mpsc::Receiver<Look>) {
        let (window, looks) = Window::open();
        let metrics = Arc::new(Metrics::new(cluster.registry.clone(), options));
        (Self { health: Arc::default(), metrics, window }, looks)
    }

    /// Dropping the result closes the ports, but for that of the probes.
    pub async fn open_ports(&self, cluster: &Cluster, options: &Options) -> Result<JoinSet<()>, Error> {
        let mut servers = JoinSet::new();
        let listener = listen(options.bind_address, options.health_port).await?;
        self.health.clone().serve_probes(listener).map_err(|error| Error::Task(format!("the probes: {error}")))?;
        let (listener, observers) = (listen(options.bind_address, options.metrics_port).await?, self.clone());
        servers.spawn(serve(listener, move |request| metrics::answer(observers.clone(), request)));
        // Last, so that its default port gives way to the others.
        if let Some(page) = page::open(options, cluster.server(), self.clone()).await? {
            servers.spawn(page);
        }
        Ok(servers)
    }
}
