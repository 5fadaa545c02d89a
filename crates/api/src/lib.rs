//! Reads Kubernetes objects and catalogs, and lowers them to `tenon-model`.
//!
//! [`Manifests`] reads files, and [`Decoder`] what an API server sends. Both see an object through [`Value`], whose
//! errors name the file, the line, the value and the remedy.

pub mod azure;
mod catalog;
pub mod crds;
mod decode;
mod document;
pub mod ec2;
pub mod encode;
mod error;
mod legacy_claim;
mod limits;
mod manifests;
mod scenario;
mod trace;
mod workspaces;

pub use catalog::{KwokProvider, embedded_catalog, export_catalog, parse_catalog, read_catalog, read_priced_catalog};
pub use decode::{Decoder, parse_scheduler_config};
pub use document::{Value, parse_object};
pub use error::InputError;
pub use manifests::{Convert, Foreign, Manifests, Reading, read_objects};
pub use workspaces::{Workspaces, with_stand_ins};
