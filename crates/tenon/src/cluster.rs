//! The option that names a live cluster.

use std::io::Write;
use std::path::PathBuf;

use tenon_kube::Cluster;
use tokio::runtime;

use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The cluster to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl ClusterArgs {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some()
    }

    pub async fn connect(&self) -> Result<Cluster, tenon_kube::Error> {
        Cluster::connect(self.kubeconfig.as_deref()).await
    }

    /// Writes a snapshot, and warns of the kinds that it lacks.
    pub fn snapshot(&self, out: &mut impl Write) -> Result<(), Failure> {
        let denied = block_on(async { Ok(tenon_kube::snapshot(&self.connect().await?, out).await?) })?;
        for resource in denied {
            output::warn(&format!("not permitted to list {resource}; going on without them"));
        }
        Ok(())
    }
}

/// Runs `work` on this thread, and what it spawns on one other. That only waits for the network and decodes, and a
/// second would cost more in hand-overs than it saves.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Failed(format!("cannot start threads: {error}")))?;
    let outcome = runtime.block_on(work);
    // A plan that is still being worked out must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

impl From<tenon_kube::Error> for Failure {
    fn from(error: tenon_kube::Error) -> Self {
        Self::Failed(format!("{error}\nhelp: {}", error.remedy()))
    }
}
