//! `simulate --variant`: the same workload under other NodePools.

use std::path::PathBuf;
use std::slice;
use std::str::FromStr;
use std::sync::Arc;

use tenon_api::{InputError, Manifests, Reading};
use tenon_convert::Converter;
use tenon_model::{Kind, Snapshot};

use crate::output;

/// The names of the runs that are not variants.
const TAKEN_NAMES: [&str; 2] = ["tenon", "cluster-autoscaler"];

#[derive(Clone)]
pub struct Variant {
    pub name: String,
    path: PathBuf,
}

impl FromStr for Variant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty()) {
            Some((name, _)) if TAKEN_NAMES.contains(&name) => Err(format!("another run is named {name}")),
            Some((_, "-")) => Err("a variant cannot come from standard input; name a file".into()),
            Some((name, path)) => Ok(Self { name: name.into(), path: path.into() }),
            None => Err("write a name and a file of NodePools, such as spot=pools/spot.yaml".into()),
        }
    }
}

impl Variant {
    pub fn check_names(variants: &[Self]) -> Result<(), InputError> {
        let is_repeated = |(index, own): &(usize, &Self)| variants[..*index].iter().any(|other| other.name == own.name);
        variants.iter().enumerate().find(is_repeated).map_or(Ok(()), |(_, repeated)| {
            Err(InputError::new(format!("two variants are named {:?}", repeated.name), "give each its own name"))
        })
    }

    /// The cluster with the variant's NodePools in place of its own, and with its classes and overlays added.
    pub fn of(&self, cluster: &Snapshot) -> Result<Snapshot, InputError> {
        let about = format!("variant {:?}", self.name);
        let (sources, mut converter) = (slice::from_ref(&self.path), Converter::for_planning());
        let reading = Reading { sources, reads_scenario: true, converter: Some(&mut converter), ..Reading::default() };
        let Manifests { cluster: own, workloads, scenario, warnings } = Manifests::read_from(reading, |_| Ok(false))?;
        if own.pools.is_empty() {
            let error =
                InputError::new(format!("{} holds no NodePool", self.path.display()), "name a file of NodePools");
            return Err(error.about(about));
        }
        warnings.iter().for_each(|warning| output::warn(&format!("{about}: {warning}")));
        let is_used = |kind| matches!(kind, Kind::NodePool | Kind::NodeClass | Kind::NodeOverlay);
        if !workloads.is_empty() || scenario != Default::default() || own.objects().any(|own| !is_used(own.kind())) {
            output::warn(&format!("{about}: only its NodePools, node classes and NodeOverlays are used"));
        }
        let mut varied = Snapshot { pools: own.pools, ..cluster.clone() };
        // A pool of the same name is the same pool after an edit, and keeps its nodes.
        for pool in &mut varied.pools {
            if let Some(earlier) = cluster.pools.iter().find(|earlier| earlier.meta.name == pool.meta.name) {
                Arc::make_mut(pool).meta.uid = earlier.meta.uid.clone();
            }
        }
        varied.classes.retain(|class| own.classes.iter().all(|other| other.meta.name != class.meta.name));
        varied.classes.extend(own.classes);
        varied.overlays.retain(|overlay| own.overlays.iter().all(|other| other.meta.name != overlay.meta.name));
        varied.overlays.extend(own.overlays);
        Ok(varied)
    }
}
