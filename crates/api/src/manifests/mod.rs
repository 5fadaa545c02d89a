//! Reads what `-f` names into one cluster, as if it had all been applied.

mod admission;
mod conversion;
mod implied;
mod kinds;
mod reader;
mod replicas;
mod sources;
mod storage;
mod timeline;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenon_model::{Catalog, ConditionStatus, Pod, Scenario, Snapshot, Workload};

use crate::catalog::default_pool;
use crate::document::{self, Value};
use crate::error::Result;
pub use conversion::{Convert, read_objects};
use reader::Reader;
pub(crate) use timeline::deletion;

/// The objects in a set of files. A later object replaces an earlier one of the same kind and name.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    /// Its pods are those written out as Pods. One whose node the files lack is unbound here.
    pub cluster: Snapshot,
    /// Without those that another of them owns, such as a Deployment's ReplicaSets.
    pub workloads: Vec<Workload>,
    /// What happens later on. It is read only on request.
    pub scenario: Scenario,
    /// What was assumed or left out. The user must be told.
    pub warnings: Vec<String>,
}

/// An object of a kind that [`Manifests`] has no use for.
#[derive(Clone, Copy, Debug)]
pub struct Foreign<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub object: Value<'a>,
}

/// What to read, and how.
#[derive(Default)]
pub struct Reading<'a> {
    /// Of a cluster, to which the sources are then applied.
    pub snapshot: Option<Vec<u8>>,
    pub sources: &'a [PathBuf],
    pub reads_scenario: bool,
    pub trace: Option<&'a Path>,
    pub converter: Option<&'a mut dyn Convert>,
}

impl Manifests {
    /// Reads files, folders and, for `-`, standard input.
    pub fn read(sources: &[PathBuf]) -> Result<Self> {
        Self::read_with(sources, |_| Ok(false))
    }

    /// Like [`Manifests::read`], but offers every other kind to `other`, which says whether it took the object.
    /// Its errors gain the file and the object's name.
    pub fn read_with(sources: &[PathBuf], other: impl FnMut(Foreign<'_>) -> Result<bool>) -> Result<Self> {
        Self::read_from(Reading { sources, ..Reading::default() }, other)
    }

    /// Like [`Manifests::read_with`], for a simulation: it also reads a Scenario among the manifests, and a trace.
    pub fn read_timed(
        snapshot: Option<Vec<u8>>,
        sources: &[PathBuf],
        trace: Option<&Path>,
        other: impl FnMut(Foreign<'_>) -> Result<bool>,
    ) -> Result<Self> {
        Self::read_from(Reading { snapshot, sources, reads_scenario: true, trace, converter: None }, other)
    }

    /// Like [`Manifests::read_with`], with every choice open.
    pub fn read_from(reading: Reading<'_>, mut other: impl FnMut(Foreign<'_>) -> Result<bool>) -> Result<Self> {
        let mut reader = Reader::new(&mut other);
        reader.reads_scenario = reading.reads_scenario;
        reader.converter = reading.converter.map(|converter| converter as _);
        let mut reader = Self::gather(reader, reading.snapshot, reading.sources)?;
        let warnings = reader.add_converted()?;
        reading.trace.map_or(Ok(()), |path| reader.add_trace(path))?;
        let mut manifests = reader.finish()?;
        manifests.warnings.extend(warnings);
        Ok(manifests)
    }

    fn gather<'o>(mut reader: Reader<'o>, snapshot: Option<Vec<u8>>, sources: &[PathBuf]) -> Result<Reader<'o>> {
        if let Some(text) = snapshot {
            document::read("the cluster's snapshot", &*text, &mut |object, list| reader.add(object, list, None))?;
        }
        for source in sources::expand(sources)? {
            let stray_in = source.in_folder.then_some(source.path.as_path());
            let mut is_empty = true;
            document::read_path(&source.path, &mut |object, list| {
                is_empty = false;
                reader.add(object, list, stray_in)
            })?;
            // A command that failed at the head of a pipe leaves nothing else to show for it.
            if is_empty && !source.in_folder {
                reader.warn("found no objects in", document::name_of(&source.path));
            }
        }
        Ok(reader)
    }

    /// Reads text that is already in memory.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self> {
        Self::parse_with(text, |_| Ok(false))
    }

    /// As [`Manifests::read_with`] is to [`Manifests::read`].
    pub fn parse_with(text: impl AsRef<[u8]>, mut other: impl FnMut(Foreign<'_>) -> Result<bool>) -> Result<Self> {
        let mut reader = Reader::new(&mut other);
        document::read("input", text.as_ref(), &mut |object, list| reader.add(object, list, None))?;
        reader.finish()
    }

    /// Adds and announces the default NodePool, if there is no other.
    pub fn ensure_pool(&mut self, catalog: &Catalog) {
        if self.cluster.pools.is_empty() {
            let (pool, summary) = default_pool(catalog);
            self.warnings.push(format!("no NodePool given; assuming a default NodePool: {summary}"));
            self.cluster.pools.push(Arc::new(pool));
        }
    }

    /// The catalog, with the sizes and prices that each node class gives its nodes.
    pub fn apply_classes(&mut self, catalog: Catalog) -> Catalog {
        let (mut catalog, warnings) = crate::ec2::with_class_views(catalog, &self.cluster.classes, &self.cluster.pools);
        self.warnings.extend(warnings);
        self.warnings.extend(crate::azure::with_class_views(&mut catalog, &self.cluster.classes));
        catalog
    }

    /// Drops the NodePools that a dump shows to be deleting or not ready, and returns the warning that says so.
    pub fn drop_unusable_pools(&mut self) -> Option<String> {
        let unusable = self.cluster.pools.extract_if(.., |pool| {
            let ready = pool.status.conditions.get("Ready");
            pool.meta.is_deleting() || ready.is_some_and(|ready| ready.status == ConditionStatus::False)
        });
        let names: Vec<_> = unusable.map(|pool| pool.meta.name.clone()).collect();
        (!names.is_empty()).then(|| format!("left out NodePools that are deleting or not Ready: {}", some_of(names)))
    }

    /// For each pod of the cluster, the index of the workload that it belongs to, directly or through another.
    pub fn pod_owners(&self) -> Vec<Option<usize>> {
        replicas::pod_owners(&self.cluster.pods, &self.workloads)
    }

    /// The pods that need a node: unbound Pods, and the replicas that workloads lack, named `NAME-0`, `NAME-1` and on.
    ///
    /// Adds to the cluster the PersistentVolumeClaims that those replicas would get from their templates.
    pub fn pending_pods(&mut self) -> Vec<Arc<Pod>> {
        replicas::pending_pods(&mut self.cluster, &self.workloads)
    }
}

/// Names the first few of many things, for a warning.
fn some_of<T: ToString>(all: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 3;
    let mut all = all.into_iter();
    let shown: Vec<_> = all.by_ref().take(SHOWN).map(|one| one.to_string().escape_debug().to_string()).collect();
    match all.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
