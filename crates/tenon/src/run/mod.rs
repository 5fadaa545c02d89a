//! `tenon run`.

mod flags;
mod gates;
mod logging;
mod shadow;
mod simulated;

use std::hash::{BuildHasher, RandomState};

pub use flags::{Args, with_double_dashes};
use tenon_api::{InputError, embedded_catalog, read_catalog};
use tenon_control::{Control, Settings};
use tenon_kube::{CloudLink, Cluster, Election, InstanceGroups, Options, PageOptions, RateLimit, Resource};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

pub use gates::FeatureGates;

use crate::cluster::block_on;
use crate::failure::Failure;
use flags::{LogLevel, Provider};

pub fn run(args: &Args) -> Result<(), Failure> {
    start_logging(args)?;
    for (setting, reason) in args.without_effect() {
        tracing::warn!(setting, reason, "this setting has no effect");
    }
    if args.shadow {
        shadow::check(args)?;
    } else if args.guesses_lease_namespace() {
        tracing::warn!(
            "the Lease goes into the kubeconfig's namespace; if Karpenter or another Tenon runs, name theirs with \
             --leader-election-namespace, or both will buy nodes"
        );
    }
    #[cfg(feature = "azure")]
    if args.azure.kaito_only && !matches!(args.provider, Provider::Azure) {
        return Err(
            InputError::new("--kaito-only is for the Azure provider", "drop it, or pass --provider azure").into()
        );
    }
    match args.provider {
        Provider::Simulated => {
            let catalog =
                args.instance_types_file_path.as_deref().map_or_else(|| Ok(embedded_catalog()), read_catalog)?;
            let (cloud, events) = simulated::prepare(catalog, args.scenario.as_ref())?;
            let class = Resource::KWOK_NODE_CLASS;
            let settings = Settings { kaito_any_class: true, ..settings(args, class) };
            if args.shadow {
                return block_on(serve(args, class, settings, |_, link| simulated::show_catalog(cloud, link)));
            }
            block_on(serve(args, class, settings, |_, link| simulated::serve(cloud, events, link)))
        }
        #[cfg(feature = "aws")]
        Provider::Aws => block_on(serve_aws(args)),
        #[cfg(feature = "azure")]
        Provider::Azure => block_on(serve_azure(args)),
    }
}

#[cfg(feature = "aws")]
async fn serve_aws(args: &Args) -> Result<(), Failure> {
    refuse_simulation(args)?;
    let own = args.aws.settings(&args.cloud, args.feature_gates.gates.reserved_capacity)?;
    let (client, class) = (crate::aws::connect(None).await?, Resource::EC2_NODE_CLASS);
    let client = if args.shadow { client.read_only() } else { client };
    let settings = Settings { repair_policies: tenon_aws::repair_policies(), ..settings(args, class) };
    serve(args, class, settings, |cluster, link| tenon_aws::serve(client, cluster, own, link)).await
}

#[cfg(feature = "azure")]
async fn serve_azure(args: &Args) -> Result<(), Failure> {
    refuse_simulation(args)?;
    let (own, class) = (args.azure.settings(&args.cloud)?, Resource::AKS_NODE_CLASS);
    let (client, aks) = args.azure.connect(&own, args.shadow).await?;
    // A shadow terminates nothing, and it is the other's nodes that it is there to weigh.
    let launch_mark = (!args.shadow).then_some(tenon_azure::RESOURCE_ANNOTATION);
    let settings = Settings { kaito_only: own.kaito_only, launch_mark, ..settings(args, class) };
    serve(args, class, settings, |cluster, link| tenon_azure::serve(client, aks, cluster, own, link)).await
}

#[cfg(any(feature = "aws", feature = "azure"))]
fn refuse_simulation(args: &Args) -> Result<(), Failure> {
    if args.fake_kubelet || args.instance_types_file_path.is_some() || args.scenario.is_some() {
        let problem = "--fake-kubelet, --instance-types-file-path and --scenario are for the simulated provider";
        return Err(InputError::new(problem, "drop them, or pass --provider simulated").into());
    }
    Ok(())
}

/// `class` is the node class that `provider` serves.
async fn serve<F: Future<Output = ()> + Send + 'static>(
    args: &Args,
    class: Resource,
    settings: Settings,
    provider: impl FnOnce(Cluster, CloudLink) -> F,
) -> Result<(), Failure> {
    let cluster = args.cluster.connect().await?;
    let cluster = if args.shadow { cluster.read_only() } else { cluster };
    let lease = if settings.kaito_only { tenon_kube::KAITO_ONLY_LEASE } else { "karpenter-leader-election" };
    let (control, options) = (Control::new(settings), options(args, class, lease, &cluster));
    Ok(tenon_kube::run(cluster.clone(), control, options, |link| provider(cluster, link), termination()?).await?)
}

fn settings(args: &Args, class: Resource) -> Settings {
    Settings {
        shadow: args.shadow,
        batch_idle: args.batch_idle_duration,
        batch_max: args.batch_max_duration,
        placement: args.planning.placement(),
        planner: args.planning.options(),
        default_spread: args.planning.default_spread(),
        gates: args.feature_gates.gates,
        observes_state: !args.disable_cluster_state_observability,
        // A restart must not repeat the names that it gave before.
        seed: RandomState::new().hash_one(std::process::id()),
        ..Settings::new(class.group(), class.kind())
    }
}

fn options(args: &Args, class: Resource, default_lease: &str, cluster: &Cluster) -> Options {
    let election = Election {
        namespace: args.leader_election_namespace.clone().unwrap_or_else(|| cluster.namespace().to_owned()),
        name: args.leader_election_name.clone().unwrap_or_else(|| default_lease.into()),
    };
    Options {
        class,
        rate_limit: RateLimit { per_second: args.kube_client_qps.get(), burst: args.kube_client_burst.get() },
        election: (!args.disable_leader_election && !args.shadow).then_some(election),
        warm_standby: !args.disable_controller_warmup,
        bind_address: args.bind_address,
        health_port: args.health_probe_port,
        metrics_port: args.metrics_port,
        page: (!args.disable_page).then_some(PageOptions {
            address: args.page_address,
            port: args.page_port,
            html: tenon_report::live_html,
            asset: tenon_report::live_asset,
        }),
        fake_kubelet: args.fake_kubelet,
        instance_groups: args
            .instance_groups
            .then(|| InstanceGroups { namespace: args.instance_groups_namespace.clone() }),
    }
}

fn start_logging(args: &Args) -> Result<(), InputError> {
    let open = |path: &String| {
        let remedy = "give --log-output-paths stdout, stderr or a file that can be written";
        logging::open(path).map_err(|error| InputError::new(format!("cannot log to {path:?}: {error}"), remedy))
    };
    let level = match args.log_level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Error => Level::ERROR,
    };
    logging::start(level, args.log_output_paths.iter().map(open).collect::<Result<_, _>>()?);
    Ok(())
}

/// Completes on SIGTERM or SIGINT.
pub fn termination() -> Result<impl Future<Output = ()>, Failure> {
    let listen = |kind| signal(kind).map_err(|error| Failure::Failed(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
